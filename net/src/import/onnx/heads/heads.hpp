#pragma once

#include "import/onnx/heads/selection.hpp"

#include <convoy/net/model.hpp>

namespace convoy::net::onnx {

/// ONNX does not say what an output means. If the graph makes one as a YOLO family makes its boxes, this gives the
/// model that head, and that family's preprocessing. Boxes that could be read in several ways, or in none, are an
/// error, and so is a decoder that was named and fits no output. `candidates` are what the graph was cut at, if it
/// was. A detector or a classifier also gets the metadata's class names.
void find_head(Model& model, Decoder decoder, const Entries& metadata, const std::optional<Candidates>& candidates);

} // namespace convoy::net::onnx
