#pragma once

#include "cuda/gemm/gemm_params.hpp"

namespace convoy::cuda {

struct ConvSources {
    struct Image {
        const char* data;
        std::int32_t pixel_bytes;
    };

    Window window;
    Image images[JoinedImages::capacity];
};

GemmKernels conv_kernels(GemmEngine engine, DType dtype);
GemmKernels warpgroup_conv_kernels(DType dtype);
GemmKernels warp_conv_kernels(DType dtype);
GemmKernels fma_conv_kernels(DType dtype);

} // namespace convoy::cuda
