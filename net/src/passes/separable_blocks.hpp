#pragma once

#include "graph/schedule.hpp"

namespace convoy::net {

/// Joins a depthwise convolution and the 1x1 ones around it into a `SeparableConv2d`, which has the last one's name,
/// wherever the device has a kernel for that other than its general one. Exact mode keeps them apart, so that
/// every device has the same thresholds.
void fuse_separable_blocks(Program& program, Device& device, const Target& target, const PlanOptions& options);

} // namespace convoy::net
