#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/conv/backward/depthwise_gradients.hpp"

namespace convoy::cuda {

template void launch_tasks<float>(const Launch&, const DepthwiseImageGradient&, std::int64_t);
template void launch_tasks<float>(const Launch&, const DepthwiseWeightSums&, std::int64_t);

} // namespace convoy::cuda
