#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

// Each serves the forward op, the fused one and the backward one.

/// On tensor cores: fast mode in the 16-bit types.
Offer offer_mma_involution(Device& device, const Problem& problem);
/// In exact mode's order: those types and float32.
Offer offer_fma_involution(Device& device, const Problem& problem);

} // namespace convoy::cuda
