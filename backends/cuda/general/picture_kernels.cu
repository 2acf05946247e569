#include "cuda/general/general_kernels.cuh"

#include "cuda/general/packed_copy_task.hpp"
#include "reference/detection/decode_boxes_tasks.hpp"
#include "reference/detection/mask_logits_task.hpp"
#include "reference/pictures/preprocess_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_TASK(PreprocessTask);
CONVOY_INSTANTIATE_TASK(PackedCopyTask);
CONVOY_INSTANTIATE_TASK(DecodeBoxesTask);
CONVOY_INSTANTIATE_TASK(MaskLogitsTask);

} // namespace convoy::cuda
