#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

Offer offer_simd_attention(Device& device, const Problem& problem);
Offer offer_general_attention(Device& device, const Problem& problem);

} // namespace convoy::cpu
