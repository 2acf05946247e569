#pragma once

#include "video/picture.hpp"

#include <array>
#include <cmath>
#include <string_view>

/// Whatever lies outside the picture is clipped.
namespace convoy::video {

using Colour = std::array<std::uint8_t, 3>;

/// Its right and bottom are just outside it.
struct Rectangle {
    int left = 0;
    int top = 0;
    int right = 0;
    int bottom = 0;
};

/// With each side at the nearest pixel's edge.
template <class Number> Rectangle rectangle(Number left, Number top, Number right, Number bottom) {
    const auto pixel = [](Number value) { return static_cast<int>(std::lround(value)); };
    return {pixel(left), pixel(top), pixel(right), pixel(bottom)};
}

struct Position {
    double x = 0;
    double y = 0;
};

/// A light colour, far in hue from those of nearby indices.
Colour distinct_colour(std::int64_t index);

/// An outline with a caption on its top edge. The font is ASCII: any other letter shows as '?'.
void draw_box(Picture& picture, const Rectangle& box, std::string_view caption, const Colour& colour);

void draw_line(Picture& picture, Position from, Position to, const Colour& colour);
void draw_dot(Picture& picture, Position centre, const Colour& colour);

/// Tints the pixels of `part` whose place in `mask`, which has its size, is not zero.
void tint_part(Picture& picture, const std::uint8_t* mask, const Rectangle& part, const Colour& colour);
/// Tints the pixels whose place in `mask` is not zero. The part `area` of the mask covers the whole picture,
/// and may reach past the mask's edges.
void tint(Picture& picture, const std::uint8_t* mask, std::int64_t mask_width, std::int64_t mask_height,
          const Rectangle& area, const Colour& colour);

} // namespace convoy::video
