#pragma once

#include "cuda/runtime/runtime.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

/// Kernels number an image's pixels, over the whole batch, in 32 bits, with room to round up to a tile.
inline constexpr std::int64_t max_pixels = (std::int64_t{1} << 31) - (std::int64_t{1} << 24);

/// The inputs along an axis that so many adjacent outputs read.
inline std::int64_t input_extent(const WindowAxis& axis, std::int64_t outputs = 1) {
    return (outputs - 1) * axis.stride + std::int64_t{axis.taps - 1} * axis.dilation + 1;
}

inline std::int64_t tap_count(const Window& window) { return std::int64_t{window.rows.taps} * window.columns.taps; }

/// An image with a pixel for each tile of that size.
inline ImageSize tile_grid(const ImageSize& size, std::int32_t height, std::int32_t width) {
    return {size.images, 1, divide_up(size.height, height), divide_up(size.width, width)};
}

/// Numbers the pixels of a batch in row order.
struct PixelNumbering {
    PixelNumbering() = default;
    explicit PixelNumbering(const ImageSize& size) : width(size.width), height(size.height) {}

    CONVOY_PORTABLE Pixel pixel(std::int32_t number) const {
        const std::int32_t column = width.split(number);
        const std::int32_t row = height.split(number);
        return {number, row, column};
    }
    CONVOY_PORTABLE std::int32_t number(Pixel pixel) const {
        return (pixel.image * height.value() + pixel.row) * width.value() + pixel.column;
    }

    Divisor width, height;
};

/// Kernels move channels in aligned vectors of this size. They may read all of a vector that holds a tensor's element,
/// and use the element alone.
inline constexpr int vector_bytes = 16;

/// Channels-last memory whose pixels are a multiple of 16 bytes apart.
struct PixelRows {
    const char* data;
    std::int32_t pixel_bytes;
};

/// An output image, and which of its pixels a kernel computes: all of them, or those on a list.
struct PixelTarget {
    ImageView view;
    ImageSize size;
    PixelNumbering numbering;

    // Null in a dense run.
    const std::int32_t* list = nullptr;
    const std::int32_t* list_length = nullptr;
    const std::uint32_t* dirty = nullptr; ///< The listed pixels, as a mask.
    std::uint32_t* mask = nullptr;        ///< Starts cleared.
    const float* thresholds = nullptr;

    CONVOY_PORTABLE bool is_sparse() const { return list != nullptr; }
    /// Neighbouring threads should take neighbouring pixels rather than channels.
    CONVOY_PORTABLE bool is_planar() const { return view.channel_stride > 1; }
    CONVOY_PORTABLE std::int32_t count() const {
        return is_sparse() ? *list_length : static_cast<std::int32_t>(size.pixels());
    }
    CONVOY_PORTABLE Pixel pixel(std::int32_t position) const {
        return numbering.pixel(is_sparse() ? list[position] : position);
    }

#ifdef __CUDACC__
    __device__ void mark(Pixel pixel) const {
        const std::int32_t word = (pixel.image * size.height + pixel.row) * size.mask_words() + pixel.column / 32;
        atomicOr(mask + word, 1U << (pixel.column % 32));
    }
#endif
};

inline PixelTarget dense_target(const ImageView& view, const ImageSize& size) {
    return {view, size, PixelNumbering(size)};
}

} // namespace convoy::cuda
