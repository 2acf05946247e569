#include "cuda/general/general_kernels.cuh"
#include "cuda/ops/involution/tile_params.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(InvolutionFormula);
CONVOY_INSTANTIATE_FORMULA(FusedInvolutionFormula);
CONVOY_INSTANTIATE_TASK(InvolutionInputGradientTask);
CONVOY_INSTANTIATE_TASK(InvolutionKernelGradientTask);
template void launch_tasks<float>(const Launch&, const GeneratorPacking&, std::int64_t);

} // namespace convoy::cuda
