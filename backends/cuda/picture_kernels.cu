#include "cuda/general_kernels.cuh"

#include "common/decode_boxes_tasks.hpp"
#include "common/mask_logits_task.hpp"
#include "common/preprocess_task.hpp"
#include "cuda/packed_copy_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_TASK(PreprocessTask);
CONVOY_INSTANTIATE_TASK(PackedCopyTask);
CONVOY_INSTANTIATE_TASK(DecodeBoxesTask);
CONVOY_INSTANTIATE_TASK(MaskLogitsTask);

} // namespace convoy::cuda
