#pragma once

#include <convoy/core/device.hpp>

namespace convoy {

/// Null unless `set_allocator` gave the device one.
std::shared_ptr<void> allocate_from_host(Device& device, std::int64_t bytes);

} // namespace convoy
