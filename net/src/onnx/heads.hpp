#pragma once

#include "onnx/proto.hpp"

#include <convoy/net/model.hpp>

namespace convoy::net::onnx {

/// ONNX does not say what an output means. If one has the layout of a YOLO family's boxes, this gives the model that
/// head, and that family's preprocessing. A decoder that was named and fits no output is an error.
void find_head(Model& model, Decoder decoder, const Entries& metadata);

} // namespace convoy::net::onnx
