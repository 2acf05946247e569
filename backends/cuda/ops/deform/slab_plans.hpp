#pragma once

#include "cuda/ops/deform/deform_plans.hpp"
#include "cuda/ops/deform/slabs.hpp"
#include "cuda/weights/packed_weights.hpp"

/// What a deformable convolution's plans share.
namespace convoy::cuda {

Slabs slabs_of(const Planner& plan, const DeformLayout& layout);

/// Declines unless the kernels can count the convolution's pixels, vectors and blocks.
void need_slabs(const Planner& plan, const DeformLayout& layout);

/// Declines unless sums of that many terms can be computed that way, within the mode's bound.
void need_arithmetic(const Planner& plan, MmaKind kind, std::int64_t terms);
/// The fastest way for them.
MmaKind best_arithmetic(const Planner& plan, std::int64_t terms);

/// Where the values of a weight group's depth lie in the weight, padded to a multiple of `unit`.
std::vector<std::int64_t> depth_sources(const Planner& plan, const DeformLayout& layout, const Slabs& slabs, int unit);
/// The same for its filters.
std::vector<std::int64_t> filter_sources(const Planner& plan, const DeformLayout& layout, int unit);

/// Packs the weight as the right tiles of a product: [weight group][tile of rows][step of columns].
struct WeightTiles {
    WeightMap map;
    std::int64_t bytes;
};

WeightTiles weight_tiles(const Planner& plan, const DeformLayout& layout, MmaKind kind, int tile_rows,
                         const std::vector<std::int64_t>& rows, const std::vector<std::int64_t>& columns);

/// The part of a plan that gives a kernel the image in slabs, and its offsets. The image is read in place if it can be.
class SlabSource {
public:
    SlabSource(Planner& plan, const DeformLayout& layout);

    const Slabs& slabs() const { return slabs_; }
    std::int64_t scratch_bytes() const;
    SampledSlabs get(const Run& run) const;

private:
    DeformLayout layout_;
    Slabs slabs_;
    bool suits_;
    Scratch<> copy_;
};

/// How a kernel that runs `sample_and_multiply` uses the shared memory. No blocks are resident if it does not fit.
struct LoopFit {
    int sample_stages = 0, shared_bytes = 0, resident_blocks = 0;
};

struct LoopNeeds {
    int other_bytes; ///< All but the samples and their places.
    int least_bytes = 0, sample_tiles = 1, least_stages = 1;
};

LoopFit fit_loop(const Planner& plan, const void* kernel, const Slabs& slabs, const LoopNeeds& needs);

} // namespace convoy::cuda
