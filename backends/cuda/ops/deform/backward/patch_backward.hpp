#pragma once

#include "cuda/gemm/gradients.hpp"
#include "cuda/gemm/tiled_weights.hpp"
#include "cuda/ops/deform/backward/patch_gradients.hpp"
#include "reference/deform/deform_builders.hpp"

/// The parts of a deformable convolution's backward plan that work in patches.
namespace convoy::cuda {

std::optional<std::string> why_no_patch_gradients(const Hardware& hardware, const Problem& problem,
                                                  const DeformLayout& layout);

/// Sets the box of `sources`. Gives nothing when the taps or the window do not suit the kernel.
std::optional<WeightGradientKernel> patch_weight_gradient(DType dtype, const DeformLayout& layout,
                                                          DeformSources& sources);

/// Makes the gradients of the samples, the offsets and the mask.
class PatchSampleGradients {
public:
    /// For up to `images` at a time.
    PatchSampleGradients(CudaPlan& plan, const Problem& problem, const DeformLayout& layout, std::int32_t images);

    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments, const SampledImage& sampled,
             std::int32_t images, PixelRows gradient, PixelRows columns, const FieldGradients& fields) const;

private:
    DType dtype_;
    const void* kernel_;
    int shared_bytes_;
    PatchGradientParams params_{};
    TiledWeights weights_;
    std::int64_t sums_; ///< An offset in the scratch.
};

} // namespace convoy::cuda
