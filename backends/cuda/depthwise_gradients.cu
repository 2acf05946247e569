#include "cuda/depthwise_gradients.hpp"
#include "cuda/general_kernels.cuh"

namespace convoy::cuda {

template void launch_tasks<float>(const Launch&, const DepthwiseImageGradient&, std::int64_t);
template void launch_tasks<float>(const Launch&, const DepthwiseWeightSums&, std::int64_t);

} // namespace convoy::cuda
