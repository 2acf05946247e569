#pragma once

#include "graph/schedule.hpp"

namespace convoy::net {

/// In fast mode, drops each nearest upsampling by whole factors that only convolutions read, alone or through a
/// concatenation, where the device has a quick kernel for them as `UpsampledConv2d`.
void read_upsamplings_in_place(Program& program, Device& device, const Target& target, const PlanOptions& options);

} // namespace convoy::net
