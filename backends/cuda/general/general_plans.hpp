#pragma once

#include "cuda/general/general_kernels.hpp"
#include "cuda/sparse/pixel_work.hpp"

namespace convoy::cuda {

inline bool is_planar(const TensorDesc& tensor) {
    return tensor.rank() == 4 && tensor.shape[1] > 1 && tensor.strides[1] > 1;
}

/// Runs a pixel formula, dense or sparse.
template <class Builder> class PixelPlan final : public CudaPlan {
public:
    static Offer offer(Device& device, const Problem& problem) {
        if (!problem.op.runs_sparse(problem.inputs)) {
            return Offer::decline("the output is not an image");
        }
        TensorDesc at_once = problem.outputs[0];
        at_once.shape[0] = problem.options.sparse ? at_once.shape[0] : 1;
        if (const auto reason = too_many_pixels(at_once)) {
            return Offer::decline(*reason);
        }
        return std::make_shared<PixelPlan>(device, problem);
    }

    PixelPlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), builder_(device, problem), work_(*this, problem),
          in_double_(needs_double(problem)), planar_(is_planar(problem.inputs[0]) || is_planar(problem.outputs[0])) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const auto formula = builder_.bind(inputs);
        const MaskedTarget target = work_.begin(launch, arguments);
        in_double_ ? launch_pixels<double>(launch, formula, target, planar_)
                   : launch_pixels<float>(launch, formula, target, planar_);
    }

    Builder builder_;
    MaskWork work_;
    bool in_double_;
    bool planar_;
};

template <class Task> void run_tasks(const Launch& launch, const Task& task, std::int64_t count, bool in_double) {
    in_double ? launch_tasks<double>(launch, task, count) : launch_tasks<float>(launch, task, count);
}

/// Runs a task for each of a builder's indices.
template <class Builder> class TaskPlan final : public CudaPlan {
public:
    static Offer offer(Device& device, const Problem& problem) {
        if (problem.options.sparse) {
            return Offer::decline("dense only");
        }
        return std::make_shared<TaskPlan>(device, problem);
    }

    TaskPlan(Device& device, const Problem& problem)
        : CudaPlan(device, problem), builder_(device, problem), in_double_(needs_double(problem)) {
        reserve_scratch(scratch_bytes_of(builder_));
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        start_tasks(builder_, inputs, arguments,
                    [&](const auto& task, std::int64_t count) { run_tasks(launch, task, count, in_double_); });
    }

    Builder builder_;
    bool in_double_;
};

} // namespace convoy::cuda
