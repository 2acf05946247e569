#pragma once

#include "import/darknet/cfg.hpp"

#include <convoy/net/model.hpp>

namespace convoy::net::darknet {

/// Makes `value` an output of the model, decoded as a [yolo], [Gaussian_yolo] or [region] section says.
void add_head(Model& model, const Section& section, const std::string& name, Value value);

} // namespace convoy::net::darknet
