#pragma once

#include "cuda/runtime/cuda_device.hpp"
#include "reference/deform/deform_builders.hpp"

namespace convoy::cuda {

/// The part of a plan that finds the output pixels of a deformable op that sample a changed pixel of its image.
class SampledReaders {
public:
    SampledReaders(CudaPlan& plan, const Problem& problem);

    /// Starts a kernel for each mask of the image, and returns the mask of the output that they write.
    const std::uint32_t* find(const Launch& launch, const Arguments& arguments) const;

private:
    const CudaPlan* plan_;
    DeformLayout layout_;
    bool in_double_;
    std::int64_t readers_; ///< Its offset in the scratch.
};

} // namespace convoy::cuda
