#pragma once

#include "cuda/runtime/cuda_device.hpp"
#include "cuda/sparse/mask_kernels.hpp"
#include "cuda/sparse/sampled_readers.hpp"
#include "cuda/sparse/shares.hpp"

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

    /// Leaves the last few masks in the result, and grows those before them into its `dirty`.
    DirtyListParams gather(const Launch& launch, const Arguments& arguments) const;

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

} // namespace convoy::cuda
