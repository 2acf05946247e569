// The kernels that run beside the GEMM and its gradients.

#include "cuda/gemm/weight_gradient_params.hpp"
#include "cuda/general/general_kernels.cuh"

namespace convoy::cuda {

template void launch_pixels<float>(const Launch&, const SumsFormula&, const MaskedTarget&, bool);
template void launch_pixels<float>(const Launch&, const ActivatedGradient&, const MaskedTarget&, bool);
template void launch_tasks<float>(const Launch&, const WeightGradientTotal&, std::int64_t);
template void launch_tasks<float>(const Launch&, const ChannelSums&, std::int64_t);

} // namespace convoy::cuda
