#pragma once

#include "common/gradient_recipes.hpp"
#include "cpu/float_image.hpp"
#include "cpu/simd/deform_work.hpp"

#include <atomic>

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
    /// One thread's part in one run.
    struct Job {
        const Arguments& arguments;
        Worker worker;
        FloatImage gradient; ///< The output's, taken through the activation.
        /// Shared by the threads, to hand out work. It is zero at the start, and whoever uses it leaves it so.
        std::atomic<std::int64_t>& queue;
        std::byte* scratch; ///< The thread's own. Null for a thread that has no share.

        /// Calls `action` with each index below `count` on some thread, and waits for all. Every thread must call it.
        template <class Action> void share_out(std::int64_t count, const Action& action) const {
            for (std::int64_t index = 0; scratch != nullptr && (index = queue++) < count;) {
                action(index);
            }
            worker.wait_for_all();
            if (worker.index == 0) {
                queue = 0;
            }
            worker.wait_for_all();
        }
    };

    /// Why no such plan can take the problem, or null.
    static const char* refusal(const Problem& problem);

    void execute(Stream& stream, const Arguments& arguments) const final;

protected:
    GradientPlan(Device& device, const Problem& problem);

    const simd::Kernels& kernels() const { return kernels_; }
    const portable::BackwardLayout& backward() const { return backward_; }

    // For the constructor, which ends with `reserve_thread_scratch`.
    void read_as_floats(const Problem& problem, std::size_t input);
    /// Does nothing unless that input's gradient is wanted.
    void write_as_floats(const Problem& problem, std::size_t input);
    void reserve_thread_scratch(std::int64_t bytes);

    // Each has no data unless it was asked for above.
    FloatImage floats_of(std::optional<std::size_t> input, const Arguments& arguments) const;
    FloatImage gradient_of(std::optional<std::size_t> input, const Arguments& arguments) const;
    std::byte* thread_scratch(const Arguments& arguments, int thread) const;

    /// Work that all threads finish before `compute`.
    virtual void prepare(const Arguments& arguments, const Worker& worker) const = 0;
    /// Runs on every thread.
    virtual void compute(const Job& job) const = 0;

private:
    /// A float image that is a tensor itself, or a copy in the scratch.
    struct Place {
        FloatImage strides;
        std::optional<std::int64_t> scratch_offset;

        FloatImage image(const Tensor& tensor, const Arguments& arguments) const;
    };

    Place place_in_scratch(const Shape& shape);
    FloatImage stage_gradient(const Arguments& arguments, const Worker& worker) const;
    void store_gradients(const Arguments& arguments, const Worker& worker) const;

    const simd::Kernels& kernels_;
    portable::BackwardLayout backward_;
    std::vector<std::optional<StagedInput>> inputs_;
    std::vector<std::optional<Place>> outputs_;
    std::optional<std::size_t> forward_output_;
    std::optional<Place> gated_; ///< Set when the gradient passes an activation and has no copy of its own.
    double operations_;
    int threads_ = planned_threads();
    std::int64_t threads_offset_ = 0, thread_bytes_ = 0;
};

} // namespace convoy::cpu
