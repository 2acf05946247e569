#pragma once

#include "cuda/cuda_device.hpp"
#include "cuda/mask_kernels.hpp"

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

/// The part of a plan that works out which pixels of the output a run computes.
class PixelWork {
public:
    PixelWork(CudaPlan& plan, const Problem& problem);

    /// In a sparse run, starts the kernels that list the dirty pixels.
    PixelTarget begin(const Launch& launch, const Arguments& arguments) const;

private:
    ImageSize size_;
    std::vector<ReachTables> reaches_;
    std::int64_t dirty_ = 0, block_counts_ = 0, list_ = 0, list_length_ = 0; ///< Offsets in the scratch.
};

} // namespace convoy::cuda
