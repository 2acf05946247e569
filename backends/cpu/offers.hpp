#pragma once

#include <convoy/core/device.hpp>

/// The tuned kernels that `kernel_table.cpp` lists. Each is defined in its op's folder.
namespace convoy::cpu {

// Vectorised kernels for dense calls, in both modes, in any layout and any type but float64.
/// For `Binary`, `Activate`, `Copy` and `Pointwise` at any rank, and for the copy that a dense `DetectChanges` makes.
Offer offer_tiled_elementwise(Device& device, const Problem& problem);
Offer offer_simd_softmax(Device& device, const Problem& problem);
Offer offer_simd_reduce(Device& device, const Problem& problem);
/// These work on one axis at a time, and take what is quicker so than a pixel at a time.
Offer offer_resample_by_rows(Device& device, const Problem& problem);
Offer offer_pool_by_rows(Device& device, const Problem& problem);

Offer offer_simd_attention(Device& device, const Problem& problem);
Offer offer_general_attention(Device& device, const Problem& problem);

Offer offer_detect_changes(Device& device, const Problem& problem);

Offer offer_update_thresholds(Device& device, const Problem& problem);

/// Dense float32 convolutions in fast mode, for which oneDNN has generated code. Declines everything in a build without
/// oneDNN. Unlike Convoy's own kernels, that library makes a few small allocations in each run.
Offer offer_onednn_conv(Device& device, const Problem& problem);

/// The same, but only for shapes on which it beats Convoy's own kernel. The choice is by rule, since one made by timing
/// would change the results' last bits from run to run.
Offer offer_onednn_conv_where_faster(Device& device, const Problem& problem);

// The vectorised kernels of the deformable ops and of the convolutions' gradients, in any layout and any type but
// float64. They serve both modes, except where noted.
Offer offer_simd_deform_conv(Device& device, const Problem& problem);
Offer offer_simd_aggregate(Device& device, const Problem& problem);
Offer offer_simd_conv_backward(Device& device, const Problem& problem);
/// For both deformable ops. In exact mode it gives only the gradients of a weight and a bias.
Offer offer_simd_deform_backward(Device& device, const Problem& problem);

Offer offer_simd_layer_norm(Device& device, const Problem& problem);
Offer offer_simd_group_norm(Device& device, const Problem& problem);
/// For both norms.
Offer offer_general_norm(Device& device, const Problem& problem);

Offer offer_simd_picture_conv(Device& device, const Problem& problem);
Offer offer_general_picture_conv(Device& device, const Problem& problem);

/// Works row by row on the calling thread alone, so that each decoding thread can run it beside a network.
Offer offer_preprocess_by_rows(Device& device, const Problem& problem);
/// For the kinds of resizing that work in integers.
Offer offer_preprocess_in_integers(Device& device, const Problem& problem);

// The vectorised kernels. Each serves both modes, in any layout and any type but float64.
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
