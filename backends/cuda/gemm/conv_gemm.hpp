#pragma once

#include "cuda/gemm/conv_params.hpp"
#include "cuda/gemm/depth.hpp"
#include "cuda/runtime/aligned_image.hpp"

#include <convoy/ops/conv2d.hpp>

/// What a convolution and its gradients share on the way to the GEMM.
namespace convoy::cuda {

GemmKernels conv_kernels(MmaKind policy, DType dtype);
GemmShape conv_shape(const Conv2d& op, Descs inputs);

/// The part of a plan that hands joined images to the convolution's loader.
class ConvImages {
public:
    ConvImages(CudaPlan& plan, Descs images);
    /// The images are the inputs from `first` on.
    ConvSources sources(const Launch& launch, const Window& window, const Inputs& inputs, std::size_t first,
                        const Arguments& arguments) const;

private:
    std::vector<AlignedImage> images_;
};

} // namespace convoy::cuda
