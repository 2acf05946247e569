#include "cuda/general/general_plans.hpp"
#include "cuda/ops/changes/kernels.hpp"
#include "cuda/plans.hpp"
#include "reference/changes/mark_changes_builder.hpp"
#include "reference/changes/threshold_builder.hpp"
#include "reference/images/builders.hpp"
#include "reference/views/packed_rows.hpp"

#include <convoy/ops/detect_changes.hpp>

namespace convoy::cuda {
namespace {

void need_comparable(const TensorDesc& frame, const TensorDesc& published) {
    need_countable_pixels(frame);
    need(samples_refusal(frame, published) == nullptr, "rows of adjacent samples");
}

} // namespace

Enqueue plan_mark_changes(Planner& plan) {
    need_comparable(plan.problem.inputs[0], plan.problem.inputs[1]);
    const MarkChangesBuilder builder(plan.device, plan.problem);
    plan.reserve(builder.scratch_bytes());
    return [builder](const Run& run) {
        builder.run(run.inputs, run.arguments, [&](const MarkChangesTask& task, std::int64_t count) {
            const bool reads_samples = task.pass == MarkChangesTask::Pass::blocks && task.frame.dtype == DType::uint8;
            (reads_samples ? launch_sample_blocks : launch_mark_changes)(run, task, count);
        });
    };
}

Enqueue plan_detect_changes(Planner& plan) {
    if (!plan.is_sparse) {
        return plan_pixels<ElementwiseBuilder>(plan);
    }
    const Problem& problem = plan.problem;
    const Shape& shape = problem.inputs[0].shape;
    need_comparable(problem.inputs[0], problem.outputs[0]);
    const DeviceReach growth = device_reach(plan, problem.as<DetectChanges>().growth(problem.inputs), shape);
    const auto differing = plan.reserve<std::uint32_t>(mask_desc(shape).elements());
    return [=, size = size_of_image(shape), in_double = plan.in_double](const Run& run) {
        DetectParams params{view_of(run.inputs[0]), view_of(run.output()),
                            MaskStacks(mask_changes_of(run.arguments.changes.value()), size, 1),
                            run.arguments.inputs.size() > 1 ? run.inputs[1].data<std::uint32_t>() : nullptr,
                            run.at(differing)};
        params.words.changes.sources[0] = {params.differing, growth};
        params.published.dtype == DType::uint8 ? launch_detect_sample_changes(run, params)
                                               : launch_detect_changes(run, params, in_double);
    };
}

Enqueue plan_update_thresholds(Planner& plan) {
    return [builder = ThresholdBuilder(plan.problem)](const Run& run) {
        for (std::size_t next = 0; next < builder.layer_count();) {
            ThresholdParams params{.formula = ThresholdBuilder::bind(run.inputs, run.arguments), .most_images = 1};
            while (next < builder.layer_count() && params.layer_count < ThresholdParams::capacity) {
                const ThresholdLayer& layer = params.layers[params.layer_count++] = builder.layer(run.inputs, next++);
                params.most_images = larger(params.most_images, layer.size.images);
            }
            launch_update_thresholds(run, params);
        }
    };
}

} // namespace convoy::cuda
