#include "cuda/ops/deform/forward_kernel.cuh"

namespace convoy::cuda {

std::vector<ForwardKernel> float32_forward_kernels(MmaKind kind) {
    return kind == MmaKind::split
               ? forward_kernels<float, WideSample<float>, MmaKind::split, BlockOfWarps, 32, 64, 128>()
               : forward_kernels<float, WideSample<float>, MmaKind::fma, BlockOfWarps, 32, 64>();
}

} // namespace convoy::cuda
