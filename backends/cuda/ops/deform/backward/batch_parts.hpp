#pragma once

#include "cuda/ops/deform/backward/kernels.hpp"
#include "cuda/ops/deform/slab_plans.hpp"

namespace convoy::cuda {

/// The part of a plan that cuts the samples into parts whose gradients fit in the scratch, and gathers the image's
/// gradient from each.
class BatchParts {
public:
    struct Request {
        std::int64_t budget;       ///< In bytes. One slab of one image is taken even if it needs more.
        std::int64_t slab_bytes;   ///< What the caller stores for one slab of one sample.
        std::int64_t sample_bytes; ///< And for each tap and position, if an offset group spans several parts.
        std::int64_t least_space;  ///< For the caller's other uses of `space`.
        std::optional<std::size_t> image_output;
    };

    /// Fills `space` for a part, and returns where its samples' gradients lie.
    using Step = std::function<SlabImage(const BatchPart&)>;

    BatchParts(Planner& plan, const DeformLayout& layout, const Request& request);

    /// The samples of the largest part, counted once for each slab.
    std::int64_t slab_samples() const { return image_samples_ * images_ * slabs_; }
    /// What the caller stores here lasts until the next offset group begins.
    char* space(const Run& run) const { return run.at(space_); }
    void for_each(const Run& run, const SampledImage& sampled, const Step& step) const;

private:
    DeformLayout layout_;
    Slabs all_;
    DType dtype_;
    std::optional<std::size_t> image_output_;
    std::int64_t image_samples_; ///< Of one offset group.
    std::int32_t images_ = 1, slabs_ = 1, sorted_planes_ = 1;
    Scratch<> space_;
    Scratch<SampleRecord> records_;
    Scratch<std::int32_t> cell_starts_;
};

} // namespace convoy::cuda
