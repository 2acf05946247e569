#include "cuda/ops/changes/kernels.hpp"

#include "cuda/runtime/launch.cuh"

namespace convoy::cuda {
namespace {

/// A block takes an image, and a thread a partial sum. On most frames one thread is done after one sample.
__global__ void __launch_bounds__(ThresholdFormula::partial_sums)
    update_thresholds(const __grid_constant__ ThresholdParams p) {
    __shared__ SampleSum partials[ThresholdFormula::partial_sums];
    const ThresholdLayer& layer = p.layers[blockIdx.y];
    const auto image = static_cast<std::int32_t>(blockIdx.x);
    await_earlier_kernels();
    if (image >= layer.size.images) {
        return;
    }
    const bool measures = __syncthreads_or(threadIdx.x == 0 && p.formula.measures(layer, image)) != 0;
    if (measures) {
        SampleSum sum{};
        for (int number = threadIdx.x; number < ThresholdFormula::samples; number += ThresholdFormula::partial_sums) {
            sum.add(layer.sample(image, number), number);
        }
        partials[threadIdx.x] = sum;
        __syncthreads();
    }
    if (threadIdx.x == 0) {
        p.formula.finish(layer, image, measures ? partials : nullptr);
    }
}

} // namespace

void launch_update_thresholds(const Launch& launch, const ThresholdParams& params) {
    start(launch, update_thresholds, {dim3(params.most_images, params.layer_count), ThresholdFormula::partial_sums},
          params);
}

} // namespace convoy::cuda
