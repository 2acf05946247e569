#pragma once

#include <convoy/core/device.hpp>

/// The vectorised kernels. Each serves both modes, in any layout and any type but float64.
namespace convoy::cpu {

Offer offer_simd_conv(Device& device, const Problem& problem);
/// Takes only the blocks that are quicker joined than apart, since a network joins those that it takes.
Offer offer_simd_separable_conv(Device& device, const Problem& problem);
/// For the forward op, the fused one and the backward one.
Offer offer_simd_involution(Device& device, const Problem& problem);
Offer offer_simd_pool(Device& device, const Problem& problem);
Offer offer_simd_resample(Device& device, const Problem& problem);
Offer offer_simd_shuffle(Device& device, const Problem& problem);
/// For `Concat`, and for `Copy` as the concatenation of one image.
Offer offer_simd_concat(Device& device, const Problem& problem);
/// For `Binary`, `Activate` and `Pointwise` on images.
Offer offer_simd_elementwise(Device& device, const Problem& problem);
Offer offer_simd_detect_changes(Device& device, const Problem& problem);
Offer offer_simd_mark_changes(Device& device, const Problem& problem);

} // namespace convoy::cpu
