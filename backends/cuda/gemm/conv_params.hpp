#pragma once

#include "cuda/gemm/gemm_params.hpp"

namespace convoy::cuda {

struct ConvSources {
    Window window;
    PixelRows images[JoinedImages::capacity];
};

GemmKernels patch_conv_kernels(DType dtype);
GemmKernels warpgroup_conv_kernels(DType dtype);
GemmKernels warp_conv_kernels(DType dtype);
GemmKernels split_conv_kernels(DType dtype);
GemmKernels fma_conv_kernels(DType dtype);
const void* conv_weight_gradient_kernel(DType dtype);

} // namespace convoy::cuda
