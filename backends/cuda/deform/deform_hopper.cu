#include "cuda/deform/deform_loader.cuh"
#include "cuda/gemm/warpgroup_engine.cuh"

namespace convoy::cuda {

GemmKernels warpgroup_deform_kernels(DType dtype) {
    return dtype == DType::float16 ? gemm_kernels<WarpgroupEngine, Float16, DeformLoader<Float16>, 64, 128>()
                                   : gemm_kernels<WarpgroupEngine, BFloat16, DeformLoader<BFloat16>, 64, 128>();
}

} // namespace convoy::cuda
