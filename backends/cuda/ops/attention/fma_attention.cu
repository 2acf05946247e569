// A block takes 32 queries through the keys, 64 at a time. A thread has four queries, with four keys of each block and
// then with a sixteenth of the output's channels.

#include "cuda/ops/attention/tiles.cuh"

namespace convoy::cuda {
namespace {

constexpr int tile_queries = 32, tile_keys = AttentionTask::key_block;
constexpr int row_lanes = 16, own_rows = 4, own_keys = tile_keys / row_lanes;

/// It holds `Depth` of the key channels at a time. The weights take the place of the keys once those are used.
template <int Depth, int Width> struct Shared {
    alignas(16) float queries[tile_queries][Depth + 4];
    union {
        alignas(16) float keys[tile_keys][Depth + 4];
        alignas(16) float weights[tile_queries][tile_keys + 4];
    };
    alignas(16) float values[tile_keys][Width];
};

template <int Count> struct alignas(Count * 4) Run { float at[Count]; };

template <int Count> __device__ __forceinline__ Run<Count> run_at(const float& first) {
    return *reinterpret_cast<const Run<Count>*>(&first);
}

template <int Depth, int Width>
__global__ void __launch_bounds__(attention_threads) fma_attention(const __grid_constant__ AttentionTask task) {
    extern __shared__ uint4 memory[];
    auto& shared = *reinterpret_cast<Shared<Depth, Width>*>(memory);
    constexpr int run = Width == 32 ? 2 : 4, runs = Width / row_lanes / run, pitch = (Depth + 4) * 4;

    const AttentionTile tile(task, tile_queries, Width);
    const HeadMatrix<float> query(task.query, tile.head, task.queries, task.key_channels);
    const HeadMatrix<float> key(task.key, tile.head, task.keys, task.key_channels);
    const HeadMatrix<float> value(task.value, tile.head, task.keys, task.value_channels);
    const int lane = threadIdx.x % row_lanes, first_row = threadIdx.x / row_lanes * own_rows;
    float highest[own_rows] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, totals[own_rows] = {};
    float sums[own_rows][runs * run] = {};
    await_earlier_kernels();

    for (int first_key = 0; first_key < task.keys; first_key += tile_keys) {
        float scores[own_rows * own_keys] = {};
        for (int first = 0; first < task.key_channels; first += Depth) {
            __syncthreads();
            if (first_key == 0 || task.key_channels > Depth) {
                query.copy<tile_queries, Depth, pitch>(shared_address(shared.queries), tile.first_query, first);
            }
            key.copy<tile_keys, Depth, pitch>(shared_address(shared.keys), first_key, first);
            cp_async_commit_group();
            if (first == 0) {
                value.copy<tile_keys, Width, Width * 4>(shared_address(shared.values), first_key, tile.first_channel);
            }
            cp_async_commit_group();
            cp_async_wait_group<1>();
            __syncthreads();
#pragma unroll 4
            for (int channel = 0; channel < Depth; channel += 4) {
                Run<4> queries[own_rows];
#pragma unroll
                for (int row = 0; row < own_rows; ++row) {
                    queries[row] = run_at<4>(shared.queries[first_row + row][channel]);
                }
#pragma unroll
                for (int own = 0; own < own_keys; ++own) {
                    const Run<4> keys = run_at<4>(shared.keys[lane + own * row_lanes][channel]);
#pragma unroll
                    for (int i = 0; i < 4 * own_rows; ++i) {
                        float& score = scores[i % own_rows * own_keys + own];
                        score = fused(queries[i % own_rows].at[i / own_rows], keys.at[i / own_rows], score);
                    }
                }
            }
        }
        finish_scores(
            scores, task, tile.head, first_key + tile_keys > task.keys,
            [&](int i) { return tile.first_query + first_row + i / own_keys; },
            [&](int i) { return first_key + lane + i % own_keys * row_lanes; });

        cp_async_wait_group<0>();
        __syncthreads();
#pragma unroll
        for (int row = 0; row < own_rows; ++row) {
            const float* own = scores + row * own_keys;
            const float before = highest[row];
            highest[row] =
                fmaxf(before, highest_of_lanes<row_lanes>(fmaxf(fmaxf(own[0], own[1]), fmaxf(own[2], own[3]))));
            const float shift = AttentionTask::shift_for(highest[row]), kept = AttentionTask::weight_of(before - shift);
            totals[row] *= kept;
#pragma unroll
            for (float& sum : sums[row]) {
                sum *= kept;
            }
#pragma unroll
            for (int i = 0; i < own_keys; ++i) {
                shared.weights[first_row + row][lane + i * row_lanes] = AttentionTask::weight_of(own[i] - shift);
            }
        }
        __syncwarp(); // A row's weights stay in its warp.

        const auto add_key = [&](int at, const auto& weight_in_row) {
#pragma unroll
            for (int part = 0; part < runs; ++part) {
                const Run<run> values = run_at<run>(shared.values[at][(part * row_lanes + lane) * run]);
#pragma unroll
                for (int i = 0; i < own_rows * run; ++i) {
                    float& sum = sums[i / run][part * run + i % run];
                    sum = fused(weight_in_row(i / run), values.at[i % run], sum);
                }
            }
#pragma unroll
            for (int row = 0; row < own_rows; ++row) {
                totals[row] += weight_in_row(row);
            }
        };
        const int count = min(task.keys - first_key, tile_keys);
#pragma unroll 2
        for (int at = 0; at + 4 <= count; at += 4) {
            Run<4> weights[own_rows];
#pragma unroll
            for (int row = 0; row < own_rows; ++row) {
                weights[row] = run_at<4>(shared.weights[first_row + row][at]);
            }
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                add_key(at + i, [&](int row) { return weights[row].at[i]; });
            }
        }
#pragma unroll 1
        for (int at = count / 4 * 4; at < count; ++at) {
            add_key(at, [&](int row) { return shared.weights[first_row + row][at]; });
        }
    }

    const HeadMatrix<float> output(task.output, tile.head, task.queries, task.value_channels);
#pragma unroll
    for (int i = 0; i < own_rows * runs; ++i) {
        const int row = tile.first_query + first_row + i / runs;
        const int column = tile.first_channel + (i % runs * row_lanes + lane) * run;
        Run<run> results;
#pragma unroll
        for (int at = 0; at < run; ++at) {
            results.at[at] = sums[i / runs][i % runs * run + at] / task.divisor_for(totals[i / runs]);
        }
        if (output.in_vectors() && row < task.queries && column + run <= task.value_channels) {
            *reinterpret_cast<Run<run>*>(output.at(row, column)) = results;
        } else {
#pragma unroll
            for (int at = 0; at < run; ++at) {
                output.set(row, column + at, results.at[at]);
            }
        }
    }
}

template <int Depth, int Width> AttentionKernel kernel() {
    return {fma_attention<Depth, Width>, sizeof(Shared<Depth, Width>), tile_queries, Width};
}

} // namespace

AttentionKernel fma_attention_kernel(const AttentionTask& task) {
    if (task.value_channels > 64) {
        return kernel<32, 128>();
    }
    return task.key_channels > 32 ? kernel<64, 64>() : task.value_channels > 32 ? kernel<32, 64>() : kernel<32, 32>();
}

} // namespace convoy::cuda
