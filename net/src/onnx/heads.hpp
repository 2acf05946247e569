#pragma once

#include "onnx/proto.hpp"

#include <convoy/net/model.hpp>

namespace convoy::net::onnx {

/// Whether the metadata says that the model's boxes are rotated.
bool states_rotated_boxes(const Entries& metadata);

/// ONNX does not say what an output means. If the graph makes one as a YOLO family makes its boxes, this gives the
/// model that head, and that family's preprocessing. Boxes that could be read in several ways, or in none, are an
/// error, and so is a decoder that was named and fits no output.
void find_head(Model& model, Decoder decoder, const Entries& metadata);

} // namespace convoy::net::onnx
