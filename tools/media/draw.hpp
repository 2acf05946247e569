#pragma once

#include "media/picture.hpp"

#include <array>
#include <string_view>

/// Whatever lies outside the picture is clipped.
namespace convoy::media {

using Colour = std::array<std::uint8_t, 3>;

/// Its right and bottom are just outside it.
struct Rectangle {
    int left = 0;
    int top = 0;
    int right = 0;
    int bottom = 0;
};

/// A light colour, far in hue from those of nearby indices.
Colour distinct_colour(std::int64_t index);

/// An outline with a caption on its top edge. The font is ASCII: any other letter shows as '?'.
void draw_box(Picture& picture, const Rectangle& box, std::string_view caption, const Colour& colour);

/// Tints the pixels whose place in `mask` is not zero. The part `area` of the mask covers the whole picture,
/// and may reach past the mask's edges.
void tint(Picture& picture, const std::uint8_t* mask, std::int64_t mask_width, std::int64_t mask_height,
          const Rectangle& area, const Colour& colour);

} // namespace convoy::media
