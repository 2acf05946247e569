#include "cuda/ops/conv/tma/tma_kernel.cuh"

namespace convoy::cuda {

TmaKernels float16_tma_kernels() {
    using T = Float16;
    return {{tma_kernel<T, 1, 32>(), tma_kernel<T, 1, 48>(), tma_kernel<T, 1, 64>(), tma_kernel<T, 1, 80>(),
             tma_kernel<T, 1, 96>(), tma_kernel<T, 1, 112>(), tma_kernel<T, 1, 128>(), tma_kernel<T, 2, 48>(),
             tma_kernel<T, 2, 64>(), tma_kernel<T, 2, 80>(), tma_kernel<T, 2, 96>(), tma_kernel<T, 2, 112>(),
             tma_kernel<T, 2, 128>(), tma_kernel<T, 4, 32>()}};
}

} // namespace convoy::cuda
