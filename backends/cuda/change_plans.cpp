#include "cuda/change_plans.hpp"

#include "common/recipes.hpp"
#include "cuda/general_plans.hpp"

#include <convoy/ops/detect_changes.hpp>

namespace convoy::cuda {
namespace {

class DetectChangesPlan final : public CudaPlan {
public:
    DetectChangesPlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem),
          growth_(device, problem.as<DetectChanges>().growth(problem.inputs), problem.inputs[0].shape),
          size_(size_of_image(problem.inputs[0].shape)), in_double_(needs_double(problem)),
          differing_(reserve_scratch(mask_desc(problem.inputs[0].shape).span_bytes())) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const Changes& changes = arguments.changes.value();
        const DetectChangesParams params{.frame = view_of(inputs[0]),
                                         .published = view_of(arguments.outputs[0]),
                                         .size = size_,
                                         .row_words = Divisor(size_.mask_words()),
                                         .height = Divisor(size_.height),
                                         .thresholds = changes.threshold.data<float>(),
                                         .recomputed = changes.recomputed.data<std::int64_t>(),
                                         .output_mask = changes.output.data<std::uint32_t>(),
                                         .differing = scratch_at<std::uint32_t>(arguments, differing_),
                                         .growth = growth_.get()};
        launch_detect_changes(launch, params, in_double_);
    }

    ReachTables growth_;
    ImageSize size_;
    bool in_double_;
    std::int64_t differing_;
};

class RmsThresholdPlan final : public CudaPlan {
public:
    RmsThresholdPlan(Device& device, const Problem& problem) : CudaPlan(device, problem), recipe_(problem) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        launch_rms_threshold(launch, recipe_.bind(inputs, arguments));
    }

    RmsRecipe recipe_;
};

} // namespace

Offer offer_detect_changes(Device& device, const Problem& problem) {
    if (!problem.options.sparse) {
        return PixelPlan<ElementwiseRecipe>::offer(device, problem);
    }
    if (const auto reason = too_many_pixels(problem.outputs[0])) {
        return Offer::decline(*reason);
    }
    return std::make_shared<DetectChangesPlan>(device, problem);
}

Offer offer_rms_threshold(Device& device, const Problem& problem) {
    return std::make_shared<RmsThresholdPlan>(device, problem);
}

} // namespace convoy::cuda
