#include "cuda/general_kernels.cuh"

#include "common/pointwise_formulas.hpp"
#include "common/reduce_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(PointwiseFormula);
CONVOY_INSTANTIATE_TASK(PointwiseTask);
CONVOY_INSTANTIATE_TASK(ReduceTask);

} // namespace convoy::cuda
