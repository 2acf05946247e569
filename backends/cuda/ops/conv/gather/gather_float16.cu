#include "cuda/ops/conv/gather/gather_kernel.cuh"

namespace convoy::cuda::gather {

template KernelFunction<Params> kernel_for<Float16>(int);

} // namespace convoy::cuda::gather
