#include "cuda/general/general_kernels.cuh"
#include "reference/norms/norm_tasks.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(NormFormula);
CONVOY_INSTANTIATE_TASK(PixelMomentsTask);
CONVOY_INSTANTIATE_TASK(BlockMomentsTask);
CONVOY_INSTANTIATE_TASK(MergeMomentsTask);

} // namespace convoy::cuda
