#include "cuda/arch/simt_mma.cuh"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {

GemmKernels fma_conv_kernels(DType dtype) {
    switch (dtype) {
    case DType::float16: return gemm_kernels<SimtMma, Float16, Staged<ConvLoader>, 16, 48>();
    case DType::bfloat16: return gemm_kernels<SimtMma, BFloat16, Staged<ConvLoader>, 16, 48>();
    default:
        require_kernel_type(dtype == DType::float32, dtype);
        return gemm_kernels<SimtMma, float, Staged<ConvLoader>, 16, 32, 40, 48, 56, 64, 72, 80, 88, 104, 120>();
    }
}

} // namespace convoy::cuda
