#include "cuda/arch/warpgroup_mma.cuh"
#include "cuda/ops/deform/deform_loader.cuh"

namespace convoy::cuda {

GemmKernels warpgroup_deform_kernels(DType dtype) {
    return with_kernel_type(dtype, [](auto type) {
        using T = decltype(type);
        using Blend = std::conditional_t<std::is_same_v<T, Float16>, HalfBlend, WideBlend<T>>;
        GemmKernels kernels = gemm_kernels<WarpgroupMma, T, Staged<DeformLoader<T, true, 1, Blend>>, 64, 128>();
        // Sampling costs more than multiplying, so wide layers take a tile that samples half as often.
        kernels.widths[2] = gemm_kernels<WarpgroupMma, T, Staged<DeformLoader<T, true, 4, Blend>>, 256>().widths[0];
        return kernels;
    });
}

} // namespace convoy::cuda
