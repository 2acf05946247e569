#include "cuda/general/general_kernels.cuh"

#include "reference/elementwise/elementwise_formulas.hpp"
#include "reference/images/pixel_formulas.hpp"
#include "reference/softmax/softmax_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(ConvFormula);
CONVOY_INSTANTIATE_FORMULA(PoolFormula);
CONVOY_INSTANTIATE_FORMULA(ResampleFormula);
CONVOY_INSTANTIATE_FORMULA(ShuffleFormula);
CONVOY_INSTANTIATE_FORMULA(ConcatFormula);
CONVOY_INSTANTIATE_FORMULA(ElementwiseFormula);
template void launch_pixels<float>(const Launch&, const PaddedCopy&, const MaskedTarget&, bool);
CONVOY_INSTANTIATE_TASK(ElementwiseTask);
CONVOY_INSTANTIATE_TASK(SoftmaxTask);

} // namespace convoy::cuda
