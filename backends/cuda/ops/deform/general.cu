#include "cuda/general/general_kernels.cuh"

#include "cuda/gemm/gemm_params.hpp"
#include "reference/gradients/gradient_tasks.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(DeformConvFormula);
CONVOY_INSTANTIATE_FORMULA(AggregateFormula);
CONVOY_INSTANTIATE_TASK(ChunkTask<ConvImageGradientFormula>);
CONVOY_INSTANTIATE_TASK(BlockSumTask<ConvPatches>);
CONVOY_INSTANTIATE_TASK(BlockSumTask<DeformPatches>);
CONVOY_INSTANTIATE_TASK(BlockTotalTask);
CONVOY_INSTANTIATE_TASK(ClearTask);
CONVOY_INSTANTIATE_TASK(MagnitudeTask);
CONVOY_INSTANTIATE_TASK(SampleGradientTask);
CONVOY_INSTANTIATE_TASK(ScatterResultTask);
template void launch_tasks<float>(const Launch&, const ChunkTask<SumsFormula>&, std::int64_t);

} // namespace convoy::cuda
