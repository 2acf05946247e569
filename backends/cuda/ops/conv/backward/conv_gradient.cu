
#include "cuda/gemm/weight_gradient_kernel.cuh"
#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/conv/implicit_gemm/conv_loader.cuh"

namespace convoy::cuda {

const void* conv_weight_gradient_kernel(DType dtype) {
    return with_kernel_type(dtype, [](auto type) {
        return reinterpret_cast<const void*>(weight_gradient_kernel<decltype(type), ConvLoader>);
    });
}

template void launch_tasks<float>(const Launch&, const WeightGradientTotal&, std::int64_t);
template void launch_tasks<float>(const Launch&, const ChannelSums&, std::int64_t);
template void launch_pixels<float>(const Launch&, const ActivatedGradient&, const MaskedTarget&, bool);

} // namespace convoy::cuda
