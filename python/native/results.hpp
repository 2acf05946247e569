#pragma once

#include "bindings.hpp"

#include <convoy/net/detection.hpp>

namespace convoy::python {

/// None leaves an option to the model.
DetectionOptions detection_options(std::optional<float> threshold, std::optional<float> nms,
                                   std::optional<std::size_t> max_detections, std::vector<std::int64_t> classes);

/// A tuple for each object: its class, its score, its box, and its shapes or None. It needs the GIL.
nb::list rows_of(const std::vector<Detection>& objects);

} // namespace convoy::python
