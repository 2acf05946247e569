#include "cuda/offers.hpp"

#include "cuda/ops/changes/threshold_kernel.hpp"
#include "cuda/runtime/cuda_device.hpp"
#include "reference/changes/threshold_builder.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

class ThresholdPlan final : public CudaPlan {
public:
    ThresholdPlan(Device& device, const Problem& problem) : CudaPlan(device, problem), builder_(problem) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        for (std::size_t next = 0; next < builder_.layer_count();) {
            ThresholdParams params{.formula = ThresholdBuilder::bind(inputs, arguments), .most_images = 1};
            while (next < builder_.layer_count() && params.layer_count < ThresholdParams::capacity) {
                const ThresholdLayer& layer = params.layers[params.layer_count++] = builder_.layer(inputs, next++);
                params.most_images = std::max(params.most_images, layer.size.images);
            }
            launch_update_thresholds(launch, params);
        }
    }

    ThresholdBuilder builder_;
};

} // namespace

Offer offer_update_thresholds(Device& device, const Problem& problem) {
    return std::make_shared<ThresholdPlan>(device, problem);
}

} // namespace convoy::cuda
