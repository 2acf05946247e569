#pragma once

#include "cuda/ops/conv/tiles/tile_target.hpp"
#include "cuda/sparse/pixel_work.hpp"

namespace convoy::cuda {

/// The part of a plan that works out which tiles of the output a run computes.
class TileListing {
public:
    TileListing(CudaPlan& plan, const Problem& problem);

    std::int32_t tile_count() const { return params_.target.count; }
    /// In a sparse run, starts the kernel that lists the dirty tiles.
    TileTarget begin(const Launch& launch, const Arguments& arguments) const;

private:
    MaskWork masks_;
    TileListParams params_{};
    std::int64_t tiles_ = 0, lengths_ = 0; ///< Offsets in the scratch.
};

} // namespace convoy::cuda
