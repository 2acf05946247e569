#pragma once

#include "cuda/general/general_plans.hpp"
#include "cuda/general/warp_tasks.hpp"

#include <convoy/ops/softmax.hpp>

namespace convoy::cuda {

/// Runs a builder whose tasks each walk a line, where one thread would wait for every load in turn.
template <class Builder> class WarpPlan final : public CudaPlan {
public:
    static Offer offer(Device& device, const Problem& problem) {
        constexpr std::int64_t shortest_line = 32;
        if (problem.options.sparse || problem.options.mode == Mode::exact || needs_double(problem)) {
            return Offer::decline("dense, fast and up to float32 only");
        }
        if (line_length(problem) < shortest_line) {
            return Offer::decline("the lines are too short for a warp");
        }
        return std::make_shared<WarpPlan>(device, problem);
    }

    /// For a builder whose tasks give the same bits with any thread group.
    static Offer offer_in_any_mode(Device& device, const Problem& problem) {
        if (problem.options.sparse || needs_double(problem)) {
            return Offer::decline("dense and up to float32 only");
        }
        return std::make_shared<WarpPlan>(device, problem);
    }

    WarpPlan(Device& device, const Problem& problem) : CudaPlan(device, problem), builder_(device, problem) {
        reserve_scratch(scratch_bytes_of(builder_));
        keep_constants(problem);
    }

private:
    static std::int64_t line_length(const Problem& problem) {
        if (const auto* softmax = dynamic_cast<const Softmax*>(&problem.op)) {
            return problem.inputs[0].shape[softmax->options().axis];
        }
        return problem.inputs[0].elements() / std::max<std::int64_t>(problem.outputs[0].elements(), 1);
    }

    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        start_tasks(builder_, inputs, arguments,
                    [&](const auto& task, std::int64_t count) { launch_warp_tasks(launch, task, count); });
    }

    Builder builder_;
};

} // namespace convoy::cuda
