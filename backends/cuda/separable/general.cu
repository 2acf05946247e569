#include "common/separable_formula.hpp"
#include "cuda/general_kernels.cuh"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(SeparableFormula);

} // namespace convoy::cuda
