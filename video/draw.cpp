#include "video/draw.hpp"

#include <stb_easy_font.h>

#include <algorithm>
#include <cmath>

namespace convoy::video {
namespace {

constexpr int line_height = 12;
constexpr std::size_t longest_caption = 80;

void fill(Picture& picture, const Rectangle& area, const Colour& colour) {
    for (int y = std::max(area.top, 0); y < std::min(area.bottom, picture.height); ++y) {
        for (int x = std::max(area.left, 0); x < std::min(area.right, picture.width); ++x) {
            std::copy(colour.begin(), colour.end(), picture.at(x, y));
        }
    }
}

/// Lines and letters grow with the picture.
int scale_of(const Picture& picture) { return 1 + std::min(picture.width, picture.height) / 700; }

void fill_square(Picture& picture, Position centre, int radius, const Colour& colour) {
    const auto [x, y] = centre;
    if (x > -radius && y > -radius && x < picture.width + radius && y < picture.height + radius) {
        fill(picture, rectangle(x - radius, y - radius, x + radius, y + radius), colour);
    }
}

void tint_pixel(std::uint8_t* pixel, const Colour& colour) {
    for (int channel = 0; channel < 3; ++channel) {
        pixel[channel] = (5 * pixel[channel] + 3 * colour[channel]) / 8;
    }
}

/// The font indexes its tables by character, unchecked.
std::string in_ascii(std::string_view utf8) {
    std::string ascii;
    for (const unsigned char byte : utf8) {
        const bool continues_letter = (byte & 0xC0) == 0x80;
        if (!continues_letter && ascii.size() < longest_caption) {
            ascii += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '?';
        }
    }
    return ascii;
}

void draw_text(Picture& picture, int left, int top, int scale, std::string ascii, const Colour& colour) {
    struct Vertex {
        float x, y, z;
        std::array<std::uint8_t, 4> colour;
    };
    using Quad = std::array<Vertex, 4>;
    constexpr std::size_t most_quads_in_a_letter = 16;
    std::vector<Quad> quads(ascii.size() * most_quads_in_a_letter);
    const int bytes = static_cast<int>(quads.size() * sizeof(Quad));
    quads.resize(stb_easy_font_print(0, 0, ascii.data(), nullptr, quads.data(), bytes));
    const auto scaled = [&](float coordinate) { return static_cast<int>(coordinate) * scale; };
    for (const Quad& quad : quads) {
        fill(picture,
             {left + scaled(quad[0].x), top + scaled(quad[0].y), left + scaled(quad[2].x), top + scaled(quad[2].y)},
             colour);
    }
}

} // namespace

Colour distinct_colour(std::int64_t index) {
    constexpr double golden_angle = 2.399963;
    constexpr double third_of_a_turn = 2.094395;
    const double hue = static_cast<double>(index) * golden_angle + third_of_a_turn;
    const auto channel = [&](int turn) {
        return static_cast<std::uint8_t>(170 + 85 * std::cos(hue - turn * third_of_a_turn));
    };
    return {channel(0), channel(1), channel(2)};
}

void draw_box(Picture& picture, const Rectangle& box, std::string_view caption, const Colour& colour) {
    const int scale = scale_of(picture);
    const int thickness = 2 * scale;
    const auto [left, top, right, bottom] = box;
    fill(picture, {left, top, right, std::min(top + thickness, bottom)}, colour);
    fill(picture, {left, std::max(bottom - thickness, top), right, bottom}, colour);
    fill(picture, {left, top, std::min(left + thickness, right), bottom}, colour);
    fill(picture, {std::max(right - thickness, left), top, right, bottom}, colour);

    std::string ascii = in_ascii(caption);
    const int width = (stb_easy_font_width(ascii.data()) + 3) * scale;
    const int height = line_height * scale;
    const int x = std::max(std::min(left, picture.width - width), 0);
    const int y = std::max(top >= height ? top - height : top, 0);
    fill(picture, {x, y, x + width, y + height}, colour);
    draw_text(picture, x + 2 * scale, y + 2 * scale, scale, std::move(ascii), {0, 0, 0});
}

void draw_line(Picture& picture, Position from, Position to, const Colour& colour) {
    // A line that is far longer than the picture gets dotted, which bounds the time.
    const double length = std::fmin(std::hypot(to.x - from.x, to.y - from.y), 4.0 * (picture.width + picture.height));
    const int steps = 1 + static_cast<int>(length);
    for (int step = 0; step <= steps; ++step) {
        const double share = double(step) / steps;
        fill_square(picture, {std::lerp(from.x, to.x, share), std::lerp(from.y, to.y, share)}, scale_of(picture),
                    colour);
    }
}

void draw_dot(Picture& picture, Position centre, const Colour& colour) {
    fill_square(picture, centre, 2 * scale_of(picture), colour);
}

void tint_part(Picture& picture, const std::uint8_t* mask, const Rectangle& part, const Colour& colour) {
    for (int y = std::max(part.top, 0); y < std::min(part.bottom, picture.height); ++y) {
        for (int x = std::max(part.left, 0); x < std::min(part.right, picture.width); ++x) {
            if (mask[std::int64_t{y - part.top} * (part.right - part.left) + x - part.left] != 0) {
                tint_pixel(picture.at(x, y), colour);
            }
        }
    }
}

void tint(Picture& picture, const std::uint8_t* mask, std::int64_t mask_width, std::int64_t mask_height,
          const Rectangle& area, const Colour& colour) {
    const auto source_index = [](std::int64_t index, std::int64_t count, int first, int end) {
        return first + (2 * index + 1) * (end - first) / (2 * count);
    };
    std::vector<std::int64_t> columns(picture.width);
    for (int x = 0; x < picture.width; ++x) {
        columns[x] = source_index(x, picture.width, area.left, area.right);
    }
    for (int y = 0; y < picture.height; ++y) {
        const std::int64_t row = source_index(y, picture.height, area.top, area.bottom);
        for (int x = 0; x < picture.width && row >= 0 && row < mask_height; ++x) {
            if (columns[x] >= 0 && columns[x] < mask_width && mask[row * mask_width + columns[x]] != 0) {
                tint_pixel(picture.at(x, y), colour);
            }
        }
    }
}

} // namespace convoy::video
