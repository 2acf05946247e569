#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/weights/packed_weights.hpp"

namespace convoy::cuda {

/// What differs between the GEMM kernels' weights.
struct WeightTiling {
    bool rounds_to_tf32;
    bool swaps_pairs; ///< Exchanges each two adjacent float32 of the depth, as `SimtMma` reads them.
    /// Permutes each 32 filters so that a lane's sums, of `SumFragments`, are those of 8 adjacent filters. In a last
    /// group of 16 they are those of 4.
    bool deals_filters;
    std::int32_t tile_filters; ///< A multiple of 8.
};

/// Appends the values of a vector of the depth to `columns`, with adjacent targets from `target` on.
void append_vector(MapAxis& columns, const WeightOrder& order, const WeightVector& vector, DType dtype,
                   std::int64_t target);

/// A GEMM's weights and biases, as `GemmParams` describes them.
PackedWeights tiled_weights(Planner& plan, const GemmShape& shape, const Depth& depth, const WeightTiling& tiling);

} // namespace convoy::cuda
