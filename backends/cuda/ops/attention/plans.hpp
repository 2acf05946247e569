#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

Offer offer_mma_attention(Device& device, const Problem& problem);
Offer offer_fma_attention(Device& device, const Problem& problem);
Offer offer_general_attention(Device& device, const Problem& problem);

} // namespace convoy::cuda
