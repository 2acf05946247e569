#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {

GemmKernels warp_conv_kernels(DType dtype) {
    switch (dtype) {
    case DType::float16: return gemm_kernels<WarpMma, Float16, Staged<ConvLoader>, 32, 64, 128>();
    case DType::bfloat16: return gemm_kernels<WarpMma, BFloat16, Staged<ConvLoader>, 32, 64, 128>();
    default:
        require_kernel_type(dtype == DType::float32, dtype);
        return gemm_kernels<WarpMma, float, Staged<ConvLoader>, 32, 64, 128>();
    }
}

} // namespace convoy::cuda
