#include "cuda/ops/conv/halo/halo_kernel.cuh"

namespace convoy::cuda::halo {

template KernelFunction<Params> kernel_for<Float16>(int);

} // namespace convoy::cuda::halo
