#pragma once

#include "cuda/general/general_kernels.hpp"
#include "cuda/sparse/pixel_work.hpp"

#include <convoy/ops/softmax.hpp>

namespace convoy::cuda {

inline bool is_planar(const TensorDesc& tensor) {
    return tensor.rank() == 4 && tensor.shape[1] > 1 && tensor.strides[1] > 1;
}

/// The part of a plan that runs any pixel formula, dense or sparse.
class FormulaDriver {
public:
    explicit FormulaDriver(Planner& plan)
        : work_(plan), in_double_(plan.in_double),
          planar_(is_planar(plan.problem.inputs[0]) || is_planar(plan.problem.outputs[0])) {
        TensorDesc at_once = plan.problem.outputs[0];
        at_once.shape[0] = plan.is_sparse ? at_once.shape[0] : 1;
        need_countable_pixels(at_once);
    }

    template <class Formula> void operator()(const Run& run, const Formula& formula) const {
        (in_double_ ? launch_pixels<double, Formula> : launch_pixels<float, Formula>)(run, formula, work_.begin(run),
                                                                                      planar_);
    }

private:
    MaskWork work_;
    bool in_double_, planar_;
};

template <class Builder> Enqueue plan_pixels(Planner& plan) {
    need(plan.problem.op.runs_sparse(plan.problem.inputs), "an image as its output");
    return [builder = Builder(plan.device, plan.problem), driver = FormulaDriver(plan)](const Run& run) {
        driver(run, builder.bind(run.inputs));
    };
}

template <class Task> void run_tasks(const Launch& launch, const Task& task, std::int64_t count, bool in_double) {
    in_double ? launch_tasks<double>(launch, task, count) : launch_tasks<float>(launch, task, count);
}

/// Gives a thread, or else a warp, to each of a builder's tasks.
template <class Builder, bool ByWarps = false> Enqueue plan_tasks(Planner& plan) {
    need(!plan.is_sparse, "a dense call");
    need(!ByWarps || !plan.in_double, "a type up to float32");
    const Builder builder(plan.device, plan.problem);
    plan.reserve(scratch_bytes_of(builder));
    return [builder, in_double = plan.in_double](const Run& run) {
        start_tasks(builder, run.inputs, run.arguments, [&](const auto& task, std::int64_t count) {
            if constexpr (ByWarps) {
                launch_warp_tasks(run, task, count);
            } else {
                run_tasks(run, task, count, in_double);
            }
        });
    };
}

/// For tasks that each sum a line, where one thread would wait for every load in turn.
template <class Builder> Enqueue plan_lines_by_warps(Planner& plan) {
    const TensorDesc& input = plan.problem.inputs[0];
    const auto* softmax = dynamic_cast<const Softmax*>(&plan.problem.op);
    const std::int64_t length = softmax != nullptr ? input.shape[softmax->options().axis]
                                                   : input.elements() / plan.problem.outputs[0].elements();
    need(!plan.is_exact && length >= 32, "fast mode, and lines of 32 values or more");
    return plan_tasks<Builder, true>(plan);
}

} // namespace convoy::cuda
