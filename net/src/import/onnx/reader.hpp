#pragma once

#include <convoy/net/model.hpp>

namespace convoy::net::onnx {

Model read_model(const std::string& path, const LoadOptions& options);

} // namespace convoy::net::onnx
