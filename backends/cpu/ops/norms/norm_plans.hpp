#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

Offer offer_simd_layer_norm(Device& device, const Problem& problem);
Offer offer_simd_group_norm(Device& device, const Problem& problem);
/// For both norms.
Offer offer_general_norm(Device& device, const Problem& problem);

} // namespace convoy::cpu
