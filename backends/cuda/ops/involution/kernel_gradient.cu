// The kernel's gradient: for each tap, the product of a pixel's gradient and the tap's source over a group's channels.

#include "cuda/ops/involution/strips.cuh"

namespace convoy::cuda {
namespace {

/// Multiplies 16 sources of a row by a strip's gradients, and keeps the bands of the products.
template <class T>
__device__ __forceinline__ void multiply_pass(const TileParams& p, const Tile& tile, const Strip& rows,
                                              const Strip& columns, const Pass& row_pass, const Pass& column_pass,
                                              std::int32_t group, std::int32_t origin) {
    const int lane = threadIdx.x % 32;
    const int group_slabs = p.sources.group_slabs.value();
    const int row_period = p.rows.period.value();

    // Of the products with sources k and k + 8, a lane keeps at most one for each of its two results.
    std::int32_t offsets[2];
    bool kept[2], near[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const int n = lane % 4 * 2 + half;
        const int i = (lane / 4 - n) & 7;
        const int column = columns.result + n * p.columns.period.value();
        near[half] = lane / 4 >= n;
        kept[half] = i < column_pass.count && column < tile.results.columns.count;
        offsets[half] =
            origin + rows.result * p.weights.row_pitch + column * p.weights.column_pitch +
            (group * p.taps + row_pass.tap * p.columns.window.taps + column_pass.tap + i * p.columns.tap_step) *
                p.weights.channel_pitch;
    }
    const std::int32_t tap_row_pitch = p.rows.tap_step * p.columns.window.taps * p.weights.channel_pitch;

    std::uint32_t gradients[strip_rows / 2][4];
    const auto load_gradients = [&](int slab) {
        const int column =
            smaller(columns.result + lane % 8 * p.columns.period.value(), tile.results.columns.count - 1);
#pragma unroll
        for (int pair = 0; pair < strip_rows / 2; ++pair) {
            const int row = smaller(rows.result + (pair * 2 + lane / 16) * row_period, tile.results.rows.count - 1);
            ldmatrix(gradients[pair], shared_address(tile_memory) + p.results.offset +
                                          (slab * 2 + lane / 8 % 2) * p.results.plane_bytes +
                                          vector_or_zeros(p.results, row, column, true));
        }
    };
    load_gradients(group * group_slabs);

    const int source_column = columns.source + column_pass.source + lane % 16 * p.columns.source_step;
    const bool column_inside = tile.sources.columns.holds_offset(source_column);
    const std::uint32_t plane =
        shared_address(tile_memory) + p.sources.offset + (group * group_slabs * 2 + lane / 16) * p.sources.plane_bytes;
    for (int step = 0; step < row_pass.count + strip_rows - 1; ++step) {
        const int source_row = rows.source + row_pass.source + step * p.rows.source_step;
        const std::uint32_t address =
            plane + vector_or_zeros(p.sources, source_row, source_column,
                                    column_inside && tile.sources.rows.holds_offset(source_row));
        float sums[strip_rows][4] = {};
        const auto add_slab = [&](int slab) {
            std::uint32_t sources[4];
            ldmatrix(sources, address + slab * 2 * p.sources.plane_bytes);
#pragma unroll
            for (int row = 0; row < strip_rows; ++row) {
                mma<T>(sums[row], sources, gradients[row / 2][row % 2 * 2], gradients[row / 2][row % 2 * 2 + 1]);
            }
        };
        if (group_slabs == 1) {
            add_slab(0);
        } else {
#pragma unroll 1
            for (int slab = 0; slab < group_slabs; ++slab) {
                load_gradients(group * group_slabs + slab);
                add_slab(slab);
            }
        }
#pragma unroll
        for (int row = 0; row < strip_rows; ++row) {
            if (step >= row && step - row < row_pass.count &&
                rows.result + row * row_period < tile.results.rows.count) {
                const std::int32_t offset = row * row_period * p.weights.row_pitch + (step - row) * tap_row_pitch;
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    const T product = narrow<T>(near[half] ? sums[row][half] : sums[row][half + 2]);
                    if (kept[half]) {
                        shared_at<T>(offsets[half] + offset) = product;
                    }
                }
            }
        }
    }
}

template <class T>
__device__ __forceinline__ void multiply_by_mma(const TileParams& p, const Tile& tile, std::int32_t origin) {
    const int strips = p.groups * p.rows.strips.value() * p.columns.strips.value();
    for (int number = __shfl_sync(all_lanes, threadIdx.x / 32, 0); number < strips; number += blockDim.x / 32) {
        std::int32_t group = number;
        const Strip columns(p.columns, tile.results.columns, tile.sources.columns, strip_columns, group);
        const Strip rows(p.rows, tile.results.rows, tile.sources.rows, strip_rows, group);
        for (int x = columns.first_pass; x < columns.end_pass; ++x) {
            for (int y = rows.first_pass; y < rows.end_pass; ++y) {
                multiply_pass<T>(p, tile, rows, columns, p.rows.passes[y], p.columns.passes[x], group, origin);
            }
        }
    }
}

/// A thread takes a group of a pixel, in exact mode's order.
template <class T>
__device__ __forceinline__ void multiply_by_fma(const TileParams& p, const Tile& tile, std::int32_t origin) {
    const int group_slabs = p.sources.group_slabs.value();
    for (int index = threadIdx.x; index < p.groups * p.results.pixels; index += blockDim.x) {
        std::int32_t group = index;
        const std::int32_t pixel = p.results.slab_pixels.split(group);
        std::int32_t row = pixel;
        const std::int32_t column = p.results.columns.split(row);
        if (row >= tile.results.rows.count || column >= tile.results.columns.count) {
            continue;
        }
        const std::int32_t first_plane = group * group_slabs * slab_planes<T>;
        float gradient[slab_channels];
        const auto read_gradient = [&](int slab) {
            const std::int32_t plane = first_plane + slab * slab_planes<T>;
            read_slab<T>(p.results, p.results.offset + plane * p.results.plane_bytes + pixel * vector_bytes, gradient);
            // Channels that the slab lacks then add -0, which changes no sum.
#pragma unroll
            for (int i = 0; i < slab_channels; ++i) {
                gradient[i] = slab * slab_channels + i < p.sources.group_channels ? gradient[i] : -0.0F;
            }
        };
        read_gradient(0);
        std::int32_t shared_offset = origin + group * p.taps * p.weights.channel_pitch + row * p.weights.row_pitch +
                                     column * p.weights.column_pitch;
        const WindowAxis& rows = p.rows.window;
        const WindowAxis& columns = p.columns.window;
        for (TapWalk y = forward_walk(rows, tile.results.rows.first + row); y.tap < rows.taps; y.advance()) {
            for (TapWalk x = forward_walk(columns, tile.results.columns.first + column); x.tap < columns.taps;
                 x.advance(), shared_offset += p.weights.channel_pitch) {
                const std::int32_t source = p.sources.offset + first_plane * p.sources.plane_bytes +
                                            vector_or_zeros(p.sources, y.source - tile.sources.rows.first,
                                                            x.source - tile.sources.columns.first,
                                                            is_inside(rows, y.source) && is_inside(columns, x.source));
                float sum = 0;
#pragma unroll 1
                for (int slab = 0; slab < group_slabs; ++slab) {
                    if (group_slabs > 1) {
                        read_gradient(slab);
                    }
                    float values[slab_channels];
                    read_slab<T>(p.sources, source + slab * slab_planes<T> * p.sources.plane_bytes, values);
#pragma unroll
                    for (int i = 0; i < slab_channels; ++i) {
                        sum = fused(values[i], gradient[i], sum);
                    }
                }
                shared_at<T>(shared_offset) = narrow<T>(sum);
            }
        }
    }
}

template <class T>
__global__ void __launch_bounds__(most_tile_threads, 4) kernel_gradient(const __grid_constant__ TileParams p) {
    const Tile tile(p);
    clear_padding(p.sources);
    await_earlier_kernels();
    move_pixels<T, true>(p.sources, tile.image, tile.sources, tile.first_slab);
    move_pixels<T, true>(p.results, tile.image, tile.results, tile.first_slab);
    await_tile();

    const WeightRuns<T> runs(p, tile, tile.results);
    if (!p.on_tensor_cores) {
        multiply_by_fma<T>(p, tile, runs.origin());
    } else if constexpr (has_mma<T>) {
        multiply_by_mma<T>(p, tile, runs.origin());
    }
    __syncthreads();
    runs.store();
}

} // namespace

KernelFunction<TileParams> kernel_gradient_kernel(DType dtype) {
    return with_kernel_type(dtype, [](auto type) { return kernel_gradient<decltype(type)>; });
}

} // namespace convoy::cuda
