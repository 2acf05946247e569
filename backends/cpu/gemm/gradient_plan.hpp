#pragma once

#include "cpu/runtime/float_image.hpp"
#include "cpu/simd/deform_work.hpp"
#include "reference/gradients/gradient_builders.hpp"

namespace convoy::cpu {

/// Calls `action(first, count)` for each stretch of one row among the pixels from `first` to `end`.
template <class Action>
void for_each_stretch(const portable::ImageSize& size, std::int64_t first, std::int64_t end, const Action& action) {
    while (first < end) {
        const portable::Pixel pixel = portable::pixel_at(first, size.height, size.width);
        const auto count = static_cast<std::int32_t>(std::min<std::int64_t>(size.width - pixel.column, end - first));
        action(pixel, count);
        first += count;
    }
}

/// The base of the SIMD backward plans. A derived plan reads and writes float images, which this converts from and to
/// the op's tensors. Indices are those of the problem's inputs.
class GradientPlan : public Plan {
public:
    /// One worker's part in a step of a run.
    struct Job {
        const Arguments& arguments;
        Worker worker;
        FloatImage gradient; ///< The output's, taken through the activation.
        std::byte* scratch;  ///< The worker's own.
    };

    /// One run. Its steps are those of a `WorkerGroup`, with a `Job` in place of the worker.
    class Steps {
    public:
        Steps(const GradientPlan& plan, const Arguments& arguments, const WorkerGroup& workers)
            : plan_(plan), arguments_(arguments), workers_(workers), gradient_(plan.gated_gradient(arguments)) {}

        const Arguments& arguments() const { return arguments_; }
        int workers() const { return workers_.count(); }

        template <class Action> void run(const Action& action) const {
            workers_.run([&](const Worker& worker) { action(job_of(worker)); });
        }
        template <class Action> void share_out(std::int64_t total, const Action& action) const {
            workers_.share_out(total, [&](std::int64_t index, const Worker& worker) { action(index, job_of(worker)); });
        }

    private:
        Job job_of(const Worker& worker) const {
            return {arguments_, worker, gradient_, plan_.thread_scratch(arguments_, worker.index)};
        }

        const GradientPlan& plan_;
        const Arguments& arguments_;
        WorkerGroup workers_;
        FloatImage gradient_;
    };

    /// Why no such plan can take the problem, or null.
    static const char* refusal(const Problem& problem);

    void execute(Stream& stream, const Arguments& arguments) const final;

protected:
    GradientPlan(Device& device, const Problem& problem);

    const simd::Kernels& kernels() const { return kernels_; }
    const portable::BackwardLayout& backward() const { return backward_; }
    const ThreadBudget& thread_budget() const { return thread_budget_; }

    // For the constructor, which ends with `reserve_thread_scratch`.
    void read_as_floats(const Problem& problem, std::size_t input);
    /// Does nothing unless that input's gradient is wanted.
    void write_as_floats(const Problem& problem, std::size_t input);
    void reserve_thread_scratch(std::int64_t bytes);

    // Each has no data unless it was asked for above.
    FloatImage floats_of(std::optional<std::size_t> input, const Arguments& arguments) const;
    FloatImage gradient_of(std::optional<std::size_t> input, const Arguments& arguments) const;
    std::byte* thread_scratch(const Arguments& arguments, int thread) const;

    /// A worker's share of what must be done before `compute`.
    virtual void prepare(const Arguments& arguments, const Worker& worker) const = 0;
    virtual void compute(const Steps& steps) const = 0;

private:
    /// A float image that is a tensor itself, or a copy in the scratch.
    struct FloatStorage {
        FloatImage strides;
        std::optional<std::int64_t> scratch_offset;

        FloatImage image(const Tensor& tensor, const Arguments& arguments) const;
    };

    FloatStorage place_in_scratch(const Shape& shape);
    FloatImage gated_gradient(const Arguments& arguments) const;
    void gate_gradient(const Arguments& arguments, const Worker& worker) const;
    void store_gradients(const Arguments& arguments, const Worker& worker) const;

    const simd::Kernels& kernels_;
    portable::BackwardLayout backward_;
    std::vector<std::optional<StagedInput>> inputs_;
    std::vector<std::optional<FloatStorage>> outputs_;
    std::optional<std::size_t> forward_output_;
    std::optional<FloatStorage> gated_; ///< Set when the gradient passes an activation and has no copy of its own.
    double operations_;
    ThreadBudget thread_budget_{device()};
    std::int64_t threads_offset_ = 0, thread_bytes_ = 0;
};

} // namespace convoy::cpu
