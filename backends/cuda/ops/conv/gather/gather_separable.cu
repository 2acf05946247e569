#include "cuda/ops/conv/gather/gather_kernel.cuh"

namespace convoy::cuda::gather {

KernelFunction<Params> separable_kernel(DType dtype) {
    return with_16_bit_type(dtype, [](auto type) { return gather_conv<decltype(type), separable_filters, true>; });
}

} // namespace convoy::cuda::gather
