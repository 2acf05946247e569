#include "cuda/general/general_kernels.cuh"
#include "reference/pictures/picture_conv_formula.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(PictureConvFormula);

} // namespace convoy::cuda
