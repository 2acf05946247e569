#pragma once

#include <string>
#include <string_view>

namespace convoy::fuzz {

/// The model with a few fields changed, or with an earlier model chained to its output. Empty if it is not protobuf.
std::string mutated_onnx(std::string_view model, unsigned seed);

} // namespace convoy::fuzz
