#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

Offer offer_depthwise(Device& device, const Problem& problem);
Offer offer_conv_1x1(Device& device, const Problem& problem);
Offer offer_max_pool(Device& device, const Problem& problem);

} // namespace convoy::cuda
