#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

Offer offer_update_thresholds(Device& device, const Problem& problem);

} // namespace convoy::cuda
