#include "cuda/arch/simt_mma.cuh"
#include "cuda/gemm/weight_gradient_kernel.cuh"
#include "cuda/ops/deform/deform_loader.cuh"

namespace convoy::cuda {

GemmKernels deform_kernels(MmaKind policy, DType dtype, bool shares_samples) {
    if (policy == MmaKind::fma) {
        return shares_samples ? gemm_kernels<SimtMma, float, Staged<DeformLoader<float, true>>, 64>()
                              : gemm_kernels<SimtMma, float, Staged<DeformLoader<float, false>>, 64>();
    }
    return with_kernel_type(dtype, [&](auto type) {
        using T = decltype(type);
        return shares_samples ? gemm_kernels<WarpMma, T, Staged<DeformLoader<T, true>>, 64>()
                              : gemm_kernels<WarpMma, T, Staged<DeformLoader<T, false>>, 64>();
    });
}

const void* deform_weight_gradient_kernel(DType dtype, bool shares_samples) {
    return with_kernel_type(dtype, [&](auto type) {
        using T = decltype(type);
        return reinterpret_cast<const void*>(shares_samples ? weight_gradient_kernel<T, DeformLoader<T, true>>
                                                            : weight_gradient_kernel<T, DeformLoader<T, false>>);
    });
}

} // namespace convoy::cuda
