#include "common/upsampled_formula.hpp"
#include "cuda/general_kernels.cuh"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(UpsampledConvFormula);

} // namespace convoy::cuda
