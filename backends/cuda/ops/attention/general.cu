#include "cuda/general/general_kernels.cuh"

#include "reference/attention/attention_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_TASK(AttentionTask);

} // namespace convoy::cuda
