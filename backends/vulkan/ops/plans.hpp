#pragma once

#include "vulkan/runtime/hardware.hpp"

#include <convoy/core/device.hpp>

namespace convoy::vulkan {

/// The kernels that take every shape and layout, and the depthwise convolution before its general one.
std::vector<Kernel> pixel_kernels();
std::vector<Kernel> task_kernels();
/// The tiled convolutions, plain and deformable, fastest first.
std::vector<Kernel> tile_kernels();
Offer offer_attention(Device& device, const Problem& problem);

/// Empty when only the kernel can object.
std::string why_refused(const Hardware& hardware, const Problem& problem);

} // namespace convoy::vulkan
