#include "cuda/offers.hpp"

#include "cuda/general/general_plans.hpp"
#include "cuda/ops/changes/detect_changes.hpp"
#include "cuda/ops/changes/mark_changes.hpp"
#include "cuda/ops/changes/sample_changes.hpp"
#include "reference/changes/mark_changes_builder.hpp"
#include "reference/images/builders.hpp"
#include "reference/views/packed_rows.hpp"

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
        const MaskedTarget target(view_of(arguments.outputs[0]), size_,
                                  {changes.output.data<std::uint32_t>(), changes.threshold.data<float>(),
                                   changes.recomputed.data<std::int64_t>()});
        const std::uint32_t* marks = arguments.inputs.size() > 1 ? inputs[1].data<std::uint32_t>() : nullptr;
        auto* differing = scratch_at<std::uint32_t>(arguments, differing_);
        if (target.view.dtype == DType::uint8) {
            launch_detect_sample_changes(launch, view_of(inputs[0]), marks, target, differing, growth_.get());
        } else {
            launch_detect_changes(launch, view_of(inputs[0]), marks, target, differing, growth_.get(), in_double_);
        }
    }

    ReachTables growth_;
    ImageSize size_;
    bool in_double_;
    std::int64_t differing_;
};

class MarkChangesPlan final : public CudaPlan {
public:
    MarkChangesPlan(Device& device, const Problem& problem) : CudaPlan(device, problem), builder_(device, problem) {
        reserve_scratch(builder_.scratch_bytes());
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        builder_.run(inputs, arguments, [&](const MarkChangesTask& task, std::int64_t count) {
            const bool reads_samples = task.pass == MarkChangesTask::Pass::blocks && task.frame.dtype == DType::uint8;
            (reads_samples ? launch_sample_blocks : launch_mark_changes)(launch, task, count);
        });
    }

    MarkChangesBuilder builder_;
};

} // namespace

Offer offer_mark_changes(Device& device, const Problem& problem) {
    if (const auto reason = too_many_pixels(problem.inputs[0])) {
        return Offer::decline(*reason);
    }
    if (const char* reason = samples_refusal(problem.inputs[0], problem.inputs[1])) {
        return Offer::decline(reason);
    }
    return std::make_shared<MarkChangesPlan>(device, problem);
}

Offer offer_detect_changes(Device& device, const Problem& problem) {
    if (!problem.options.sparse) {
        return PixelPlan<ElementwiseBuilder>::offer(device, problem);
    }
    if (const auto reason = too_many_pixels(problem.outputs[0])) {
        return Offer::decline(*reason);
    }
    if (const char* reason = samples_refusal(problem.inputs[0], problem.outputs[0])) {
        return Offer::decline(reason);
    }
    return std::make_shared<DetectChangesPlan>(device, problem);
}

} // namespace convoy::cuda
