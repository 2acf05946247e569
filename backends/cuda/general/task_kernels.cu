// The kernels of the reference's tasks.

#include "cuda/general/general_kernels.cuh"

#include "reference/attention/attention_task.hpp"
#include "reference/detection/cell_tasks.hpp"
#include "reference/detection/decode_boxes_tasks.hpp"
#include "reference/detection/mask_logits_task.hpp"
#include "reference/elementwise/elementwise_formulas.hpp"
#include "reference/elementwise/pointwise_formulas.hpp"
#include "reference/norms/norm_tasks.hpp"
#include "reference/pictures/preprocess_task.hpp"
#include "reference/reduce/reduce_task.hpp"
#include "reference/softmax/softmax_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_TASK(AttentionTask);
CONVOY_INSTANTIATE_TASK(BlockMomentsTask);
CONVOY_INSTANTIATE_TASK(DecodeBoxesTask);
CONVOY_INSTANTIATE_TASK(DecodeCellsTask);
CONVOY_INSTANTIATE_TASK(ElementwiseTask);
CONVOY_INSTANTIATE_TASK(MaskLogitsTask);
CONVOY_INSTANTIATE_TASK(MergeMomentsTask);
CONVOY_INSTANTIATE_TASK(PackedCopyTask);
CONVOY_INSTANTIATE_TASK(PixelMomentsTask);
CONVOY_INSTANTIATE_TASK(PointwiseTask);
CONVOY_INSTANTIATE_TASK(PreprocessTask);
CONVOY_INSTANTIATE_TASK(ReduceTask);
CONVOY_INSTANTIATE_TASK(SelectCellsTask);
CONVOY_INSTANTIATE_TASK(SoftmaxTask);

} // namespace convoy::cuda
