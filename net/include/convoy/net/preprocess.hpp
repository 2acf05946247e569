#pragma once

#include <convoy/net/model.hpp>

namespace convoy {

/// The caller's picture: 8 bits each of red, green and blue for each pixel, row after row.
struct RgbView {
    const std::uint8_t* pixels = nullptr;
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::int64_t row_bytes = 0; ///< Zero means `3 * width`.
};

/// The part of the network's input that a picture fills.
struct Placement {
    std::int64_t left = 0;
    std::int64_t top = 0;
    std::int64_t width = 0;
    std::int64_t height = 0;
};

Placement place_picture(const InputFormat& format, std::int64_t source_width, std::int64_t source_height);

/// Resizes as Darknet does (bilinear, corner on corner) and normalises. The result is float32 [1, H, W, C], which is
/// `Layout::nhwc`.
HostTensor preprocess(const RgbView& picture, const InputFormat& format);
/// The same, into one image of a float32 [N, H, W, C] that the caller keeps from frame to frame.
void preprocess(const RgbView& picture, const InputFormat& format, const HostTensor& batch, std::int64_t image = 0);

} // namespace convoy
