#pragma once

#include "import/onnx/proto.hpp"

namespace convoy::net::onnx {

/// The nodes that the outputs need, each after those that it reads, and otherwise in the file's order. Throws on a
/// cycle, and on a tensor that is made twice or never. A nested graph may also read `captured`.
std::vector<const NodeProto*> needed_nodes(const GraphProto& graph, const std::vector<std::string_view>& captured = {});

/// Its own name, or else its first output's.
std::string_view name_of(const NodeProto& node);

} // namespace convoy::net::onnx
