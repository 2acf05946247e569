#include "cuda/ops/deform/forward_kernel.cuh"

namespace convoy::cuda {

std::vector<ForwardKernel> warp_forward_kernels(DType dtype, bool is_long) {
    constexpr MmaKind kind = MmaKind::warp;
    if (dtype == DType::float16) {
        return is_long ? forward_kernels<Float16, HalfSample, kind, BlockOfWarps, 32, 64, 128, 256>()
                       : forward_kernels<Float16, WideSample<Float16>, kind, BlockOfWarps, 64>();
    }
    if (dtype == DType::bfloat16) {
        return forward_kernels<BFloat16, WideSample<BFloat16>, kind, BlockOfWarps, 64, 128, 256>();
    }
    require_kernel_type(dtype == DType::float32, dtype);
    return forward_kernels<float, WideSample<float>, kind, BlockOfWarps, 64, 128>();
}

} // namespace convoy::cuda
