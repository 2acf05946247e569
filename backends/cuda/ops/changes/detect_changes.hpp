#pragma once

#include "cuda/sparse/partition.hpp"

namespace convoy::cuda {

/// `target` is the published frame, and has no masks to grow. `differing` is scratch of a mask's size.
/// `marks` may be null.
void launch_detect_changes(const Launch& launch, const ImageView& frame, const std::uint32_t* marks,
                           const MaskedTarget& target, std::uint32_t* differing, const DeviceReach& growth,
                           bool in_double);

} // namespace convoy::cuda
