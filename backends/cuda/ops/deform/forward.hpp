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

/// The compiled widths of tile, narrowest first. Float16 samples are blended in float16 if the sum `is_long`.
std::vector<GemmKernel> warp_forward_kernels(DType dtype, bool is_long);
std::vector<GemmKernel> warpgroup_forward_kernels(DType dtype, MmaKind kind);
std::vector<GemmKernel> float32_forward_kernels(MmaKind kind);

} // namespace convoy::cuda
