#pragma once

#include <convoy/core/device.hpp>

namespace convoy::vulkan {

/// Discrete GPUs come first, and software rasterisers last.
std::shared_ptr<Device> open_device(int index);
std::vector<Kernel> kernel_table();

} // namespace convoy::vulkan
