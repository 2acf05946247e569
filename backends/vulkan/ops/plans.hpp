#pragma once

#include "vulkan/runtime/hardware.hpp"

#include <convoy/core/device.hpp>

namespace convoy::vulkan {

/// The kernels that take every shape and layout. The depthwise convolution is listed before the general one.
std::vector<Kernel> pixel_kernels();
std::vector<Kernel> task_kernels();
/// The tiled convolutions, plain and deformable, fastest first.
std::vector<Kernel> tile_kernels();
/// The kernels for aligned images of 16 bits, whose sparse calls are one dispatch.
std::vector<Kernel> patch_kernels();
std::vector<Kernel> channel_window_kernels();
std::vector<Kernel> attention_kernels();
Offer offer_sample_changes(Device& device, const Problem& problem);

/// Whether the 8-bit samples of each row are adjacent.
bool has_packed_samples(const TensorDesc& desc);

/// Why no Vulkan kernel can take the problem. Empty if it is up to each kernel.
std::string why_refused(const Hardware& hardware, const Problem& problem);

} // namespace convoy::vulkan
