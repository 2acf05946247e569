#include "cuda/general_kernels.cuh"

#include "common/elementwise_formulas.hpp"
#include "common/pixel_formulas.hpp"
#include "common/softmax_task.hpp"

namespace convoy::cuda {

CONVOY_INSTANTIATE_FORMULA(ConvFormula);
CONVOY_INSTANTIATE_FORMULA(PoolFormula);
CONVOY_INSTANTIATE_FORMULA(ResampleFormula);
CONVOY_INSTANTIATE_FORMULA(ShuffleFormula);
CONVOY_INSTANTIATE_FORMULA(ConcatFormula);
CONVOY_INSTANTIATE_FORMULA(ElementwiseFormula);
template void launch_pixels<float>(const Launch&, const PaddedCopy&, const PixelTarget&, bool);
CONVOY_INSTANTIATE_TASK(ElementwiseTask);
CONVOY_INSTANTIATE_TASK(SoftmaxTask);

namespace {

__global__ void rms_threshold(const __grid_constant__ RmsFormula formula) {
    __shared__ RmsFormula::Partial partials[RmsFormula::partial_sums];
    await_earlier_kernels();
    partials[threadIdx.x] = formula.partial(blockIdx.x, threadIdx.x);
    __syncthreads();
    if (threadIdx.x == 0) {
        formula.finish(blockIdx.x, partials);
    }
}

} // namespace

void launch_rms_threshold(const Launch& launch, const RmsFormula& formula) {
    start(launch, rms_threshold, {formula.size.images, RmsFormula::partial_sums}, formula);
}

} // namespace convoy::cuda
