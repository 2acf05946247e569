#pragma once

#include <convoy/core/device.hpp>

namespace convoy::net {

/// Whether the device's work is done when the call that enqueues it returns.
inline bool is_synchronous(const Device& device) { return device.name() == "cpu"; }

} // namespace convoy::net
