#pragma once

#include <convoy/ops/yuv.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace convoy::video {

inline constexpr std::int64_t max_picture_side = 32768;
inline constexpr std::int64_t max_picture_pixels = std::int64_t{1} << 28;

/// 8 bits each of red, green and blue for each pixel, row after row.
struct Picture {
    Picture() = default;
    Picture(int columns, int rows) : width(columns), height(rows), rgb(std::size_t{3} * columns * rows) {}

    std::uint8_t* at(std::int64_t x, std::int64_t y) { return rgb.data() + 3 * (y * width + x); }
    const std::uint8_t* at(std::int64_t x, std::int64_t y) const { return rgb.data() + 3 * (y * width + x); }
    bool operator==(const Picture&) const = default;

    int width = 0;
    int height = 0;
    std::vector<std::uint8_t> rgb;
};

/// A picture in the 8-bit samples that its source gave.
struct RawPicture {
    RawPicture() = default;
    RawPicture(Picture picture) : width(picture.width), height(picture.height), samples(std::move(picture.rgb)) {}

    /// Plane 0, 1 or 2. Null for the chroma of a grey picture.
    const std::uint8_t* plane(int index) const;
    Picture to_rgb() const;

    int width = 0;
    int height = 0;
    /// When set, the samples are a plane of Y, and then of U and of V unless it is grey. Otherwise a `Picture`'s.
    std::optional<YuvCoding> yuv;
    std::vector<std::uint8_t> samples;
    /// In seconds, from any origin. Unset where the source has none, or was not asked for them.
    std::optional<double> timestamp;
};

/// Throws unless a picture of that size, which the named file claims to hold, is within the limits.
void check_picture_size(const std::string& name, std::int64_t width, std::int64_t height);

/// Upright, given how it is stored: EXIF's orientation, from 1 to 8.
Picture upright(Picture stored, int orientation);

/// Scaled to fit inside that size, and centred on black.
Picture fitted(const Picture& picture, int width, int height);

} // namespace convoy::video
