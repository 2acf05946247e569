#include "common/involution_recipes.hpp"
#include "cpu/float_image.hpp"
#include "cpu/general_plans.hpp"
#include "cpu/involution_tiles.hpp"
#include "cpu/simd_plans.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

/// Gives each thread of a team its part of the scratch.
class TiledPlan : public Plan {
public:
    bool fits() const { return thread_floats_ <= most_tile_floats; }

protected:
    TiledPlan(Device& device, const Problem& problem)
        : Plan(device, problem), operations_(static_cast<double>(problem.op.flops(problem.inputs))) {
        keep_constants(problem);
    }

    void reserve_for_threads(std::int64_t floats) {
        thread_floats_ = floats;
        offset_ = reserve_scratch(threads_ * floats * size_of(DType::float32));
    }

    template <class Pass, class Views>
    void run(const Pass& pass, const Views& views, const Arguments& arguments) const {
        run_on_team(threads_, operations_, [&](const Worker& worker) {
            if (worker.index < worker.count) {
                pass.run(views, scratch_at<float>(arguments, offset_) + worker.index * thread_floats_, worker);
            }
        });
    }

private:
    int threads_ = planned_threads();
    double operations_;
    std::int64_t thread_floats_ = 0, offset_ = 0;
};

InvolutionGather gather_of(const Problem& problem, std::size_t kernel, bool backward) {
    const InvolutionShape shape = involution_shape(problem);
    return {shape, problem.inputs[0].dtype, backward, kernel_layout(problem.inputs[kernel], shape)};
}

class ForwardPlan final : public TiledPlan {
public:
    ForwardPlan(Device& device, const Problem& problem)
        : TiledPlan(device, problem), recipe_(device, problem),
          gather_(gather_of(problem, Involution2d::kernel_index, false)) {
        reserve_for_threads(gather_.scratch_floats());
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const InvolutionFormula views = recipe_.bind({*this, arguments});
        run(gather_, InvolutionGather::Views{views.input, view_of(arguments.outputs[0]), views.bias, views.kernel},
            arguments);
    }

private:
    InvolutionRecipe recipe_;
    InvolutionGather gather_;
};

class FusedPlan final : public TiledPlan {
public:
    FusedPlan(Device& device, const Problem& problem)
        : TiledPlan(device, problem), recipe_(device, problem),
          gather_(involution_shape(problem), problem.inputs[0].dtype, false, {},
                  size_of_image(problem.inputs[FusedInvolution2d::hidden_index].shape).channels) {
        reserve_for_threads(gather_.scratch_floats());
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const FusedInvolutionFormula views = recipe_.bind({*this, arguments});
        run(gather_, InvolutionGather::Views{views.input, view_of(arguments.outputs[0]), {}, {}, views.kernel},
            arguments);
    }

private:
    FusedInvolutionRecipe recipe_;
    InvolutionGather gather_;
};

class BackwardPlan final : public TiledPlan {
public:
    BackwardPlan(Device& device, const Problem& problem)
        : TiledPlan(device, problem), recipe_(device, problem),
          gather_(gather_of(problem, InvolutionBackwardRecipe::kernel_input, true)),
          kernel_gradient_(involution_shape(problem)) {
        reserve_scratch(recipe_.scratch_bytes());
        reserve_for_threads(std::max(gather_.scratch_floats(), kernel_gradient_.scratch_floats()));
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Inputs inputs(*this, arguments);
        if (const auto output = recipe_.image_output()) {
            const auto views = recipe_.image_task(inputs, arguments.outputs[*output]);
            run(gather_, InvolutionGather::Views{views.gradient, views.result, {}, views.kernel}, arguments);
        }
        if (const auto output = recipe_.kernel_output()) {
            run(kernel_gradient_, recipe_.kernel_task(inputs, arguments.outputs[*output]), arguments);
        }
        recipe_.run_bias(inputs, arguments,
                         [](const auto& task, std::int64_t count) { run_tasks(task, count, false); });
    }

private:
    InvolutionBackwardRecipe recipe_;
    InvolutionGather gather_;
    InvolutionKernelGradient kernel_gradient_;
};

template <class PlanType> Offer offer_if_it_fits(Device& device, const Problem& problem) {
    auto plan = std::make_shared<PlanType>(device, problem);
    return plan->fits() ? Offer(std::move(plan)) : Offer::decline("a tile reads too much");
}

} // namespace

Offer offer_simd_involution(Device& device, const Problem& problem) {
    if (const char* reason = simd_refusal(problem)) {
        return Offer::decline(reason);
    }
    if (std::ranges::count(problem.inputs, DType::float64, &TensorDesc::dtype) > 0) {
        return Offer::decline("float64");
    }
    if (problem.options.sparse) {
        return Offer::decline("dense only");
    }
    if (problem.op.name() == Involution2dBackward::op_name) {
        return offer_if_it_fits<BackwardPlan>(device, problem);
    }
    return problem.op.name() == FusedInvolution2d::op_name ? offer_if_it_fits<FusedPlan>(device, problem)
                                                           : offer_if_it_fits<ForwardPlan>(device, problem);
}

} // namespace convoy::cpu
