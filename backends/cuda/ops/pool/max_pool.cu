#include "cuda/ops/pool/max_pool.hpp"

#include "cuda/arch/pairs.cuh"
#include "cuda/epilogue/outputs.cuh"

namespace convoy::cuda {
namespace {

template <class T> __device__ __forceinline__ uint4 larger_values(uint4 a, uint4 b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 2) {
        return {max_nan_pair<T>(a.x, b.x), max_nan_pair<T>(a.y, b.y), max_nan_pair<T>(a.z, b.z),
                max_nan_pair<T>(a.w, b.w)};
    }
#endif
    Widened<T> result = Widened<T>::of(a);
    const Widened<T> other = Widened<T>::of(b);
#pragma unroll
    for (int i = 0; i < vector_values<T>; ++i) {
        result.values[i] = larger_or_nan(result.values[i], other.values[i]);
    }
    return result.rounded();
}

/// Takes the window in blocks whose loads are in flight at once. Taps past its end repeat the last, which does no harm.
template <class T>
__device__ __forceinline__ PackedChunk<T> window_maximum(const PoolFormula& pool, Pixel pixel, ChannelRange range) {
    constexpr int block_rows = sizeof(T) == 2 ? 3 : 1, block_columns = 3;
    const auto& [rows, columns] = pool.window;
    const PoolFormula::Taps down = PoolFormula::taps_within(rows, pixel.row, 0, rows.input);
    const PoolFormula::Taps across = PoolFormula::taps_within(columns, pixel.column, 0, columns.input);
    const int last_vector = range.count > vector_values<T> ? 1 : 0;
    auto result = PackedChunk<T>::of(Chunk<float>::filled(-INFINITY));
#pragma unroll 1
    for (int top = down.first; top < down.last; top += block_rows) {
#pragma unroll 1
        for (int left = across.first; left < across.last; left += block_columns) {
            PackedChunk<T> cells[block_rows * block_columns];
#pragma unroll
            for (int tap = 0; tap < block_rows * block_columns; ++tap) {
                const int ky = top + tap / block_columns, kx = left + tap % block_columns;
                const std::int32_t row = tap_position(rows, pixel.row, min(ky, down.last - 1));
                const std::int32_t column = tap_position(columns, pixel.column, min(kx, across.last - 1));
                const auto* first = reinterpret_cast<const char*>(PackedOutput<T>::address(
                    pool.input, (pixel.image * rows.input + row) * columns.input + column, range.first));
#pragma unroll
                for (int i = 0; i < PackedChunk<T>::count; ++i) {
                    cells[tap].vectors[i] = load_vector_if(true, first + min(i, last_vector) * vector_bytes);
                }
            }
#pragma unroll
            for (int tap = block_rows * block_columns - 1; tap >= 0; --tap) { // Backwards, so that no load is put off.
#pragma unroll
                for (int i = 0; i < PackedChunk<T>::count; ++i) {
                    result.vectors[i] = larger_values<T>(result.vectors[i], cells[tap].vectors[i]);
                }
            }
        }
    }
    return result;
}

template <class T>
__global__ void __launch_bounds__(packed_threads, 2) max_pool(const __grid_constant__ MaxPoolParams p) {
    compute_chunks<PackedOutput<T>>(p.partition, 0, [&](const BlockPixel& at, ChannelRange range) {
        return window_maximum<T>(p.pool, at.pixel, range);
    });
}

/// Reads each input row under a strip once, for all the strip's windows that hold it.
template <class T>
__global__ void __launch_bounds__(PoolStripParams::threads) max_pool_strips(const __grid_constant__ PoolStripParams p) {
    constexpr int strip_rows = PoolStripParams::strip_rows, block_rows = 2, block_columns = 5;
    const auto& [rows, columns] = p.window;
    std::int32_t number = blockIdx.x * PoolStripParams::threads + threadIdx.x;
    const bool is_wanted = number < p.count;
    const std::int32_t channel = p.vectors.split(number) * vector_values<T>;
    const Pixel strip = p.strips.pixel(number), first{strip.image, strip.row * strip_rows, strip.column};
    const std::int32_t top = first.row - rows.padding, left = first.column - columns.padding;
    const std::int32_t last_row = min(top + strip_rows - 1 + rows.taps, rows.input) - 1;
    const std::int32_t last_column = min(left + columns.taps, columns.input) - 1;
    const uint4 lowest = PackedChunk<T>::of(Chunk<float>::filled(-INFINITY)).vectors[0];
    uint4 results[strip_rows] = {lowest, lowest, lowest, lowest};
    await_earlier_kernels();
    if (!is_wanted) {
        return;
    }
#pragma unroll 1
    for (std::int32_t row = max(top, 0); row <= last_row; row += block_rows) {
#pragma unroll 1
        for (std::int32_t column = max(left, 0); column <= last_column; column += block_columns) {
            uint4 cells[block_rows][block_columns];
#pragma unroll
            for (int tap = 0; tap < block_rows * block_columns; ++tap) {
                const std::int32_t line = first.image * rows.input + min(row + tap / block_columns, last_row);
                const std::int32_t pixel = line * columns.input + min(column + tap % block_columns, last_column);
                cells[tap / block_columns][tap % block_columns] = load_vector_if(
                    true, reinterpret_cast<const char*>(PackedOutput<T>::address(p.input, pixel, channel)));
            }
#pragma unroll
            for (int y = block_rows - 1; y >= 0; --y) {
#pragma unroll
                for (int x = 1; x < block_columns; ++x) {
                    cells[y][0] = larger_values<T>(cells[y][0], cells[y][x]);
                }
#pragma unroll
                for (int own = 0; own < strip_rows; ++own) {
                    if (std::uint32_t(min(row + y, last_row) - top - own) < std::uint32_t(rows.taps)) {
                        results[own] = larger_values<T>(results[own], cells[y][0]);
                    }
                }
            }
        }
    }
#pragma unroll
    for (int own = 0; own < strip_rows && first.row + own < p.size.height; ++own) {
        const std::int32_t pixel = (first.image * p.size.height + first.row + own) * p.size.width + first.column;
        *reinterpret_cast<uint4*>(PackedOutput<T>::address(p.output, pixel, channel)) = results[own];
    }
}

} // namespace

void launch_max_pool_strips(const Launch& launch, const PoolStripParams& params) {
    start(launch, with_kernel_type(params.input.dtype, [](auto type) { return max_pool_strips<decltype(type)>; }),
          {blocks_for(params.count, PoolStripParams::threads), PoolStripParams::threads}, params);
}

KernelFunction<MaxPoolParams> max_pool_kernel(DType dtype) {
    return with_kernel_type(dtype, [](auto type) { return max_pool<decltype(type)>; });
}

} // namespace convoy::cuda
