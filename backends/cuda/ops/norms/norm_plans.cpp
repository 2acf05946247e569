#include "cuda/general/general_plans.hpp"
#include "cuda/ops/norms/layer_norm.hpp"
#include "cuda/plans.hpp"
#include "reference/norms/norm_builders.hpp"

#include <bit>

namespace convoy::cuda {

Enqueue plan_norm(Planner& plan, bool by_warps) {
    if (by_warps) {
        plan.need_fast_mode();
    }
    const NormBuilder builder(plan.device, plan.problem);
    plan.reserve(builder.scratch_bytes());
    return [=, driver = FormulaDriver(plan), in_double = plan.in_double](const Run& run) {
        builder.run(run.inputs, run.arguments, [&]<class Task>(const Task& task, std::int64_t count) {
            if constexpr (!std::is_same_v<Task, PixelMomentsTask>) {
                if (by_warps) {
                    return launch_warp_tasks(run, task, count);
                }
            }
            run_tasks(run, task, count, in_double);
        });
        driver(run, builder.bind(run.inputs, run.arguments));
    };
}

Enqueue plan_warp_layer_norm(Planner& plan) {
    const Problem& problem = plan.problem;
    plan.need_fast_mode();
    need(has_numbered_pixels(problem.inputs[0]) && has_numbered_pixels(problem.outputs[0]), "channels-last images");
    need_countable_pixels(problem.outputs[0]);
    const unsigned lanes =
        std::min(std::bit_ceil(blocks_for(problem.outputs[0].shape[1], chunk_channels * held_chunks)), 32U);
    const PartitionRequest request{layer_norm_threads, 1, 0, static_cast<int>(layer_norm_threads / lanes), true};
    return [=, options = problem.as<LayerNorm>().options(), work = MaskWork(plan)](const Run& run) {
        MaskedTarget target = work.begin(run);
        target.view = numbered_view(run.output());
        launch_layer_norm(run, {.partition = partition_pixels(run.hardware, target, request),
                                .input = numbered_view(run.inputs[0]),
                                .gain = list_view_of(run.inputs[1]),
                                .bias = list_view_of(run.inputs[2]),
                                .lane_shift = std::countr_zero(lanes),
                                .epsilon = options.epsilon,
                                .subtracts_mean = options.subtracts_mean,
                                .activation = options.activation});
    };
}

} // namespace convoy::cuda
