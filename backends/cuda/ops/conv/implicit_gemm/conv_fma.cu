#include "cuda/arch/simt_mma.cuh"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {

GemmKernels fma_conv_kernels(DType dtype) {
    return of_type(dtype, gemm_kernels<SimtMma, Float16, Staged<ConvLoader>, 16, 48>(),
                   gemm_kernels<SimtMma, BFloat16, Staged<ConvLoader>, 16, 48>(),
                   gemm_kernels<SimtMma, float, Staged<ConvLoader>, 16, 32, 40, 48, 56, 64, 72, 80, 88, 104, 120>());
}

} // namespace convoy::cuda
