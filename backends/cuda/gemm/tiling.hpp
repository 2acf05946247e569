#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/runtime/planner.hpp"

namespace convoy::cuda {

/// How a GEMM is cut into blocks.
struct GemmTiling {
    GemmKernel kernel{};
    std::int32_t filter_tiles = 0, split_steps = 0, splits = 0;
    int shared_bytes = 0, resident_blocks = 0;
    std::int64_t blocks = 0;
};

struct TilingRequest {
    const Planner& plan;
    MmaKind policy;
    const GemmShape& shape;
    std::int64_t pixel_tiles;
    std::int32_t steps;
};

/// It follows from the problem and the card alone, and from no timing, so that results repeat.
GemmTiling choose_tiling(const TilingRequest& request, const GemmKernels& kernels);

} // namespace convoy::cuda
