#include "import/onnx/heads/list_fields.hpp"

#include "vision/box_lists.hpp"

#include <algorithm>
#include <array>
#include <numbers>

namespace convoy::net::onnx {
namespace {

/// In any order of up to three anchors, this box lies in another cell than the first, and has the same anchor.
constexpr std::int64_t later_box = 3;
/// So many cells at most lie between the two, and a cell has more pixels on a side.
constexpr double most_cells_apart = 3.5;
constexpr double rounding = 1e-4;

/// From the first box to the later one, for each of the four fields at rest.
using Moves = std::array<double, box_fields>;

double move_of_centre(const Moves& moves) { return std::max(std::abs(moves[0]), std::abs(moves[1])); }

BoxCoding coding_of(const Origin& x, const Origin& width, const Moves& moves) {
    const double move = move_of_centre(moves);
    const bool has_grid = move > rounding;
    if (has_grid && std::abs(moves[2] - moves[0]) + std::abs(moves[3] - moves[1]) < rounding * move) {
        return BoxCoding::corners;
    }
    if ((has_grid && move < most_cells_apart) || x.is_probability()) {
        return BoxCoding::not_pixels;
    }
    if (x.is_raw() && width.is_raw()) {
        return BoxCoding::raw;
    }
    if (x.shares_a_source(width)) {
        return BoxCoding::distances;
    }
    if (width.has_exp) {
        return has_grid && !x.has_sigmoid ? BoxCoding::offsets : BoxCoding::exponential;
    }
    return width.has_square && width.has_sigmoid ? BoxCoding::squared : BoxCoding::other;
}

Origin origin_in(OriginFinder& finder, Value list, bool fields_first, std::int64_t field, std::int64_t box) {
    return finder.find(list, fields_first ? Shape{0, field, box} : Shape{0, box, field});
}

} // namespace

ListFields::ListFields(OriginFinder& finder, Value list, const Shape& shape, bool has_fields_first)
    : fields_first(has_fields_first), boxes(shape[fields_first ? 2 : 1]),
      after_box(shape[fields_first ? 1 : 2] - box_fields) {
    const auto origin = [&](std::int64_t field, std::int64_t box = 0) {
        return origin_in(finder, list, fields_first, field, box);
    };
    Moves moves{};
    for (std::int64_t field = 0; field < box_fields && boxes > later_box; ++field) {
        moves[field] = origin(field, later_box).at_rest - origin(field).at_rest;
    }
    const Origin x = origin(0), first = origin(box_fields);
    coding = coding_of(x, origin(2), moves);
    has_grid = move_of_centre(moves) > rounding;
    box_is_apart = !first.is_made_like(origin(box_fields - 1)) || (first.is_probability() && !x.is_probability());
    x_is_first = std::abs(moves[0]) > std::abs(moves[1]) + rounding;
    const Origin last = origin(box_fields + after_box - 1);
    is_rotated = x.shares_a_source(last) && !x.shares_a_source(first);
    // An angle spans from a quarter of a turn to a whole one, or is a layer's own output.
    const double span = (last.high - last.low) / std::numbers::pi;
    last_is_radians = last.is_raw() || (span > 0.5 - rounding && span < 2 + rounding);

    first_is_one = first.low == 1 && first.high == 1;
    first_is_with_box = first.has_the_layers_of(x);
    scores = first_is_one ? 1 : 0;
    while (scores < after_box - (is_rotated ? 1 : 0) && origin(box_fields + scores).is_probability()) {
        ++scores;
    }
    if (scores > 1) {
        const Origin second = origin(box_fields + 1);
        first_is_apart = !first.is_made_like(second);
        first_is_a_factor = first.shares_a_source(second);
    }
}

std::int64_t keypoint_fields(OriginFinder& finder, Value list, const ListFields& fields, std::int64_t first) {
    const std::int64_t end = box_fields + fields.after_box;
    const auto origin = [&](std::int64_t field, std::int64_t box = 0) {
        return origin_in(finder, list, fields.fields_first, field, box);
    };
    const auto move = [&](std::int64_t field) { return origin(field, later_box).at_rest - origin(field).at_rest; };
    const std::int64_t count = first + 2 < end && origin(first + 2).is_probability() ? 3 : 2;
    if (fields.boxes <= later_box || (end - first) % count != 0) {
        return 0;
    }
    for (std::int64_t x = first; x < end; x += count) {
        if (!(move(x) > most_cells_apart && std::abs(move(x + 1)) < rounding) ||
            (count == 3 && !origin(x + 2).is_probability())) {
            return 0;
        }
    }
    return count;
}

} // namespace convoy::net::onnx
