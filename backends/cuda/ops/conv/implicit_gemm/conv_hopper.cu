#include "cuda/arch/warpgroup_mma.cuh"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {

GemmKernels warpgroup_conv_kernels(DType dtype) {
    return of_type(dtype, gemm_kernels<WarpgroupMma, Float16, Staged<ConvLoader>, 16, 32, 48, 64, 96, 128>(),
                   gemm_kernels<WarpgroupMma, BFloat16, Staged<ConvLoader>, 32, 64, 128>(),
                   gemm_kernels<WarpgroupMma, float, Staged<ConvLoader>, 32, 64, 128>());
}

} // namespace convoy::cuda
