#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/ops/conv/tma/tma_params.hpp"
#include "cuda/runtime/planner.hpp"

namespace convoy::cuda {

struct TmaLaunch {
    TmaKernel kernel{};
    TmaTiling tiling{};
    int blocks = 0, shared_bytes = 0;
    std::int32_t gathers_below = 0;
};

/// It follows from the problem and the card alone, and from no timing, so that results repeat.
TmaLaunch choose_tma_launch(const Planner& plan, const GemmShape& shape, const Activation& activation,
                            bool always_gathers);

/// Whether the TMA unit can walk such windows, and the kernel can gather them.
bool fits_window_map(const Window& window);

/// Describes a source, at an aligned address, for `request_pixels`.
CUtensorMap window_map(const TmaSource& source, std::int32_t images, const Window& window, const TmaTiling& tiling);

} // namespace convoy::cuda
