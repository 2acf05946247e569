#pragma once

#include "cuda/epilogue/activation_set.hpp"
#include "cuda/gemm/gemm_params.hpp"
#include "cuda/runtime/planner.hpp"

/// The tuned kernels that `kernel_table.cpp` lists. Each is defined in its op's folder.
namespace convoy::cuda {

Enqueue plan_mma_attention(Planner& plan);
Enqueue plan_fma_attention(Planner& plan);

Enqueue plan_detect_changes(Planner& plan);
Enqueue plan_mark_changes(Planner& plan);
Enqueue plan_update_thresholds(Planner& plan);

Enqueue plan_decode_boxes(Planner& plan);
Enqueue plan_select_cells(Planner& plan);
Enqueue plan_decode_cells(Planner& plan);

Enqueue plan_depthwise(Planner& plan);
Enqueue plan_gather_conv(Planner& plan);
Enqueue plan_gather_separable(Planner& plan);
Enqueue plan_conv_1x1(Planner& plan);
Enqueue plan_tile_conv(Planner& plan);
Enqueue plan_halo_conv(Planner& plan);
/// Whether that is quicker than the kernels that read a pixel once for each tap.
bool suits_halo_conv(const Planner& plan);
Enqueue plan_tma_conv(Planner& plan);
Enqueue plan_gemm_conv(Planner& plan, MmaKind policy);
Enqueue plan_depthwise_backward(Planner& plan);
Enqueue plan_conv_backward(Planner& plan);

/// Between tensors of one type and layout that have no gaps.
Enqueue plan_packed_copy(Planner& plan);
/// From an image with aligned pixels to NCHW or packed NHWC.
Enqueue plan_unpacking(Planner& plan);
/// For a `Preprocess` that leaves the samples as they are.
Enqueue plan_picture_copy(Planner& plan);

Enqueue plan_deform_conv(Planner& plan, MmaKind policy);
Enqueue plan_aggregate_patches(Planner& plan);
Enqueue plan_aggregate(Planner& plan);
/// For the convolution and the aggregation alike.
Enqueue plan_deform_backward(Planner& plan, bool by_warpgroups);
Enqueue plan_aggregate_backward(Planner& plan);

/// For the forward op, the fused one and the backward one. Without tensor cores it keeps exact mode's order.
Enqueue plan_involution(Planner& plan, bool on_tensor_cores);

/// One launch, in which a warp or a part of one takes each pixel.
Enqueue plan_warp_layer_norm(Planner& plan);
/// For both norms: finds the statistics, and then applies them.
Enqueue plan_norm(Planner& plan, bool by_warps);

Enqueue plan_picture_conv(Planner& plan);
Enqueue plan_max_pool(Planner& plan);

namespace separable {
Enqueue plan_block(Planner& plan);
} // namespace separable

} // namespace convoy::cuda
