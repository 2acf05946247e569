// The kernels of the reference's pixel formulas.

#include "cuda/general/general_kernels.cuh"

#include "reference/conv/separable_formula.hpp"
#include "reference/conv/upsampled_formula.hpp"
#include "reference/elementwise/elementwise_formulas.hpp"
#include "reference/elementwise/pointwise_formulas.hpp"
#include "reference/images/pixel_formulas.hpp"
#include "reference/norms/norm_tasks.hpp"
#include "reference/pictures/picture_conv_formula.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(ConcatFormula);
CONVOY_INSTANTIATE_FORMULA(ConvFormula);
CONVOY_INSTANTIATE_FORMULA(ElementwiseFormula);
CONVOY_INSTANTIATE_FORMULA(NormFormula);
CONVOY_INSTANTIATE_FORMULA(PictureConvFormula);
CONVOY_INSTANTIATE_FORMULA(PointwiseFormula);
CONVOY_INSTANTIATE_FORMULA(PoolFormula);
CONVOY_INSTANTIATE_FORMULA(ResampleFormula);
CONVOY_INSTANTIATE_FORMULA(SeparableFormula);
CONVOY_INSTANTIATE_FORMULA(ShuffleFormula);
CONVOY_INSTANTIATE_FORMULA(UpsampledConvFormula);
template void launch_pixels<float>(const Launch&, const PaddedCopy&, const MaskedTarget&, bool);

} // namespace convoy::cuda
