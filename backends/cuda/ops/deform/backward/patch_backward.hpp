#pragma once

#include "cuda/gemm/gradients.hpp"
#include "cuda/ops/deform/backward/patch_gradients.hpp"
#include "cuda/ops/deform/deform_plans.hpp"

/// The parts of a deformable convolution's backward plan that work in patches.
namespace convoy::cuda {

void need_patch_gradients(const Planner& plan, const DeformLayout& layout);

/// Sets the box of `sources`. Gives nothing when the taps or the window do not suit the kernel.
std::optional<WeightGradientKernel> patch_weight_gradient(DType dtype, const DeformLayout& layout,
                                                          DeformSources& sources);

/// Some images of a batch, whose samples' gradients go to `columns`.
struct SampleSlab {
    SampledImage sampled;
    DeformLayout layout;
    PixelRows gradient; ///< Of the output.
    AlignedPixels columns;
    FieldGradients fields;
};

using SlabStep = std::function<void(const Run&, const SampleSlab&)>;

/// Makes the gradients of the samples, the offsets and the mask, for up to `images` at a time.
SlabStep plan_patch_sample_gradients(Planner& plan, const DeformLayout& layout, std::int32_t images);

} // namespace convoy::cuda
