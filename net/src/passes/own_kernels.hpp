#pragma once

#include "graph/schedule.hpp"

// For passes that join nodes only where the device has a better kernel for the result than the general one.
namespace convoy::net {

/// Whether such a pass may run. In exact mode none does, since the layers must then be the same on every device.
bool offers_own_kernel(const Device& device, std::string_view op, const PlanOptions& options);

/// For a node that makes an image, with its images laid out as the target's.
bool has_own_kernel(const Program& program, const Node& node, Device& device, const Target& target,
                    const PlanOptions& options);

} // namespace convoy::net
