#pragma once

#include "cuda/runtime/aligned_image.hpp"
#include "cuda/sparse/partition.hpp"
#include "cuda/sparse/work_list.hpp"

namespace convoy::cuda {

/// Uploads the tables.
DeviceReach device_reach(Planner& plan, const Reach& reach, const Shape& input);

/// The output's mask, thresholds and counters. The caller adds the input masks.
inline MaskChanges mask_changes_of(const Changes& changes) {
    return {changes.output.data<std::uint32_t>(), changes.threshold.data<float>(),
            changes.recomputed.data<std::int64_t>()};
}

/// Starts the kernels that find the output pixels that a change of input 0 reaches, and returns their mask.
using ReaderFinder = std::function<const std::uint32_t*(const Run&)>;
/// For a deformable op, where the offsets decide which outputs read a changed pixel.
ReaderFinder plan_sampled_readers(Planner& plan);

/// The part of a plan that hands a run's masks to a kernel that finds its own pixels.
class MaskWork {
public:
    explicit MaskWork(Planner& plan);
    /// Starts kernels only when there are more masks than one kernel takes. Those before the last few are then grown
    /// into one.
    MaskedTarget begin(const Run& run) const;

private:
    friend class PixelWork;

    ImageSize size_;
    std::vector<DeviceReach> reaches_;
    ReaderFinder sampled_; ///< If set, it stands in for the reach of input 0.
    Scratch<std::uint32_t> dirty_;
};

/// The part of a plan that lists the pixels of the output that a run computes.
class PixelWork {
public:
    explicit PixelWork(Planner& plan);
    /// In a sparse run, starts the kernels that list the dirty pixels.
    PixelTarget begin(const Run& run) const;

private:
    MaskWork masks_;
    Scratch<std::int32_t> block_counts_, list_, list_length_;
};

/// The part of a plan that lists the tiles of the output that a run computes.
template <int Side> class TileListing {
public:
    /// An output of up to `most_unlisted` tiles gets no list, and its kernel grows the masks.
    explicit TileListing(Planner& plan, std::int32_t most_unlisted = 0);

    std::int32_t tile_count() const { return params_.list.count; }
    /// In a sparse run, starts the kernel that lists the dirty tiles.
    TileListParams<Side> begin(const Run& run) const;

private:
    MaskWork masks_;
    TileListParams<Side> params_{};
    Scratch<DirtyTile<Side>> tiles_;
    Scratch<std::int32_t> lengths_;
};

} // namespace convoy::cuda
