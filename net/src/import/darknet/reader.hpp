#pragma once

#include <convoy/net/model.hpp>

namespace convoy::net::darknet {

Model read_model(const std::string& cfg_path, const LoadOptions& options);

} // namespace convoy::net::darknet
