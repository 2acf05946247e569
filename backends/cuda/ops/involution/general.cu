#include "cuda/general/general_kernels.cuh"
#include "reference/involution/involution_formulas.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(InvolutionFormula);
CONVOY_INSTANTIATE_FORMULA(FusedInvolutionFormula);
CONVOY_INSTANTIATE_TASK(InvolutionInputGradientTask);
CONVOY_INSTANTIATE_TASK(InvolutionKernelGradientTask);

} // namespace convoy::cuda
