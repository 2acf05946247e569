#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {

GemmKernels warp_conv_kernels(DType dtype) {
    return of_type(dtype, gemm_kernels<WarpMma, Float16, Staged<ConvLoader>, 32, 64, 128>(),
                   gemm_kernels<WarpMma, BFloat16, Staged<ConvLoader>, 32, 64, 128>(),
                   gemm_kernels<WarpMma, float, Staged<ConvLoader>, 32, 64, 128>());
}

} // namespace convoy::cuda
