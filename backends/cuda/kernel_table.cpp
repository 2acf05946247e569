#include "cuda/general/general_plans.hpp"
#include "cuda/plans.hpp"
#include "reference/attention/attention_builder.hpp"
#include "reference/conv/separable_builder.hpp"
#include "reference/conv/upsampled_builder.hpp"
#include "reference/detection/cell_builders.hpp"
#include "reference/detection/mask_logits_builder.hpp"
#include "reference/elementwise/pointwise_builders.hpp"
#include "reference/gradients/gradient_builders.hpp"
#include "reference/images/builders.hpp"
#include "reference/involution/involution_builders.hpp"
#include "reference/pictures/picture_builders.hpp"
#include "reference/pictures/picture_conv_builder.hpp"
#include "reference/reduce/reduce_builder.hpp"
#include "reference/softmax/softmax_builder.hpp"

namespace convoy::cuda {
namespace {

template <auto Function, auto Variant> Enqueue with(Planner& plan) { return Function(plan, Variant); }

template <auto Function> Enqueue unless_halo(Planner& plan) {
    need(!suits_halo_conv(plan), "a layer for which `halo` is not quicker");
    return Function(plan);
}

} // namespace

std::vector<KernelRow> kernel_table() {
    return {
        {"conv2d", "depthwise", plan_depthwise},
        {"conv2d", "gather", unless_halo<plan_gather_conv>},
        {"conv2d", "1x1", unless_halo<plan_conv_1x1>},
        {"conv2d", "tiles", plan_tile_conv},
        {"conv2d", "tma", plan_tma_conv},
        {"conv2d", "patch", with<plan_gemm_conv, MmaKind::patch>},
        {"conv2d", "wgmma", unless_halo<with<plan_gemm_conv, MmaKind::warpgroup>>},
        {"conv2d", "halo", plan_halo_conv},
        {"conv2d", "mma", with<plan_gemm_conv, MmaKind::warp>},
        {"conv2d", "split", with<plan_gemm_conv, MmaKind::split>},
        {"conv2d", "fma", with<plan_gemm_conv, MmaKind::fma>},
        {"conv2d", "general", plan_pixels<ConvBuilder>},
        {"upsampled_conv2d", "gather", plan_gather_conv},
        {"upsampled_conv2d", "tma", plan_tma_conv},
        {"upsampled_conv2d", "general", plan_pixels<UpsampledConvBuilder>},
        {"conv2d_backward", "depthwise", plan_depthwise_backward},
        {"conv2d_backward", "gemm", plan_conv_backward},
        {"conv2d_backward", "general", plan_tasks<ConvBackwardBuilder>},
        {"deform_conv2d", "wgmma", with<plan_deform_conv, MmaKind::warpgroup>},
        {"deform_conv2d", "mma", with<plan_deform_conv, MmaKind::warp>},
        {"deform_conv2d", "split", with<plan_deform_conv, MmaKind::split>},
        {"deform_conv2d", "fma", with<plan_deform_conv, MmaKind::fma>},
        {"deform_conv2d", "general", plan_pixels<DeformConvBuilder>},
        {"deform_conv2d_backward", "wgmma", with<plan_deform_backward, true>},
        {"deform_conv2d_backward", "gather", with<plan_deform_backward, false>},
        {"deform_conv2d_backward", "general", plan_tasks<DeformBackwardBuilder>},
        {"deform_aggregate", "patch", plan_aggregate_patches},
        {"deform_aggregate", "subwarps", plan_aggregate},
        {"deform_aggregate", "general", plan_pixels<AggregateBuilder>},
        {"deform_aggregate_backward", "gather", plan_aggregate_backward},
        {"deform_aggregate_backward", "general", plan_tasks<DeformBackwardBuilder>},
        {"layer_norm", "warp", plan_warp_layer_norm},
        {"layer_norm", "general", with<plan_norm, false>},
        {"group_norm", "warp", with<plan_norm, true>},
        {"group_norm", "general", with<plan_norm, false>},
        {"involution2d", "mma", with<plan_involution, true>},
        {"involution2d", "fma", with<plan_involution, false>},
        {"involution2d", "general", plan_pixels<InvolutionBuilder>},
        {"fused_involution2d", "mma", with<plan_involution, true>},
        {"fused_involution2d", "fma", with<plan_involution, false>},
        {"fused_involution2d", "general", plan_pixels<FusedInvolutionBuilder>},
        {"involution2d_backward", "mma", with<plan_involution, true>},
        {"involution2d_backward", "fma", with<plan_involution, false>},
        {"involution2d_backward", "general", plan_tasks<InvolutionBackwardBuilder>},
        {"attention", "mma", plan_mma_attention},
        {"attention", "fma", plan_fma_attention},
        {"attention", "general", plan_tasks<AttentionBuilder>},
        {"separable_conv2d", "gather", plan_gather_separable},
        {"separable_conv2d", "mma", separable::plan_block},
        {"separable_conv2d", "general", plan_pixels<SeparableBuilder>},
        {"pool2d", "maximum", plan_max_pool},
        {"pool2d", "general", plan_pixels<PoolBuilder>},
        {"resample2d", "general", plan_pixels<ResampleBuilder>},
        {"shuffle2d", "general", plan_pixels<ShuffleBuilder>},
        {"concat", "general", plan_pixels<ConcatBuilder>},
        {"binary", "image", plan_pixels<ElementwiseBuilder>},
        {"binary", "general", plan_tasks<ElementwiseTaskBuilder>},
        {"activate", "image", plan_pixels<ElementwiseBuilder>},
        {"activate", "general", plan_tasks<ElementwiseTaskBuilder>},
        {"copy", "packed", plan_packed_copy},
        {"copy", "unpack", plan_unpacking},
        {"copy", "image", plan_pixels<ElementwiseBuilder>},
        {"copy", "general", plan_tasks<ElementwiseTaskBuilder>},
        {"pointwise", "image", plan_pixels<PointwiseBuilder>},
        {"pointwise", "general", plan_tasks<PointwiseTaskBuilder>},
        {"reduce", "warp", plan_lines_by_warps<ReduceBuilder>},
        {"reduce", "general", plan_tasks<ReduceBuilder>},
        {"softmax", "warp", plan_lines_by_warps<SoftmaxBuilder>},
        {"softmax", "general", plan_tasks<SoftmaxBuilder>},
        {"picture_conv2d", "mma", plan_picture_conv},
        {"picture_conv2d", "general", plan_pixels<PictureConvBuilder>},
        {"detect_sample_changes", "general", plan_detect_changes},
        {"mark_sample_changes", "general", plan_mark_changes},
        {"preprocess", "copy", plan_picture_copy},
        {"preprocess", "general", plan_tasks<PreprocessBuilder>},
        {"decode_boxes", "lanes", plan_decode_boxes},
        {"decode_boxes", "general", plan_tasks<DecodeBoxesBuilder>},
        {"select_cells", "warp", plan_select_cells},
        {"select_cells", "general", plan_tasks<SelectCellsBuilder>},
        {"decode_cells", "rows", plan_decode_cells},
        {"decode_cells", "warp", plan_tasks<DecodeCellsBuilder, true>},
        {"decode_cells", "general", plan_tasks<DecodeCellsBuilder>},
        {"mask_logits", "general", plan_tasks<MaskLogitsBuilder>},
        {"detect_changes", "general", plan_detect_changes},
        {"mark_changes", "general", plan_mark_changes},
        {"update_thresholds", "general", plan_update_thresholds},
    };
}

} // namespace convoy::cuda
