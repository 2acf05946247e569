#pragma once

#include "cuda/gemm/conv_params.hpp"
#include "cuda/gemm/gemm.hpp"

/// What a convolution and its gradients share on the way to the GEMM.
namespace convoy::cuda {

Gemm conv_gemm(Planner& plan, const GemmShape& shape, MmaKind policy);
GemmShape conv_shape(const Conv2d& op, Descs inputs);

/// The part of a plan that hands joined images to the convolution's loader.
class ConvImages {
public:
    /// The images are the inputs from `first` on.
    ConvImages(Planner& plan, const GemmShape& shape, std::size_t first = 0);
    ConvSources get(const Run& run) const;

private:
    Window window_;
    std::vector<AlignedImage> images_;
};

} // namespace convoy::cuda
