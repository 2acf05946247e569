#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

/// Between tensors of one type and layout that have no gaps.
Offer offer_packed_copy(Device& device, const Problem& problem);

/// From an image with aligned pixels to NCHW or packed NHWC.
Offer offer_unpacking(Device& device, const Problem& problem);

} // namespace convoy::cuda
