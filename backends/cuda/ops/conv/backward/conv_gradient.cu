#include "cuda/gemm/weight_gradient_kernel.cuh"
#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/conv/backward/depthwise_gradients.hpp"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {

const void* conv_weight_gradient_kernel(DType dtype) {
    return with_kernel_type(dtype, [](auto type) {
        return reinterpret_cast<const void*>(weight_gradient_kernel<decltype(type), ConvLoader>);
    });
}

template void launch_tasks<float>(const Launch&, const DepthwiseImageGradient&, std::int64_t);
template void launch_tasks<float>(const Launch&, const DepthwiseWeightSums&, std::int64_t);

} // namespace convoy::cuda
