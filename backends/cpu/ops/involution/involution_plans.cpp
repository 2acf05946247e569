#include "cpu/offers.hpp"
#include "cpu/ops/involution/involution_tiles.hpp"
#include "cpu/runtime/general_plans.hpp"
#include "cpu/sparse/batch_plan.hpp"
#include "reference/involution/involution_builders.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

/// Gives each worker its part of the scratch.
class TiledPlan : public Plan {
public:
    bool fits() const { return thread_floats_ <= most_tile_floats; }

protected:
    TiledPlan(Device& device, const Problem& problem)
        : Plan(device, problem), operations_(static_cast<double>(problem.op.flops(problem.inputs))) {
        keep_constants(problem);
    }

    WorkerGroup workers() const { return thread_budget_.workers(operations_); }

    void reserve_for_threads(std::int64_t floats) {
        thread_floats_ = floats;
        offset_ = reserve_scratch(thread_budget_.size() * floats * size_of(DType::float32));
    }

    template <class Pass, class Views>
    void run(const Pass& pass, const Views& views, const Arguments& arguments) const {
        workers().run([&](const Worker& worker) {
            pass.run(views, scratch_at<float>(arguments, offset_) + worker.index * thread_floats_, worker);
        });
    }

private:
    ThreadBudget thread_budget_{device()};
    double operations_;
    std::int64_t thread_floats_ = 0, offset_ = 0;
};

InvolutionGather gather_of(const Problem& problem, std::size_t kernel, bool backward) {
    const InvolutionShape shape = involution_shape(problem);
    return {shape, problem.inputs[0].dtype, backward, kernel_layout(problem.inputs[kernel], shape)};
}

InvolutionGather gather_of(const Problem& problem, const InvolutionBuilder& /*builder*/) {
    return gather_of(problem, Involution2d::kernel_index, false);
}

InvolutionGather gather_of(const Problem& problem, const FusedInvolutionBuilder& /*builder*/) {
    return {involution_shape(problem),
            problem.inputs[0].dtype,
            false,
            {},
            size_of_image(problem.inputs[FusedInvolution2d::hidden_index].shape).channels};
}

InvolutionGather::Views views_of(const InvolutionFormula& formula) {
    return {formula.input, {}, formula.bias, formula.kernel};
}

InvolutionGather::Views views_of(const FusedInvolutionFormula& formula) {
    return {formula.input, {}, {}, {}, formula.kernel};
}

template <class Builder> class ForwardPlan final : public TiledPlan {
public:
    ForwardPlan(Device& device, const Problem& problem)
        : TiledPlan(device, problem), builder_(device, problem), gather_(gather_of(problem, builder_)) {
        reserve_for_threads(gather_.scratch_floats());
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        InvolutionGather::Views views = views_of(builder_.bind({*this, arguments}));
        views.results = view_of(arguments.outputs[0]);
        run(gather_, views, arguments);
    }

private:
    Builder builder_;
    InvolutionGather gather_;
};

/// Each run of dirty pixels is a tile of one row.
template <class Builder> class SparsePlan final : public BatchPlan {
public:
    SparsePlan(Device& device, const Problem& problem)
        : BatchPlan(device, problem), builder_(device, problem), gather_(gather_of(problem, builder_)),
          groups_(involution_shape(problem).groups) {
        keep_constants(problem);
        reserve_thread_scratch(gather_.scratch_floats() * size_of(DType::float32));
    }

    bool fits() const { return gather_.scratch_floats() <= most_tile_floats; }

private:
    void compute(const Batch& batch) const override {
        const InvolutionGather::Views views = views_of(builder_.bind({*this, batch.arguments}));
        auto* scratch = reinterpret_cast<float*>(batch.scratch);
        for (std::int32_t group = 0; group < groups_; ++group) {
            gather_.begin_group(views, group, scratch);
            for (const Run& run : batch.runs) {
                gather_.run_row(views, group, run.first, run.count, run.target, scratch);
            }
        }
    }

    Builder builder_;
    InvolutionGather gather_;
    std::int32_t groups_;
};

class BackwardPlan final : public TiledPlan {
public:
    BackwardPlan(Device& device, const Problem& problem)
        : TiledPlan(device, problem), builder_(device, problem),
          gather_(gather_of(problem, InvolutionBackwardBuilder::kernel_input, true)),
          kernel_gradient_(involution_shape(problem)) {
        reserve_scratch(builder_.scratch_bytes());
        reserve_for_threads(std::max(gather_.scratch_floats(), kernel_gradient_.scratch_floats()));
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Inputs inputs(*this, arguments);
        if (const auto output = builder_.image_output()) {
            const auto views = builder_.image_task(inputs, arguments.outputs[*output]);
            run(gather_, InvolutionGather::Views{views.gradient, views.result, {}, views.kernel}, arguments);
        }
        if (const auto output = builder_.kernel_output()) {
            run(kernel_gradient_, builder_.kernel_task(inputs, arguments.outputs[*output]), arguments);
        }
        builder_.run_bias(inputs, arguments,
                          [&](const auto& task, std::int64_t count) { run_tasks(workers(), task, count, false); });
    }

private:
    InvolutionBackwardBuilder builder_;
    InvolutionGather gather_;
    InvolutionKernelGradient kernel_gradient_;
};

template <class PlanType> Offer offer_if_it_fits(Device& device, const Problem& problem) {
    auto plan = std::make_shared<PlanType>(device, problem);
    return plan->fits() ? Offer(std::move(plan)) : Offer::decline("a tile reads too much");
}

template <class Builder> Offer offer_forward(Device& device, const Problem& problem) {
    return problem.options.sparse ? offer_if_it_fits<SparsePlan<Builder>>(device, problem)
                                  : offer_if_it_fits<ForwardPlan<Builder>>(device, problem);
}

} // namespace

Offer offer_simd_involution(Device& device, const Problem& problem) {
    if (const char* reason = simd_refusal(problem)) {
        return Offer::decline(reason);
    }
    if (std::ranges::count(problem.inputs, DType::float64, &TensorDesc::dtype) > 0) {
        return Offer::decline("float64");
    }
    if (problem.op.name() == Involution2dBackward::op_name) {
        return offer_if_it_fits<BackwardPlan>(device, problem);
    }
    return problem.op.name() == FusedInvolution2d::op_name ? offer_forward<FusedInvolutionBuilder>(device, problem)
                                                           : offer_forward<InvolutionBuilder>(device, problem);
}

} // namespace convoy::cpu
