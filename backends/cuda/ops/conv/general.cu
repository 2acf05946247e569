#include "cuda/general/general_kernels.cuh"
#include "reference/conv/upsampled_formula.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(UpsampledConvFormula);

} // namespace convoy::cuda
