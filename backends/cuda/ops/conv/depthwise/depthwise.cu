#include "cuda/ops/conv/depthwise/depthwise.hpp"

#include "cuda/arch/vectors.cuh"
#include "cuda/general/general_kernels.cuh"

namespace convoy::cuda {
namespace {

template <class T>
__device__ __forceinline__ void add_tap(Chunk<float>& sums, const PackedChunk<T>& input, const T* weights) {
    const Chunk<float> x = input.widened(), w = reinterpret_cast<const PackedChunk<T>*>(weights)->widened();
    CONVOY_FOR_CHUNK (i) {
        sums[i] = fused(x[i], w[i], sums[i]);
    }
}

template <class T> struct DepthwiseFormula : DepthwiseParams {
    template <class Real> __device__ Chunk<float> at(Pixel pixel, ChannelRange range) const {
        const auto* biases = static_cast<const float*>(packed.data);
        Chunk<float> sums = reinterpret_cast<const PackedChunk<float>*>(biases + range.first)->widened();
        const T* weights = reinterpret_cast<const T*>(biases + padded_channels) + range.first;
        const T* image = static_cast<const T*>(input.data) + input.offset({pixel.image, 0, 0}, range.first);
        for (int ky = 0; ky < window.rows.taps; ++ky) {
            const std::int32_t row = tap_position(window.rows, pixel.row, ky);
            for (int kx = 0; kx < window.columns.taps; ++kx, weights += padded_channels) {
                const std::int32_t column = tap_position(window.columns, pixel.column, kx);
                PackedChunk<T> x{};
                if (is_inside(window.rows, row) && is_inside(window.columns, column)) {
                    x = PackedChunk<T>::load(image + row * input.row_stride + column * input.column_stride,
                                             input.channel_stride, range.count);
                }
                add_tap(sums, x, weights);
            }
        }
        epilogue.apply(sums, pixel, range);
        return sums;
    }
};

/// The loads of `Rows` rows of the window are all in flight at once.
template <class T, int Rows, int Columns>
__device__ __forceinline__ Chunk<float> window_sums(const DepthwiseParams& p, Pixel pixel, ChannelRange range) {
    const auto& [rows, columns] = p.window;
    const auto* biases = BlockPixels::shared<const float>();
    Chunk<float> sums = reinterpret_cast<const PackedChunk<float>*>(biases + range.first)->widened();
    const T* weights = reinterpret_cast<const T*>(biases + p.padded_channels) + range.first;
    const char* channels = static_cast<const char*>(p.input.data) + static_cast<std::uint32_t>(range.first * sizeof(T));
    const std::uint32_t pixel_bytes = static_cast<std::uint32_t>(p.input.column_stride) * sizeof(T);
    const std::int32_t left = tap_position(columns, pixel.column, 0);
    // The last vector of a float32 chunk may lie wholly past the channels.
    const bool has_last_vector = range.count > chunk_channels - vector_values<T>;
#pragma unroll 1
    for (int done = 0; done < rows.taps; done += Rows) {
        PackedChunk<T> x[Rows][Columns];
#pragma unroll
        for (int ky = 0; ky < Rows; ++ky) {
            const std::int32_t row = tap_position(rows, pixel.row, done + ky);
            const std::uint32_t first = (pixel.image * rows.input + std::uint32_t(row)) * columns.input + left;
#pragma unroll
            for (int kx = 0; kx < Columns; ++kx) {
                const bool inside = is_inside(rows, row) & is_inside(columns, left + kx * columns.dilation);
                const char* source = advanced(channels, first + kx * columns.dilation, pixel_bytes);
#pragma unroll
                for (int i = 0; i < PackedChunk<T>::count; ++i) {
                    x[ky][kx].vectors[i] =
                        load_vector_if(inside & (i == 0 || has_last_vector), source + i * vector_bytes);
                }
            }
        }
#pragma unroll
        for (int ky = 0; ky < Rows; ++ky) {
            if (ky == 0 || done + ky < rows.taps) {
#pragma unroll
                for (int kx = 0; kx < Columns; ++kx, weights += p.padded_channels) {
                    add_tap(sums, x[ky][kx], weights);
                }
            }
        }
    }
    return sums;
}

template <class T, int Rows, int Columns>
__global__ void __launch_bounds__(packed_threads, Rows* Columns * sizeof(T) <= 20 ? 2 : 1)
    depthwise_kernel(const __grid_constant__ PackedDepthwiseParams p) {
    BlockPixels::stage(p.layer.packed);
    compute_chunks<PackedOutput<T>>(p.partition, 0, [&](const BlockPixel& at, ChannelRange range) {
        return PackedOutput<T>::finished(p.layer.epilogue, window_sums<T, Rows, Columns>(p.layer, at.pixel, range), at,
                                         range);
    });
}

} // namespace

void launch_depthwise(const Launch& launch, const DepthwiseParams& params, const MaskedTarget& target) {
    const bool planar = params.input.channel_stride > 1;
    with_kernel_type(params.input.dtype, [&](auto type) {
        launch_pixels<float>(launch, DepthwiseFormula<decltype(type)>{params}, target, planar);
    });
}

KernelFunction<PackedDepthwiseParams> packed_depthwise_kernel(DType dtype, std::int32_t column_taps) {
    return with_kernel_type(dtype, [&](auto type) {
        using T = decltype(type);
        constexpr int rows_of_three = sizeof(T) == 2 ? 3 : 1;
        return column_taps == 3   ? depthwise_kernel<T, rows_of_three, 3>
               : column_taps == 5 ? depthwise_kernel<T, 1, 5>
               : column_taps == 7 ? depthwise_kernel<T, 1, 7>
                                  : nullptr;
    });
}

} // namespace convoy::cuda
