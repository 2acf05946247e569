#include "cuda/general/general_plans.hpp"
#include "cuda/general/warp_plan.hpp"
#include "cuda/offers.hpp"
#include "cuda/ops/conv/conv_plans.hpp"
#include "cuda/ops/deform/deform_plans.hpp"
#include "cuda/runtime/cuda_backend.hpp"
#include "reference/conv/separable_builder.hpp"
#include "reference/conv/upsampled_builder.hpp"
#include "reference/detection/cell_builders.hpp"
#include "reference/detection/mask_logits_builder.hpp"
#include "reference/elementwise/pointwise_builders.hpp"
#include "reference/gradients/gradient_builders.hpp"
#include "reference/images/builders.hpp"
#include "reference/involution/involution_builders.hpp"
#include "reference/pictures/picture_builders.hpp"
#include "reference/reduce/reduce_builder.hpp"
#include "reference/softmax/softmax_builder.hpp"

namespace convoy::cuda {
namespace {

template <auto Function, MmaKind MmaPolicy> Offer on(Device& device, const Problem& problem) {
    return Function(MmaPolicy, device, problem);
}

} // namespace

std::vector<Kernel> kernel_table() {
    return {
        {"conv2d", "depthwise", offer_depthwise},
        {"conv2d", "1x1", offer_conv_1x1},
        {"conv2d", "tiles", offer_tile_conv},
        {"conv2d", "tma", offer_tma_conv},
        {"conv2d", "direct", on<offer_gemm_conv, MmaKind::direct>},
        {"conv2d", "patch", on<offer_gemm_conv, MmaKind::patch>},
        {"conv2d", "wgmma", on<offer_gemm_conv, MmaKind::warpgroup>},
        {"conv2d", "mma", on<offer_gemm_conv, MmaKind::warp>},
        {"conv2d", "split", on<offer_gemm_conv, MmaKind::split>},
        {"conv2d", "fma", on<offer_gemm_conv, MmaKind::fma>},
        {"conv2d", "general", PixelPlan<ConvBuilder>::offer},
        {"upsampled_conv2d", "tma", offer_tma_conv},
        {"upsampled_conv2d", "general", PixelPlan<UpsampledConvBuilder>::offer},
        {"conv2d_backward", "depthwise", offer_depthwise_backward},
        {"conv2d_backward", "gemm", offer_conv_backward},
        {"conv2d_backward", "general", TaskPlan<ConvBackwardBuilder>::offer},
        {"deform_conv2d", "patch", offer_deform_patches},
        {"deform_conv2d", "wgmma", on<offer_deform_conv, MmaKind::warpgroup>},
        {"deform_conv2d", "mma", on<offer_deform_conv, MmaKind::warp>},
        {"deform_conv2d", "fma", on<offer_deform_conv, MmaKind::fma>},
        {"deform_conv2d", "general", PixelPlan<DeformConvBuilder>::offer},
        {"deform_conv2d_backward", "patch", offer_deform_backward_patches},
        {"deform_conv2d_backward", "gather", offer_deform_backward},
        {"deform_conv2d_backward", "general", TaskPlan<DeformBackwardBuilder>::offer},
        {"deform_aggregate", "patch", offer_aggregate_patches},
        {"deform_aggregate", "subwarps", offer_aggregate},
        {"deform_aggregate", "general", PixelPlan<AggregateBuilder>::offer},
        {"deform_aggregate_backward", "gather", offer_deform_backward},
        {"deform_aggregate_backward", "general", TaskPlan<DeformBackwardBuilder>::offer},
        {"layer_norm", "warp", offer_warp_layer_norm},
        {"layer_norm", "general", offer_general_norm},
        {"group_norm", "warp", offer_warp_group_norm},
        {"group_norm", "general", offer_general_norm},
        {"involution2d", "mma", offer_mma_involution},
        {"involution2d", "fma", offer_fma_involution},
        {"involution2d", "general", PixelPlan<InvolutionBuilder>::offer},
        {"fused_involution2d", "mma", offer_mma_involution},
        {"fused_involution2d", "fma", offer_fma_involution},
        {"fused_involution2d", "general", PixelPlan<FusedInvolutionBuilder>::offer},
        {"involution2d_backward", "mma", offer_mma_involution},
        {"involution2d_backward", "fma", offer_fma_involution},
        {"involution2d_backward", "general", TaskPlan<InvolutionBackwardBuilder>::offer},
        {"attention", "mma", offer_mma_attention},
        {"attention", "fma", offer_fma_attention},
        {"attention", "general", offer_general_attention},
        {"separable_conv2d", "mma", separable::offer_separable_conv},
        {"separable_conv2d", "general", PixelPlan<SeparableBuilder>::offer},
        {"pool2d", "maximum", offer_max_pool},
        {"pool2d", "general", PixelPlan<PoolBuilder>::offer},
        {"resample2d", "general", PixelPlan<ResampleBuilder>::offer},
        {"shuffle2d", "general", PixelPlan<ShuffleBuilder>::offer},
        {"concat", "general", PixelPlan<ConcatBuilder>::offer},
        {"binary", "image", PixelPlan<ElementwiseBuilder>::offer},
        {"binary", "general", TaskPlan<ElementwiseTaskBuilder>::offer},
        {"activate", "image", PixelPlan<ElementwiseBuilder>::offer},
        {"activate", "general", TaskPlan<ElementwiseTaskBuilder>::offer},
        {"copy", "packed", offer_packed_copy},
        {"copy", "unpack", offer_unpacking},
        {"copy", "image", PixelPlan<ElementwiseBuilder>::offer},
        {"copy", "general", TaskPlan<ElementwiseTaskBuilder>::offer},
        {"pointwise", "image", PixelPlan<PointwiseBuilder>::offer},
        {"pointwise", "general", TaskPlan<PointwiseTaskBuilder>::offer},
        {"reduce", "warp", WarpPlan<ReduceBuilder>::offer},
        {"reduce", "general", TaskPlan<ReduceBuilder>::offer},
        {"softmax", "warp", WarpPlan<SoftmaxBuilder>::offer},
        {"softmax", "general", TaskPlan<SoftmaxBuilder>::offer},
        {"picture_conv2d", "mma", offer_mma_picture_conv},
        {"picture_conv2d", "general", offer_general_picture_conv},
        {"detect_sample_changes", "general", offer_detect_changes},
        {"mark_sample_changes", "general", offer_mark_changes},
        {"preprocess", "copy", offer_picture_copy},
        {"preprocess", "general", TaskPlan<PreprocessBuilder>::offer},
        {"decode_boxes", "general", TaskPlan<DecodeBoxesBuilder>::offer},
        {"select_cells", "warp", WarpPlan<SelectCellsBuilder>::offer_in_any_mode},
        {"select_cells", "general", TaskPlan<SelectCellsBuilder>::offer},
        {"decode_cells", "warp", WarpPlan<DecodeCellsBuilder>::offer_in_any_mode},
        {"decode_cells", "general", TaskPlan<DecodeCellsBuilder>::offer},
        {"mask_logits", "general", TaskPlan<MaskLogitsBuilder>::offer},
        {"detect_changes", "general", offer_detect_changes},
        {"mark_changes", "general", offer_mark_changes},
        {"update_thresholds", "general", offer_update_thresholds},
    };
}

} // namespace convoy::cuda
