#pragma once

#include <convoy/core/device.hpp>

namespace convoy::cuda {

/// One launch, in which a warp or a part of one takes each pixel.
Offer offer_warp_layer_norm(Device& device, const Problem& problem);
/// A warp takes each block of pixels, and then each merge of blocks.
Offer offer_warp_group_norm(Device& device, const Problem& problem);
/// For both norms.
Offer offer_general_norm(Device& device, const Problem& problem);

} // namespace convoy::cuda
