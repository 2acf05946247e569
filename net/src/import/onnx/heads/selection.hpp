#pragma once

#include "import/onnx/builder.hpp"

#include <convoy/net/model.hpp>

namespace convoy::net::onnx {

/// The tensors from which a detector's graph goes on to choose its best boxes, and how it chooses.
struct Candidates {
    std::string_view name;                ///< Of them all joined.
    std::string_view boxes;               ///< [N, 4, cells], or [N, cells, 4] if `is_plain_suppression`.
    std::string_view scores;              ///< [N, classes, cells]
    std::vector<std::string_view> extras; ///< Each [N, fields, cells].
    bool has_corners = false;
    /// They are the inputs of a NonMaxSuppression in a graph of no known family.
    bool is_plain_suppression = false;

    /// The graph's outputs that do not follow from the choice, such as the prototypes of masks.
    std::vector<std::string_view> other_outputs;
    DetectionDefaults choice;
    bool best_class_only = false;

    /// The boxes, the scores and the extras.
    std::vector<std::string_view> parts() const;
    /// Their values in the layout of `HeadKind::yolov8`.
    Term joined(Builder& b, std::vector<Term> values) const;
};

/// That choice has indices and shapes that depend on the data, and Convoy's own decoder makes it anyway.
std::optional<Candidates> find_candidates(const GraphProto& graph, TensorSource& source);

} // namespace convoy::net::onnx
