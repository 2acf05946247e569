#include "cuda/general/general_kernels.cuh"
#include "reference/conv/separable_formula.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(SeparableFormula);

} // namespace convoy::cuda
