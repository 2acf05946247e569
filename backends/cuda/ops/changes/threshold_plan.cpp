#include "cuda/ops/changes/threshold_plan.hpp"

#include "cuda/ops/changes/threshold_kernel.hpp"
#include "cuda/runtime/cuda_device.hpp"
#include "reference/changes/threshold_recipe.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

class ThresholdPlan final : public CudaPlan {
public:
    ThresholdPlan(Device& device, const Problem& problem) : CudaPlan(device, problem), recipe_(problem) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        for (std::size_t next = 0; next < recipe_.layer_count();) {
            ThresholdParams params{.formula = ThresholdRecipe::bind(inputs, arguments), .most_images = 1};
            while (next < recipe_.layer_count() && params.layer_count < ThresholdParams::capacity) {
                const ThresholdLayer& layer = params.layers[params.layer_count++] = recipe_.layer(inputs, next++);
                params.most_images = std::max(params.most_images, layer.size.images);
            }
            launch_update_thresholds(launch, params);
        }
    }

    ThresholdRecipe recipe_;
};

} // namespace

Offer offer_update_thresholds(Device& device, const Problem& problem) {
    return std::make_shared<ThresholdPlan>(device, problem);
}

} // namespace convoy::cuda
