#pragma once

#include "import/onnx/heads/origins.hpp"

namespace convoy::net::onnx {

/// How a graph makes the first four fields of each box in a list.
enum class BoxCoding {
    raw,         ///< They are a layer's output, still to be decoded.
    distances,   ///< Centre and size both follow from the distances to the sides, as in YOLOv6 and YOLOv8.
    offsets,     ///< An offset from a grid and the exponential of a size, as in YOLOX.
    exponential, ///< Any other with such a size, as in YOLOv3.
    squared,     ///< The size is a sigmoid's square, as in YOLOv5 and YOLOv7.
    corners,     ///< Both pairs of fields follow the grid.
    not_pixels,  ///< They count cells, or shares of the input.
    other,
};

/// What the graph shows about an output of three axes, if it is taken for a list of boxes.
struct ListFields {
    /// The output must have a box, and over four fields.
    ListFields(OriginFinder& finder, Value list, const Shape& shape, bool has_fields_first);

    bool fields_first = false; ///< [N, fields, boxes]
    std::int64_t boxes = 0;
    std::int64_t after_box = 0; ///< The fields that follow the first four.

    BoxCoding coding = BoxCoding::other;
    bool has_grid = false;
    bool x_is_first = false;   ///< The first field follows the grid's rows.
    bool box_is_apart = false; ///< It is not made like the field after it.
    bool is_rotated = false;   ///< The centre turns with the last field.
    bool last_is_radians = false;

    /// How many fields after the box are probabilities, up to the first that is not.
    std::int64_t scores = 0;
    // Of the first score, which may be an objectness.
    bool first_is_one = false;
    bool first_is_apart = false;    ///< It is not made like the second.
    bool first_is_a_factor = false; ///< The second has a source in common with it.
    bool first_is_with_box = false; ///< The box's own layer gives it.
};

/// How many fields each key point has, if the graph shows that the list ends in key points from the field `first` on:
/// an x and a y in pixels that follow the grid, and perhaps a probability. Otherwise zero.
std::int64_t keypoint_fields(OriginFinder& finder, Value list, const ListFields& fields, std::int64_t first);

} // namespace convoy::net::onnx
