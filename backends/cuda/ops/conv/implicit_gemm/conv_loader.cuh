#pragma once

#include "cuda/gemm/conv_params.hpp"
#include "cuda/gemm/gemm_kernel.cuh"

namespace convoy::cuda {

/// Gathers windows of one or several images, for dense tiles and listed pixels alike.
class ConvLoader {
public:
    using Sources = ConvSources;
    static constexpr int stages = 3;
    static constexpr int resident_blocks = 4;

    __device__ ConvLoader(const ConvSources& sources, const TileRow* rows, const DepthVector* vectors, int /*steps*/)
        : sources_(sources), next_(reinterpret_cast<const uint4*>(vectors) + threadIdx.x % step_vectors),
          vector_(*next_) {
        const Window& window = sources.window;
#pragma unroll
        for (int i = 0; i < rows_per_thread; ++i) {
            const Pixel pixel = rows[threadIdx.x / step_vectors + i * rows_per_pass].pixel;
            row_[i] = tap_position(window.rows, pixel.row, 0);
            column_[i] = tap_position(window.columns, pixel.column, 0);
            // Unsigned, as it may wrap for a window that starts in the padding. Adding a tap's offset brings it back.
            origin_[i] = (std::uint32_t(pixel.image) * window.rows.input + row_[i]) * window.columns.input + column_[i];
            row_[i] = pixel.image < 0 ? window.rows.input : row_[i];
        }
    }

    __device__ void load(std::uint32_t stage) {
        const auto vector = bit_cast<DepthVector>(vector_);
        const Window& window = sources_.window;
        const PixelRows image = sources_.images[vector.source];
        const char* first = image.data + vector.channel_bytes;
        const std::uint32_t shift = std::uint32_t(vector.row_offset) * window.columns.input + vector.column_offset;
        const std::uint32_t target = stage + vector_offset(threadIdx.x / step_vectors, threadIdx.x % step_vectors);
        const auto for_each_row = [&](auto copy) {
#pragma unroll
            for (int i = 0; i < rows_per_thread; ++i) {
                const bool inside = is_inside(window.rows, row_[i] + vector.row_offset) &
                                    is_inside(window.columns, column_[i] + vector.column_offset);
                copy(target + i * rows_per_pass * step_bytes, advanced(first, origin_[i] + shift, image.pixel_bytes),
                     inside);
            }
        };
        if (is_aligned(first)) {
            for_each_row([&](std::uint32_t to, const char* from, bool inside) {
                cp_async_ca_if(inside, to, from, vector.bytes);
            });
        } else {
            for_each_row([&](std::uint32_t to, const char* from, bool inside) {
                copy_unaligned(to, from, inside ? vector.bytes : 0);
            });
        }
        next_ += step_vectors;
        vector_ = *next_; // A step ahead, to hide its latency. The table has a spare step.
    }

private:
    const ConvSources& sources_;
    const uint4* next_;
    uint4 vector_;
    std::int32_t row_[rows_per_thread], column_[rows_per_thread];
    std::uint32_t origin_[rows_per_thread];
};

} // namespace convoy::cuda
