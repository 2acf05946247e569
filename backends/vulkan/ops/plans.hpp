#pragma once

#include "vulkan/runtime/hardware.hpp"

#include <convoy/core/device.hpp>

namespace convoy::vulkan {

/// The kernels that take every shape and layout. The depthwise convolution is listed before the general one.
std::vector<Kernel> pixel_kernels();
std::vector<Kernel> task_kernels();
/// The tiled convolutions, plain and deformable, fastest first.
std::vector<Kernel> tile_kernels();
Offer offer_attention(Device& device, const Problem& problem);

/// Why no Vulkan kernel can take the problem. Empty if it is up to each kernel.
std::string why_refused(const Hardware& hardware, const Problem& problem);

} // namespace convoy::vulkan
