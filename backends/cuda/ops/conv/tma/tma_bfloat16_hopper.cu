#include "cuda/ops/conv/tma/tma_kernel.cuh"

namespace convoy::cuda {

TmaKernels bfloat16_tma_kernels() {
    using T = BFloat16;
    return {{tma_kernel<T, 1, 32>(), tma_kernel<T, 1, 64>(), tma_kernel<T, 1, 128>(), tma_kernel<T, 2, 64>(),
             tma_kernel<T, 2, 96>(), tma_kernel<T, 2, 128>()}};
}

} // namespace convoy::cuda
