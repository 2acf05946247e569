#include "cuda/deform/deform_loader.cuh"
#include "cuda/gemm/fma_engine.cuh"
#include "cuda/gemm/weight_gradient_kernel.cuh"

namespace convoy::cuda {

GemmKernels deform_kernels(GemmEngine engine, DType dtype) {
    if (engine == GemmEngine::fma) {
        return gemm_kernels<FmaEngine, float, DeformLoader<float>, 64>();
    }
    return with_kernel_type(
        dtype, [](auto type) { return gemm_kernels<WarpEngine, decltype(type), DeformLoader<decltype(type)>, 64>(); });
}

const void* deform_weight_gradient_kernel(DType dtype) {
    return with_kernel_type(dtype, [](auto type) {
        return reinterpret_cast<const void*>(weight_gradient_kernel<decltype(type), DeformLoader<decltype(type)>>);
    });
}

} // namespace convoy::cuda
