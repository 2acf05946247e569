#include "common/norm_tasks.hpp"
#include "cuda/general_kernels.cuh"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(NormFormula);
CONVOY_INSTANTIATE_TASK(PixelMomentsTask);
CONVOY_INSTANTIATE_TASK(BlockMomentsTask);
CONVOY_INSTANTIATE_TASK(MergeMomentsTask);

} // namespace convoy::cuda
