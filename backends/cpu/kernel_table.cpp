#include "cpu/ops/arrays/plans.hpp"
#include "cpu/ops/attention/attention_plan.hpp"
#include "cpu/ops/changes/change_kernels.hpp"
#include "cpu/ops/changes/threshold_plan.hpp"
#include "cpu/ops/conv/onednn_conv.hpp"
#include "cpu/ops/deform/deform_plans.hpp"
#include "cpu/ops/norms/norm_plans.hpp"
#include "cpu/ops/pictures/picture_conv_plan.hpp"
#include "cpu/ops/pictures/preprocess_plan.hpp"
#include "cpu/ops/simd_plans.hpp"
#include "cpu/runtime/cpu_device.hpp"
#include "cpu/runtime/general_plans.hpp"
#include "reference/changes/mark_changes_recipe.hpp"
#include "reference/conv/separable_recipe.hpp"
#include "reference/conv/upsampled_recipe.hpp"
#include "reference/detection/cell_recipes.hpp"
#include "reference/detection/mask_logits_recipe.hpp"
#include "reference/elementwise/pointwise_recipes.hpp"
#include "reference/gradients/gradient_recipes.hpp"
#include "reference/images/recipes.hpp"
#include "reference/involution/involution_recipes.hpp"
#include "reference/pictures/picture_recipes.hpp"
#include "reference/reduce/reduce_recipe.hpp"
#include "reference/softmax/softmax_recipe.hpp"

namespace convoy::cpu {

std::vector<Kernel> kernel_table() {
    using namespace portable;
    return {
        {"conv2d", "onednn_preferred", offer_onednn_conv_where_faster},
        {"conv2d", "simd", offer_simd_conv},
        {"conv2d", "onednn", offer_onednn_conv},
        {"conv2d", "general", PixelPlan<ConvRecipe>::offer},
        {"upsampled_conv2d", "simd", offer_simd_conv},
        {"upsampled_conv2d", "general", PixelPlan<UpsampledConvRecipe>::offer},
        {"conv2d_backward", "simd", offer_simd_conv_backward},
        {"conv2d_backward", "general", TaskPlan<ConvBackwardRecipe>::offer},
        {"deform_conv2d", "simd", offer_simd_deform_conv},
        {"deform_conv2d", "general", PixelPlan<DeformConvRecipe>::offer},
        {"deform_conv2d_backward", "simd", offer_simd_deform_backward},
        {"deform_conv2d_backward", "general", TaskPlan<DeformBackwardRecipe>::offer},
        {"deform_aggregate", "simd", offer_simd_aggregate},
        {"deform_aggregate", "general", PixelPlan<AggregateRecipe>::offer},
        {"deform_aggregate_backward", "simd", offer_simd_deform_backward},
        {"deform_aggregate_backward", "general", TaskPlan<DeformBackwardRecipe>::offer},
        {"layer_norm", "simd", offer_simd_layer_norm},
        {"layer_norm", "general", offer_general_norm},
        {"group_norm", "simd", offer_simd_group_norm},
        {"group_norm", "general", offer_general_norm},
        {"involution2d", "simd", offer_simd_involution},
        {"involution2d", "general", PixelPlan<InvolutionRecipe>::offer},
        {"fused_involution2d", "simd", offer_simd_involution},
        {"fused_involution2d", "general", PixelPlan<FusedInvolutionRecipe>::offer},
        {"involution2d_backward", "simd", offer_simd_involution},
        {"involution2d_backward", "general", TaskPlan<InvolutionBackwardRecipe>::offer},
        {"attention", "simd", offer_simd_attention},
        {"attention", "general", offer_general_attention},
        {"separable_conv2d", "simd", offer_simd_separable_conv},
        {"separable_conv2d", "general", PixelPlan<SeparableRecipe>::offer},
        {"pool2d", "rows", offer_pool_by_rows},
        {"pool2d", "simd", offer_simd_pool},
        {"pool2d", "general", PixelPlan<PoolRecipe>::offer},
        {"resample2d", "rows", offer_resample_by_rows},
        {"resample2d", "simd", offer_simd_resample},
        {"resample2d", "general", PixelPlan<ResampleRecipe>::offer},
        {"shuffle2d", "simd", offer_simd_shuffle},
        {"shuffle2d", "general", PixelPlan<ShuffleRecipe>::offer},
        {"concat", "simd", offer_simd_concat},
        {"concat", "general", PixelPlan<ConcatRecipe>::offer},
        {"binary", "tiled", offer_tiled_elementwise},
        {"binary", "simd", offer_simd_elementwise},
        {"binary", "image", PixelPlan<ElementwiseRecipe>::offer},
        {"binary", "general", TaskPlan<ElementwiseTaskRecipe>::offer},
        {"activate", "tiled", offer_tiled_elementwise},
        {"activate", "simd", offer_simd_elementwise},
        {"activate", "image", PixelPlan<ElementwiseRecipe>::offer},
        {"activate", "general", TaskPlan<ElementwiseTaskRecipe>::offer},
        {"copy", "tiled", offer_tiled_elementwise},
        {"copy", "simd", offer_simd_concat},
        {"copy", "image", PixelPlan<ElementwiseRecipe>::offer},
        {"copy", "general", TaskPlan<ElementwiseTaskRecipe>::offer},
        {"pointwise", "tiled", offer_tiled_elementwise},
        {"pointwise", "simd", offer_simd_elementwise},
        {"pointwise", "image", PixelPlan<PointwiseRecipe>::offer},
        {"pointwise", "general", TaskPlan<PointwiseTaskRecipe>::offer},
        {"reduce", "simd", offer_simd_reduce},
        {"reduce", "general", TaskPlan<ReduceRecipe>::offer},
        {"softmax", "simd", offer_simd_softmax},
        {"softmax", "general", TaskPlan<SoftmaxRecipe>::offer},
        {"picture_conv2d", "simd", offer_simd_picture_conv},
        {"picture_conv2d", "general", offer_general_picture_conv},
        {"detect_sample_changes", "general", offer_simd_detect_changes},
        {"mark_sample_changes", "general", offer_simd_mark_changes},
        {"preprocess", "integers", offer_preprocess_in_integers},
        {"preprocess", "rows", offer_preprocess_by_rows},
        {"preprocess", "general", TaskPlan<PreprocessRecipe>::offer},
        {"decode_boxes", "general", TaskPlan<DecodeBoxesRecipe>::offer},
        {"select_cells", "general", TaskPlan<SelectCellsRecipe>::offer},
        {"decode_cells", "general", TaskPlan<DecodeCellsRecipe>::offer},
        {"mask_logits", "general", TaskPlan<MaskLogitsRecipe>::offer},
        {"detect_changes", "simd", offer_simd_detect_changes},
        {"detect_changes", "general", offer_detect_changes},
        {"mark_changes", "simd", offer_simd_mark_changes},
        {"mark_changes", "general", TaskPlan<MarkChangesRecipe>::offer},
        {"update_thresholds", "general", offer_update_thresholds},
    };
}

} // namespace convoy::cpu
