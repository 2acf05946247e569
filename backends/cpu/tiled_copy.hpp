#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

/// For a dense `Copy` of float32 at any rank, such as the transpositions in a detector's head.
Offer offer_tiled_copy(Device& device, const Problem& problem);

} // namespace convoy::cpu
