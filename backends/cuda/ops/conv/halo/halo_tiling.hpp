#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/ops/conv/halo/halo_params.hpp"

#include <optional>

namespace convoy::cuda::halo {

/// How a layer is divided between blocks, warps and stages.
struct Tiling {
    Params params; ///< Without addresses, the target and the epilogue.
    std::int32_t warp_filters;
    Grid grid;

    std::int32_t block_filters() const { return params.parts.value() * warp_filters; }
};

inline std::int32_t tile_count(const ImageSize& output) {
    return static_cast<std::int32_t>(tile_grid(output, tile_side, tile_side).pixels());
}

/// The quickest by an estimate, if any fits in the card's shared memory. `vectors` is the depth of one tap.
std::optional<Tiling> choose_tiling(const Hardware& hardware, const GemmShape& shape, std::int32_t vectors,
                                    bool is_sparse);

} // namespace convoy::cuda::halo
