#include "cuda/depthwise.hpp"

#include "cuda/general_kernels.cuh"
#include "cuda/pieces.cuh"

namespace convoy::cuda {
namespace {

template <class T> struct DepthwiseFormula : DepthwiseParams {
    __device__ void accumulate(Chunk<float>& sums, const StoredChunk<T>& x, const T* weights) const {
        const StoredChunk<T> w = *reinterpret_cast<const StoredChunk<T>*>(weights);
        CONVOY_FOR_CHUNK (i) {
            sums[i] = fused(widen(x.values[i]), widen(w.values[i]), sums[i]);
        }
    }

    /// With the taps of a row unrolled, its loads are all in flight at once.
    template <int Taps>
    __device__ void add_row(Chunk<float>& sums, const T* row, bool row_inside, std::int32_t column,
                            const T* weights) const {
        StoredChunk<T> x[Taps] = {};
#pragma unroll
        for (int kx = 0; kx < Taps; ++kx) {
            const std::int32_t position = column + kx * window.columns.dilation;
            if (row_inside && is_inside(window.columns, position)) {
                x[kx] = *reinterpret_cast<const StoredChunk<T>*>(row + position * input.column_stride);
            }
        }
#pragma unroll
        for (int kx = 0; kx < Taps; ++kx) {
            accumulate(sums, x[kx], weights + kx * padded_channels);
        }
    }

    __device__ void add_any_row(Chunk<float>& sums, const T* row, bool row_inside, std::int32_t column,
                                const T* weights, int channels) const {
        for (int kx = 0; kx < window.columns.taps; ++kx, weights += padded_channels) {
            const std::int32_t position = column + kx * window.columns.dilation;
            StoredChunk<T> x = {};
            if (row_inside && is_inside(window.columns, position)) {
                const T* first = row + position * input.column_stride;
                if (input.aligned && channels == chunk_channels) {
                    x = *reinterpret_cast<const StoredChunk<T>*>(first);
                } else {
                    CONVOY_FOR_CHUNK (i) {
                        x.values[i] = i < channels ? first[i * input.channel_stride] : T{};
                    }
                }
            }
            accumulate(sums, x, weights);
        }
    }

    template <class Real> __device__ Chunk<float> at(Pixel pixel, ChannelRange range) const {
        auto sums = bit_cast<Chunk<float>>(
            StoredChunk<float>(*reinterpret_cast<const StoredChunk<float>*>(packed + range.first)));
        const T* weights = reinterpret_cast<const T*>(packed + padded_channels) + range.first;
        const T* image = static_cast<const T*>(input.data) + input.offset({pixel.image, 0, 0}, range.first);
        const std::int32_t column = tap_position(window.columns, pixel.column, 0);
        const int unrolled_taps = input.aligned && range.count == chunk_channels ? window.columns.taps : 0;
        for (int ky = 0; ky < window.rows.taps; ++ky, weights += std::int64_t{window.columns.taps} * padded_channels) {
            const std::int32_t position = tap_position(window.rows, pixel.row, ky);
            const T* row = image + position * input.row_stride;
            const bool inside = is_inside(window.rows, position);
            if (unrolled_taps == 3) {
                add_row<3>(sums, row, inside, column, weights);
            } else if (unrolled_taps == 5) {
                add_row<5>(sums, row, inside, column, weights);
            } else {
                add_any_row(sums, row, inside, column, weights, range.count);
            }
        }
        epilogue.apply(sums, pixel, range);
        return sums;
    }
};

} // namespace

template void launch_tasks<float>(const Launch&, const DepthwisePacking&, std::int64_t);

void launch_depthwise(const Launch& launch, const DepthwiseParams& params, const PixelTarget& target) {
    const bool planar = params.input.channel_stride > 1;
    with_kernel_type(params.input.dtype, [&](auto type) {
        launch_pixels<float>(launch, DepthwiseFormula<decltype(type)>{params}, target, planar);
    });
}

} // namespace convoy::cuda
