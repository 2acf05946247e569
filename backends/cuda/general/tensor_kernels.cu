#include "cuda/general/general_kernels.cuh"

#include "reference/elementwise/pointwise_formulas.hpp"
#include "reference/reduce/reduce_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(PointwiseFormula);
CONVOY_INSTANTIATE_TASK(PointwiseTask);
CONVOY_INSTANTIATE_TASK(ReduceTask);

} // namespace convoy::cuda
