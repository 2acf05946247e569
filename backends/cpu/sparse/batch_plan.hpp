#pragma once

#include "cpu/runtime/float_image.hpp"
#include "cpu/sparse/dirty_pixels.hpp"
#include "cpu/sparse/slicing.hpp"

namespace convoy::cpu {

/// Adjacent output pixels in one row.
struct Run {
    portable::Pixel first;
    std::int32_t count;
    simd::Strip target;
    /// What the results will be compared with, and so is worth loading meanwhile; or else the target again.
    simd::Strip published;
    /// The pixels above its ends are computed too, so that most of what its windows read is cached.
    bool continues_down;
};

/// The pixels that one thread computes in one go.
struct Batch {
    const Arguments& arguments;
    std::span<const Run> runs;
    std::span<const Run> next_runs; ///< Those that this thread will probably compute next. Their targets are not ready.
    const FloatImage* inputs;       ///< In the order of the calls of `read_as_floats`.
    std::byte* scratch;             ///< The thread's own.
    bool foreseen;                  ///< Its runs were the `next_runs` of the thread's last batch.
    Worker slice;                   ///< Its share of the blocks of channels: all, unless the plan has a `Slicing`.
};

/// The base of the SIMD plans that make one image, dense or sparse. It finds the pixels to compute, shares them among
/// the threads, converts layouts and types on the way in and out, and compares and publishes. A derived plan only
/// computes batches, from float32 to float32.
class BatchPlan : public Plan {
public:
    /// A limit on the cells that one output pixel reads, for plans that keep a pointer to each.
    static constexpr std::int64_t most_taps = 1 << 14;
    static constexpr std::int32_t most_batch_pixels = 192;

    /// Why no such plan can take the problem, or null.
    static const char* refusal(const Problem& problem);

    void execute(Stream& stream, const Arguments& arguments) const final;

protected:
    BatchPlan(Device& device, const Problem& problem);

    const simd::Kernels& kernels() const { return kernels_; }
    const portable::ImageSize& size() const { return size_; }
    /// The most pixels in a batch: a multiple of `simd::tile_pixels`.
    std::int32_t batch_pixels() const { return batch_pixels_; }

    // For the constructor, which ends with `reserve_thread_scratch`.
    /// Adds an input to `Batch::inputs`, and returns the strides that it will have there.
    FloatImage read_as_floats(const Problem& problem, std::size_t index);
    void set_batch_pixels(std::int32_t pixels) { batch_pixels_ = pixels; }
    void allow_slices(const Slicing& slicing);
    void reserve_thread_scratch(std::int64_t bytes);

    /// Whether a run has work that must be done before the first batch, and a worker's share of it.
    virtual bool prepares() const { return false; }
    virtual void prepare(const Arguments& /*arguments*/, const Worker& /*worker*/) const {}
    /// Writes the slice's channels of each run's pixels to its target.
    virtual void compute(const Batch& batch) const = 0;

private:
    class Thread;

    std::int64_t lines() const { return std::int64_t{size_.images} * size_.height; }
    void find_dirty_pixels(const Arguments& arguments, const Changes& changes, const Worker& worker) const;
    void prepare_inputs(const Arguments& arguments, const Worker& worker) const;

    const simd::Kernels& kernels_;
    portable::ImageSize size_;
    DirtyPixels dirty_;
    std::vector<StagedInput> inputs_;
    std::optional<FloatImage> output_strides_; ///< Set when the output is a `FloatImage`.
    double operations_;
    std::int32_t batch_pixels_;
    ThreadBudget thread_budget_;
    Slicing slicing_;

    struct ScratchOffsets {
        std::int64_t dirty, row_counts, sliced_results, threads, per_thread;
        std::int64_t results, published, derived; ///< Within a thread's part, which starts with its queue.
    } offsets_{};
};

template <class PlanType> Offer offer_batches(Device& device, const Problem& problem) {
    if (const char* reason = BatchPlan::refusal(problem)) {
        return Offer::decline(reason);
    }
    return std::make_shared<PlanType>(device, problem);
}

/// Starts loading a run's published pixels.
inline void preload(const Run& run, std::int32_t channels) {
    for (std::int32_t pixel = 0; run.published.data != run.target.data && pixel < run.count; ++pixel) {
        for (std::int32_t channel = 0; channel < channels; channel += simd::cache_line_floats) {
            __builtin_prefetch(run.published[pixel] + channel);
        }
    }
}

} // namespace convoy::cpu
