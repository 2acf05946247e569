#pragma once

#include "onnx/builder.hpp"

namespace convoy::net::onnx {

/// The tensors from which an end-to-end detector of the YOLOv8 family goes on to choose its best boxes.
struct Candidates {
    std::string_view name;   ///< Of the two joined.
    std::string_view boxes;  ///< [N, 4, cells]
    std::string_view scores; ///< [N, classes, cells]
    bool has_corners = false;

    /// In the layout of `HeadKind::yolov8`.
    Term joined(Builder& b, const Term& box_values, const Term& score_values) const;
};

/// That choice has indices and shapes that depend on the data, and Convoy's own decoder makes it anyway.
std::optional<Candidates> find_candidates(const GraphProto& graph);

} // namespace convoy::net::onnx
