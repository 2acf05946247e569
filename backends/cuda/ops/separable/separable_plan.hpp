#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

Offer offer_separable_conv(Device& device, const Problem& problem);

} // namespace convoy::cuda
