#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/ops/conv/tma/tma_params.hpp"

namespace convoy::cuda {

struct TmaLaunch {
    TmaKernel kernel{};
    TmaTiling tiling{};
    int blocks = 0, shared_bytes = 0;
    std::int32_t gathers_below = 0;
};

/// The positions in a row of the output when its taps share their loads, or else its pixels.
std::int32_t row_positions(const WindowAxis& columns, bool shares_loads);

/// It follows from the problem and the card alone, and from no timing, so that results repeat.
TmaLaunch choose_tma_launch(const Hardware& hardware, const Problem& problem, const GemmShape& shape,
                            const TmaKernels& kernels, bool always_gathers);

} // namespace convoy::cuda
