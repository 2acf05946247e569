// Each of a block's four warps takes 16 queries through the keys, on tensor cores. Their scores, their weights and the
// output's sums stay in registers, while the next keys and values are copied to shared memory.

#include "cuda/arch/float_math.cuh"
#include "cuda/arch/pairs.cuh"
#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/attention/tiles.cuh"

namespace convoy::cuda {
namespace {

constexpr int warp_queries = 16, tile_queries = attention_threads / 32 * warp_queries;

/// For heads of up to `Depth` key channels and `Width` value channels. A stage holds keys and then values. Rows are a
/// vector longer than their values, so that eight of them lie in different banks.
template <class T, int Depth, int Width> struct Stages {
    static constexpr int keys = (Depth + Width) * sizeof(T) >= 512 ? 32 : 64;
    static constexpr int key_pitch = Depth * sizeof(T) + vector_bytes, value_pitch = Width * sizeof(T) + vector_bytes;
    static constexpr int values_offset = keys * key_pitch, bytes = values_offset + keys * value_pitch;
    static_assert(tile_queries * key_pitch <= bytes, "the queries pass through the second stage");
};

__device__ __forceinline__ float fast_exp(float x) { return fast_exp2(x * 0x1.715476p0F); }

/// One warp's queries. As mma lays its sums out, a lane has rows `lane / 4` and 8 below, and two of each 8 columns.
template <class T, int Depth, int Width> class WarpQueries {
public:
    using Layout = Stages<T, Depth, Width>;
    static constexpr int own_scores = Layout::keys / 2;

    __device__ WarpQueries(const AttentionTask& task, std::uint32_t rows) : task_(task) {
#pragma unroll
        for (int step = 0; step < steps; ++step) {
            load_operand<T>(queries_[step], rows + lane() % 16 * Layout::key_pitch + (2 * step + lane() / 16) * 16);
        }
    }

    __device__ static int row_of(int index) { return lane() / 4 + index / 2 % 2 * 8; }
    __device__ static int column_of(int index) { return index / 4 * 8 + lane() % 4 * 2 + index % 2; }

    __device__ __forceinline__ void multiply_keys(float (&scores)[own_scores], std::uint32_t keys) const {
        keys += (lane() / 16 * 8 + lane() % 8) * Layout::key_pitch + lane() / 8 % 2 * 16;
#pragma unroll
        for (int step = 0; step < steps; ++step) {
            if (is_padding(step * 2 * vector_values<T>, task_.key_channels)) {
                break;
            }
#pragma unroll
            for (int key = 0; key < Layout::keys; key += 16) {
                std::uint32_t b[4];
                ldmatrix(b, keys + key * Layout::key_pitch + step * 32);
                mma<T>(scores + key / 2, queries_[step], b[0], b[1]);
                mma<T>(scores + key / 2 + 4, queries_[step], b[2], b[3]);
            }
        }
    }

    /// Turns scores into weights, and brings the sums so far to their scale.
    __device__ __forceinline__ void weigh(float (&scores)[own_scores]) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            float highest = highest_[half];
#pragma unroll
            for (int i = 2 * half; i < own_scores; i += 4) {
                highest = fmaxf(highest, fmaxf(scores[i], scores[i + 1]));
            }
            highest = highest_of_lanes<4>(highest);
            const float shift = AttentionTask::shift_for(highest), kept = fast_exp(highest_[half] - shift);
            highest_[half] = highest;
            totals_[half] *= kept;
#pragma unroll
            for (int i = 2 * half; i < Width / 2; i += 4) {
                sums_[i] *= kept;
                sums_[i + 1] *= kept;
            }
#pragma unroll
            for (int i = 2 * half; i < own_scores; i += 4) {
                scores[i] = fast_exp(scores[i] - shift);
                scores[i + 1] = fast_exp(scores[i + 1] - shift);
                totals_[half] += scores[i] + scores[i + 1];
            }
        }
    }

    __device__ __forceinline__ void add_values(const float (&weights)[own_scores], const char* values) {
#pragma unroll
        for (int key = 0; key < Layout::keys; key += 2 * vector_values<T>) {
            const float* w = weights + key / 2;
            if constexpr (in_tf32) {
                // A lane has weights for two neighbouring keys where mma expects two that are four apart, so it reads
                // the values of the same two. A NaN that the rounding spoils is still in the total.
                const auto bits = [&](int i) { return __float_as_uint(w[i]) + 0x1000U; };
                const std::uint32_t a[4] = {bits(0), bits(2), bits(1), bits(3)};
                const auto* row =
                    reinterpret_cast<const std::uint32_t*>(values + (key + lane() % 4 * 2) * Layout::value_pitch);
#pragma unroll
                for (int channel = 0; channel < Width && !is_padding(channel, task_.value_channels); channel += 8) {
                    const std::uint32_t* b = row + channel + lane() / 4;
                    mma<T>(sums_ + channel / 2, a, b[0], b[Layout::value_pitch / 4]);
                }
            } else {
                const std::uint32_t a[4] = {cvt_rn_pair<T>(w[0], w[1]), cvt_rn_pair<T>(w[2], w[3]),
                                            cvt_rn_pair<T>(w[4], w[5]), cvt_rn_pair<T>(w[6], w[7])};
                const std::uint32_t row =
                    shared_address(values) + (key + lane() % 16) * Layout::value_pitch + lane() / 16 * 16;
#pragma unroll
                for (int channel = 0; channel < Width && !is_padding(channel, task_.value_channels); channel += 16) {
                    std::uint32_t b[4];
                    ldmatrix_trans(b, row + channel * 2);
                    mma<T>(sums_ + channel / 2, a, b[0], b[1]);
                    mma<T>(sums_ + channel / 2 + 4, a, b[2], b[3]);
                }
            }
        }
    }

    __device__ __forceinline__ void store(const HeadMatrix<T>& output, int first_row) {
#pragma unroll
        for (float& total : totals_) {
            total = 1 / task_.divisor_for(sum_of_lanes<4>(total));
        }
        const bool in_pairs = output.in_vectors() && task_.value_channels % 2 == 0;
#pragma unroll
        for (int i = 0; i < Width / 2; i += 2) {
            const int row = first_row + row_of(i), column = column_of(i);
            const float low = sums_[i] * totals_[i / 2 % 2], high = sums_[i + 1] * totals_[i / 2 % 2];
            if (!in_pairs) {
                store_apart(output, row, column, low, high);
            } else if (row < task_.queries && column < task_.value_channels) {
                if constexpr (in_tf32) {
                    *reinterpret_cast<float2*>(output.at(row, column)) = {low, high};
                } else {
                    *reinterpret_cast<std::uint32_t*>(output.at(row, column)) = cvt_rn_pair<T>(low, high);
                }
            }
        }
    }

private:
    static constexpr bool in_tf32 = std::is_same_v<T, float>;
    static constexpr int steps = Depth / (2 * vector_values<T>);

    __device__ static int lane() { return threadIdx.x % 32; }
    /// Only the widest kernel looks, since heads of 72, 80 or 96 channels are common.
    __device__ static bool is_padding(int channel, int channels) { return channel >= 64 && channel >= channels; }

    __device__ __noinline__ static void store_apart(HeadMatrix<T> output, int row, int column, float low, float high) {
        output.set(row, column, low);
        output.set(row, column + 1, high);
    }

    const AttentionTask& task_;
    std::uint32_t queries_[steps][4];
    float sums_[Width / 2] = {}, totals_[2] = {}, highest_[2] = {-INFINITY, -INFINITY};
};

template <class T, int Depth, int Width> __device__ __forceinline__ void attend(const AttentionTask& task) {
    using Warp = WarpQueries<T, Depth, Width>;
    using Layout = Stages<T, Depth, Width>;
    extern __shared__ uint4 memory[];
    const std::uint32_t stages = shared_address(memory);

    const AttentionTile tile(task, tile_queries, Width);
    const HeadMatrix<T> query(task.query, tile.head, task.queries, task.key_channels);
    const HeadMatrix<T> key(task.key, tile.head, task.keys, task.key_channels);
    const HeadMatrix<T> value(task.value, tile.head, task.keys, task.value_channels);
    const auto copy_stage = [&](int offset, int first_key) {
        key.template copy<Layout::keys, Depth, Layout::key_pitch>(stages + offset, first_key);
        value.template copy<Layout::keys, Width, Layout::value_pitch>(stages + offset + Layout::values_offset,
                                                                      first_key);
        cp_async_commit_group();
    };
    await_earlier_kernels();
    query.template copy<tile_queries, Depth, Layout::key_pitch>(stages + Layout::bytes, tile.first_query);
    cp_async_commit_group();
    copy_stage(0, 0);
    cp_async_wait_group<1>();
    __syncthreads();
    const int warp_row = threadIdx.x / 32 * warp_queries, first_row = tile.first_query + warp_row;
    Warp warp(task, stages + Layout::bytes + warp_row * Layout::key_pitch);

    for (int first_key = 0, offset = 0; first_key < task.keys; first_key += Layout::keys, offset ^= Layout::bytes) {
        cp_async_wait_group<0>();
        if constexpr (std::is_same_v<T, float>) {
            HeadMatrix<T>::template for_own_vectors<Layout::keys, Depth, Layout::key_pitch>(
                [&](int, int, int vector) { round_vector_to_tf32(stages + offset + vector); });
            HeadMatrix<T>::template for_own_vectors<Layout::keys, Width, Layout::value_pitch>(
                [&](int, int, int vector) { round_vector_to_tf32(stages + offset + Layout::values_offset + vector); });
        }
        __syncthreads();
        if (first_key + Layout::keys < task.keys) {
            copy_stage(offset ^ Layout::bytes, first_key + Layout::keys);
        }
        if (first_row < task.queries) {
            float scores[Warp::own_scores] = {};
            warp.multiply_keys(scores, stages + offset);
            finish_scores(
                scores, task, tile.head, first_key + Layout::keys > task.keys,
                [&](int i) { return first_row + Warp::row_of(i); },
                [&](int i) { return first_key + Warp::column_of(i); });
            warp.weigh(scores);
            warp.add_values(scores, reinterpret_cast<const char*>(memory) + offset + Layout::values_offset);
        }
    }
    warp.store(HeadMatrix<T>(task.output, tile.head, task.queries, task.value_channels), first_row);
}

template <class T, int Depth, int Width>
__global__ void __launch_bounds__(attention_threads, Width <= 64 ? 4 : 2)
    mma_attention(const __grid_constant__ AttentionTask task) {
    // sm_75 has float16 alone, and no plan starts the other kernels there.
    if constexpr (copies_are_asynchronous || std::is_same_v<T, Float16>) {
        attend<T, Depth, Width>(task);
    }
}

template <class T, int Depth, int Width> AttentionKernel kernel() {
    return {mma_attention<T, Depth, Width>, 2 * Stages<T, Depth, Width>::bytes, tile_queries, Width};
}

} // namespace

AttentionKernel mma_attention_kernel(const AttentionTask& task) {
    const int widest = larger(task.key_channels, task.value_channels);
    return with_kernel_type(task.query.values.dtype, [&](auto type) {
        using T = decltype(type);
        if (widest > 64) {
            return widest > 128 ? AttentionKernel() : kernel<T, 128, 128>();
        }
        return task.key_channels > 32 ? kernel<T, 64, 64>() : widest > 32 ? kernel<T, 32, 64>() : kernel<T, 32, 32>();
    });
}

} // namespace convoy::cuda
