#include "cpu/offers.hpp"
#include "cpu/runtime/cpu_device.hpp"
#include "cpu/runtime/general_plans.hpp"
#include "reference/changes/mark_changes_builder.hpp"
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

namespace convoy::cpu {

std::vector<Kernel> kernel_table() {
    using namespace portable;
    return {
        {"conv2d", "onednn_preferred", offer_onednn_conv_where_faster},
        {"conv2d", "simd", offer_simd_conv},
        {"conv2d", "onednn", offer_onednn_conv},
        {"conv2d", "general", PixelPlan<ConvBuilder>::offer},
        {"upsampled_conv2d", "simd", offer_simd_conv},
        {"upsampled_conv2d", "general", PixelPlan<UpsampledConvBuilder>::offer},
        {"conv2d_backward", "simd", offer_simd_conv_backward},
        {"conv2d_backward", "general", TaskPlan<ConvBackwardBuilder>::offer},
        {"deform_conv2d", "simd", offer_simd_deform_conv},
        {"deform_conv2d", "general", PixelPlan<DeformConvBuilder>::offer},
        {"deform_conv2d_backward", "simd", offer_simd_deform_backward},
        {"deform_conv2d_backward", "general", TaskPlan<DeformBackwardBuilder>::offer},
        {"deform_aggregate", "simd", offer_simd_aggregate},
        {"deform_aggregate", "general", PixelPlan<AggregateBuilder>::offer},
        {"deform_aggregate_backward", "simd", offer_simd_deform_backward},
        {"deform_aggregate_backward", "general", TaskPlan<DeformBackwardBuilder>::offer},
        {"layer_norm", "simd", offer_simd_layer_norm},
        {"layer_norm", "general", offer_general_norm},
        {"group_norm", "simd", offer_simd_group_norm},
        {"group_norm", "general", offer_general_norm},
        {"involution2d", "simd", offer_simd_involution},
        {"involution2d", "general", PixelPlan<InvolutionBuilder>::offer},
        {"fused_involution2d", "simd", offer_simd_involution},
        {"fused_involution2d", "general", PixelPlan<FusedInvolutionBuilder>::offer},
        {"involution2d_backward", "simd", offer_simd_involution},
        {"involution2d_backward", "general", TaskPlan<InvolutionBackwardBuilder>::offer},
        {"attention", "simd", offer_simd_attention},
        {"attention", "general", offer_general_attention},
        {"separable_conv2d", "simd", offer_simd_separable_conv},
        {"separable_conv2d", "general", PixelPlan<SeparableBuilder>::offer},
        {"pool2d", "rows", offer_pool_by_rows},
        {"pool2d", "simd", offer_simd_pool},
        {"pool2d", "general", PixelPlan<PoolBuilder>::offer},
        {"resample2d", "rows", offer_resample_by_rows},
        {"resample2d", "simd", offer_simd_resample},
        {"resample2d", "general", PixelPlan<ResampleBuilder>::offer},
        {"shuffle2d", "simd", offer_simd_shuffle},
        {"shuffle2d", "general", PixelPlan<ShuffleBuilder>::offer},
        {"concat", "simd", offer_simd_concat},
        {"concat", "general", PixelPlan<ConcatBuilder>::offer},
        {"binary", "tiled", offer_tiled_elementwise},
        {"binary", "simd", offer_simd_elementwise},
        {"binary", "image", PixelPlan<ElementwiseBuilder>::offer},
        {"binary", "general", TaskPlan<ElementwiseTaskBuilder>::offer},
        {"activate", "tiled", offer_tiled_elementwise},
        {"activate", "simd", offer_simd_elementwise},
        {"activate", "image", PixelPlan<ElementwiseBuilder>::offer},
        {"activate", "general", TaskPlan<ElementwiseTaskBuilder>::offer},
        {"copy", "tiled", offer_tiled_elementwise},
        {"copy", "simd", offer_simd_concat},
        {"copy", "image", PixelPlan<ElementwiseBuilder>::offer},
        {"copy", "general", TaskPlan<ElementwiseTaskBuilder>::offer},
        {"pointwise", "tiled", offer_tiled_elementwise},
        {"pointwise", "simd", offer_simd_elementwise},
        {"pointwise", "image", PixelPlan<PointwiseBuilder>::offer},
        {"pointwise", "general", TaskPlan<PointwiseTaskBuilder>::offer},
        {"reduce", "simd", offer_simd_reduce},
        {"reduce", "general", TaskPlan<ReduceBuilder>::offer},
        {"softmax", "simd", offer_simd_softmax},
        {"softmax", "general", TaskPlan<SoftmaxBuilder>::offer},
        {"picture_conv2d", "simd", offer_simd_picture_conv},
        {"picture_conv2d", "general", offer_general_picture_conv},
        {"detect_sample_changes", "simd", offer_simd_detect_changes},
        {"mark_sample_changes", "simd", offer_simd_mark_changes},
        {"preprocess", "integers", offer_preprocess_in_integers},
        {"preprocess", "rows", offer_preprocess_by_rows},
        {"preprocess", "general", TaskPlan<PreprocessBuilder>::offer},
        {"decode_boxes", "general", TaskPlan<DecodeBoxesBuilder>::offer},
        {"select_cells", "general", TaskPlan<SelectCellsBuilder>::offer},
        {"decode_cells", "general", TaskPlan<DecodeCellsBuilder>::offer},
        {"mask_logits", "general", TaskPlan<MaskLogitsBuilder>::offer},
        {"detect_changes", "simd", offer_simd_detect_changes},
        {"detect_changes", "general", offer_detect_changes},
        {"mark_changes", "simd", offer_simd_mark_changes},
        {"mark_changes", "general", TaskPlan<MarkChangesBuilder>::offer},
        {"update_thresholds", "general", offer_update_thresholds},
    };
}

} // namespace convoy::cpu
