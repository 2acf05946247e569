#pragma once

#include <convoy/core/device.hpp>

/// The kernels for 8-bit pictures.
namespace convoy::cuda {

Offer offer_mma_picture_conv(Device& device, const Problem& problem);
Offer offer_general_picture_conv(Device& device, const Problem& problem);
/// For a `Preprocess` that leaves the samples as they are.
Offer offer_picture_copy(Device& device, const Problem& problem);

} // namespace convoy::cuda
