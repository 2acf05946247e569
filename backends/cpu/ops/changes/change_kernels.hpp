#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cpu {

Offer offer_detect_changes(Device& device, const Problem& problem);

} // namespace convoy::cpu
