#include "cuda/general/general_kernels.cuh"

#include "reference/detection/cell_tasks.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_TASK(SelectCellsTask);
CONVOY_INSTANTIATE_TASK(DecodeCellsTask);

} // namespace convoy::cuda
