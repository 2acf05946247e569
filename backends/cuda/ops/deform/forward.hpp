#pragma once

#include "cuda/ops/deform/slabs.hpp"

#include <vector>

namespace convoy::cuda {

struct ForwardParams {
    GemmParams gemm; ///< Without its table of vectors.
    SampledSlabs source;
    BandOrder bands;
    std::int32_t sample_stages;
};

/// A tile's sums leave through shared memory, up to this many filters at a time.
inline constexpr int output_filters = 64;

struct ForwardKernel {
    const void* function;
    int filters;
    int sample_tiles;     ///< In a stage.
    bool is_asynchronous; ///< It reads one stage of samples while it stores the next.
};

/// The compiled widths of tile, narrowest first. Float16 samples are blended in float16 if the sum `is_long`.
std::vector<ForwardKernel> warp_forward_kernels(DType dtype, bool is_long);
std::vector<ForwardKernel> warpgroup_forward_kernels(DType dtype, MmaKind kind);
std::vector<ForwardKernel> float32_forward_kernels(MmaKind kind);

} // namespace convoy::cuda
