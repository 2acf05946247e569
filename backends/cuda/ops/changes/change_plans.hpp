#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

Offer offer_detect_changes(Device& device, const Problem& problem);
Offer offer_mark_changes(Device& device, const Problem& problem);

} // namespace convoy::cuda
