#pragma once

#include "cuda/runtime/cuda_device.hpp"
#include "cuda/sparse/partition.hpp"
#include "cuda/sparse/sampled_readers.hpp"
#include "cuda/sparse/work_list.hpp"

namespace convoy::cuda {

/// Why an image is too large for kernels that number its pixels, or nothing.
std::optional<std::string> too_many_pixels(const TensorDesc& image);

PixelTarget dense_target(const ImageView& view, const ImageSize& size);

/// A `Reach` with its tables on the device.
class ReachTables {
public:
    ReachTables() = default;
    ReachTables(Device& device, const Reach& reach, const Shape& input);
    const DeviceReach& get() const { return reach_; }

private:
    Tensor spans_;
    DeviceReach reach_;
};

/// The part of a plan that hands a run's masks to a kernel that finds its own pixels.
class MaskWork {
public:
    MaskWork(CudaPlan& plan, const Problem& problem);

    /// Starts kernels only when there are more masks than one kernel takes.
    MaskedTarget begin(const Launch& launch, const Arguments& arguments) const;

private:
    friend class PixelWork;

    /// Returns the last few masks. Those before them are grown into one, which comes first.
    MaskChanges gather(const Launch& launch, const Arguments& arguments) const;

    ImageSize size_;
    std::vector<ReachTables> reaches_;
    std::optional<SampledReaders> sampled_; ///< Stands in for the reach of input 0.
    std::int64_t dirty_ = 0;                ///< Its offset in the scratch.
};

/// The part of a plan that lists the pixels of the output that a run computes.
class PixelWork {
public:
    PixelWork(CudaPlan& plan, const Problem& problem);

    /// In a sparse run, starts the kernels that list the dirty pixels.
    PixelTarget begin(const Launch& launch, const Arguments& arguments) const;

private:
    MaskWork masks_;
    std::int64_t block_counts_ = 0, list_ = 0, list_length_ = 0; ///< Offsets in the scratch.
};

/// The part of a plan that lists the tiles of the output that a run computes.
template <int Side> class TileListing {
public:
    /// An output of up to `most_unlisted` tiles gets no list, and its kernel grows the masks.
    TileListing(CudaPlan& plan, const Problem& problem, std::int32_t most_unlisted = 0);

    std::int32_t tile_count() const { return params_.list.count; }
    /// In a sparse run, starts the kernel that lists the dirty tiles.
    TileListParams<Side> begin(const Launch& launch, const Arguments& arguments) const;

private:
    MaskWork masks_;
    TileListParams<Side> params_{};
    std::int64_t tiles_ = 0, lengths_ = 0; ///< Offsets in the scratch.
};

} // namespace convoy::cuda
