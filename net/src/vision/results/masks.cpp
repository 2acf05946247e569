#include "vision/results/masks.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

/// The two cells between whose centres a pixel's lies, and the second one's weight.
struct Tap {
    std::int64_t low = 0, high = 0;
    float weight = 0;
};

/// The pixels along one axis whose top left corners lie in both the box and the grid, as Ultralytics crops.
struct PixelRange {
    PixelRange(float box_start, float box_end, float grid_start, float grid_end, std::int64_t cells) {
        constexpr float most_pixels = 1 << 24;
        const float start = std::max(box_start, grid_start), end = std::min(box_end, grid_end);
        require(std::abs(start) <= most_pixels && std::abs(end) <= most_pixels, "a mask cannot reach from ", start,
                " to ", end);
        first = std::llround(std::ceil(start));
        for (std::int64_t pixel = first; pixel < std::llround(std::ceil(end)) && start < end; ++pixel) {
            const double share = (double(pixel) + 0.5 - grid_start) / (double(grid_end) - grid_start);
            const double place = std::clamp(share * double(cells) - 0.5, 0.0, double(cells - 1));
            const auto low = static_cast<std::int64_t>(place);
            taps.push_back({low, std::min(low + 1, cells - 1), static_cast<float>(place - double(low))});
        }
    }

    std::int64_t first = 0;
    std::vector<Tap> taps;
};

/// The cells along one axis whose centres lie from `start` to `end`. There are none if `last` is under `first`.
struct CentresWithin {
    CentresWithin(float start, float end, float grid_start, float grid_end, std::int64_t cells)
        : cell_size((double(grid_end) - grid_start) / double(cells)) {
        const auto cell_at = [&](float place) {
            return std::clamp((place - grid_start) / cell_size - 0.5, -1.0, double(cells));
        };
        first = std::max<std::int64_t>(std::llround(std::ceil(cell_at(start))), 0);
        last = std::min<std::int64_t>(std::llround(std::floor(cell_at(end))), cells - 1);
    }

    double cell_size;
    std::int64_t first = 0, last = 0;
};

void check_grid(const MaskGrid& grid) {
    require(grid.columns > 0 && grid.rows > 0 && std::ssize(grid.logits) == element_count({grid.rows, grid.columns}),
            "a mask's grid of ", grid.columns, 'x', grid.rows, " cells cannot have ", grid.logits.size(), " logits");
}

/// Five bits to a letter, the lowest first, with a sixth that says whether more follow.
void append_count(std::string& letters, std::int64_t count) {
    for (bool has_more = true; has_more;) {
        const std::int64_t bits = count & 0x1f;
        count >>= 5;
        has_more = count != ((bits & 0x10) != 0 ? -1 : 0);
        letters += static_cast<char>('0' + bits + (has_more ? 0x20 : 0));
    }
}

} // namespace

Mask mask_of(const Detection& object) {
    if (!object.mask) {
        return {};
    }
    const auto& [extent, columns, rows, logits] = *object.mask;
    check_grid(*object.mask);
    const PixelRange across(object.box.left, object.box.right, extent.left, extent.right, columns);
    const PixelRange down(object.box.top, object.box.bottom, extent.top, extent.bottom, rows);
    const std::int64_t width = std::ssize(across.taps), height = std::ssize(down.taps);

    std::vector<float> widened(rows * width);
    for (std::int64_t row = 0; row < rows; ++row) {
        const float* cells = &logits[row * columns];
        std::ranges::transform(across.taps, widened.begin() + row * width, [&](const Tap& tap) {
            return cells[tap.low] + (cells[tap.high] - cells[tap.low]) * tap.weight;
        });
    }
    Mask mask{across.first, down.first, width, height, std::vector<std::uint8_t>(width * height)};
    for (std::int64_t y = 0; y < height; ++y) {
        const Tap tap = down.taps[y];
        const float *above = widened.data() + tap.low * width, *below = widened.data() + tap.high * width;
        std::transform(above, above + width, below, mask.pixels.data() + y * width,
                       [&](float upper, float lower) { return upper + (lower - upper) * tap.weight > 0; });
    }
    return mask;
}

bool net::has_empty_mask(const Detection& object) {
    if (!object.mask) {
        return false;
    }
    const auto& [extent, columns, rows, logits] = *object.mask;
    check_grid(*object.mask);
    // Most masks show at once that they are not empty, by a pixel of the box that lies between four cells above zero.
    const CentresWithin across(object.box.left + 1, object.box.right, extent.left, extent.right, columns);
    const CentresWithin down(object.box.top + 1, object.box.bottom, extent.top, extent.bottom, rows);
    for (std::int64_t row = down.first; row < down.last && std::min(across.cell_size, down.cell_size) >= 1; ++row) {
        for (std::int64_t column = across.first; column < across.last; ++column) {
            const float *above = &logits[row * columns + column], *below = above + columns;
            if (above[0] > 0 && above[1] > 0 && below[0] > 0 && below[1] > 0) {
                return false;
            }
        }
    }
    return std::ranges::count(mask_of(object).pixels, 1) == 0;
}

void net::keep_to_picture(MaskGrid& grid, const Box& picture) {
    check_grid(grid);
    const CentresWithin across(picture.left, picture.right, grid.extent.left, grid.extent.right, grid.columns);
    const CentresWithin down(picture.top, picture.bottom, grid.extent.top, grid.extent.bottom, grid.rows);
    if (across.last < across.first || down.last < down.first) {
        return;
    }
    for (std::int64_t row = 0; row < grid.rows; ++row) {
        const float* nearest = &grid.logits[std::clamp(row, down.first, down.last) * grid.columns];
        for (std::int64_t column = 0; column < grid.columns; ++column) {
            grid.logits[row * grid.columns + column] = nearest[std::clamp(column, across.first, across.last)];
        }
    }
}

std::string coco_counts(const Mask& mask, std::int64_t width, std::int64_t height) {
    require(std::ssize(mask.pixels) == element_count({mask.height, mask.width}) &&
                (mask.pixels.empty() || (mask.left >= 0 && mask.top >= 0 && mask.left + mask.width <= width &&
                                         mask.top + mask.height <= height)),
            "the mask does not lie in a picture of ", width, 'x', height);
    // The runs go down the columns, and the first is one of zeros. These are the places where each starts or ends.
    std::vector<std::int64_t> edges = {0};
    for (std::int64_t x = 0; x < mask.width; ++x) {
        bool is_inside = false;
        for (std::int64_t y = 0; y <= mask.height; ++y) {
            if (is_inside == (y < mask.height && mask.pixels[y * mask.width + x] != 0)) {
                continue;
            }
            is_inside = !is_inside;
            const std::int64_t place = (mask.left + x) * height + mask.top + y;
            if (edges.size() > 1 && edges.back() == place) {
                edges.pop_back(); // The run goes on from the last column.
            } else {
                edges.push_back(place);
            }
        }
    }
    if (edges.size() == 1 || edges.back() != width * height) {
        edges.push_back(width * height);
    }
    const auto run = [&](std::size_t index) { return edges[index + 1] - edges[index]; };
    std::string letters;
    for (std::size_t index = 0; index + 1 < edges.size(); ++index) {
        append_count(letters, index > 2 ? run(index) - run(index - 2) : run(index));
    }
    return letters;
}

} // namespace convoy
