#pragma once

#include <convoy/core/device.hpp>

/// The tuned kernels that `kernel_table.cpp` lists. Each is defined in its op's folder.
namespace convoy::cuda {

Offer offer_mma_attention(Device& device, const Problem& problem);
Offer offer_fma_attention(Device& device, const Problem& problem);
Offer offer_general_attention(Device& device, const Problem& problem);

Offer offer_detect_changes(Device& device, const Problem& problem);
Offer offer_mark_changes(Device& device, const Problem& problem);

Offer offer_update_thresholds(Device& device, const Problem& problem);

Offer offer_depthwise(Device& device, const Problem& problem);
Offer offer_conv_1x1(Device& device, const Problem& problem);
Offer offer_max_pool(Device& device, const Problem& problem);

Offer offer_tile_conv(Device& device, const Problem& problem);

Offer offer_tma_conv(Device& device, const Problem& problem);

/// Between tensors of one type and layout that have no gaps.
Offer offer_packed_copy(Device& device, const Problem& problem);

/// From an image with aligned pixels to NCHW or packed NHWC.
Offer offer_unpacking(Device& device, const Problem& problem);

// Each serves the forward op, the fused one and the backward one.

/// On tensor cores: fast mode in the 16-bit types.
Offer offer_mma_involution(Device& device, const Problem& problem);
/// In exact mode's order: those types and float32.
Offer offer_fma_involution(Device& device, const Problem& problem);

/// One launch, in which a warp or a part of one takes each pixel.
Offer offer_warp_layer_norm(Device& device, const Problem& problem);
/// A warp takes each block of pixels, and then each merge of blocks.
Offer offer_warp_group_norm(Device& device, const Problem& problem);
/// For both norms.
Offer offer_general_norm(Device& device, const Problem& problem);

// The kernels for 8-bit pictures.
Offer offer_mma_picture_conv(Device& device, const Problem& problem);
Offer offer_general_picture_conv(Device& device, const Problem& problem);
/// For a `Preprocess` that leaves the samples as they are.
Offer offer_picture_copy(Device& device, const Problem& problem);

namespace separable {
Offer offer_separable_conv(Device& device, const Problem& problem);
} // namespace separable

} // namespace convoy::cuda
