#pragma once

#include <cstdint>

namespace convoy {

/// A value for each spatial axis. One number sets both.
struct Size2d {
    constexpr Size2d(std::int64_t both) : height(both), width(both) {}
    constexpr Size2d(std::int64_t along_height, std::int64_t along_width) : height(along_height), width(along_width) {}

    std::int64_t height;
    std::int64_t width;
};

struct Padding2d {
    constexpr Padding2d(std::int64_t all) : Padding2d(all, all) {}
    constexpr Padding2d(std::int64_t vertical, std::int64_t horizontal)
        : Padding2d(vertical, horizontal, vertical, horizontal) {}
    constexpr Padding2d(std::int64_t above, std::int64_t before, std::int64_t below, std::int64_t after)
        : top(above), left(before), bottom(below), right(after) {}

    std::int64_t top;
    std::int64_t left;
    std::int64_t bottom;
    std::int64_t right;
};

/// The largest height, width, channel count, window, stride or padding of an image op, so that kernels can hold
/// coordinates in 32 bits.
inline constexpr std::int64_t max_extent = std::int64_t{1} << 24;

/// A checked sliding window along one axis. Tap t of output o reads input `o * stride - padding + t * dilation`.
struct WindowAxis {
    std::int32_t input = 1;
    std::int32_t output = 1;
    std::int32_t taps = 1;
    std::int32_t stride = 1;
    std::int32_t dilation = 1;
    std::int32_t padding = 0;
    std::int32_t padding_after = 0;
};

/// The geometry that ops work out and kernels follow.
struct Window {
    WindowAxis rows;
    WindowAxis columns;
};

} // namespace convoy
