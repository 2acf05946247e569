#include "common/picture_conv_formula.hpp"
#include "cuda/general_kernels.cuh"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(PictureConvFormula);

} // namespace convoy::cuda
