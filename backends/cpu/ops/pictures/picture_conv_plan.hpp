#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

Offer offer_simd_picture_conv(Device& device, const Problem& problem);
Offer offer_general_picture_conv(Device& device, const Problem& problem);

} // namespace convoy::cpu
