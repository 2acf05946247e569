#pragma once

#include "cuda/gemm/depth.hpp"
#include "cuda/runtime/packed_weights.hpp"

namespace convoy::cuda {

/// The part of a plan that holds a GEMM's weights and biases, as `GemmParams` describes them.
class TiledWeights {
public:
    TiledWeights() = default;
    /// `layout` gives the width of a tile and the flags. The rest of it follows from the other arguments.
    TiledWeights(CudaPlan& plan, const Problem& problem, const GemmShape& shape, const Depth& depth,
                 WeightPacking layout);

    std::pair<const char*, const float*> get(const Launch& launch, const Inputs& inputs,
                                             const Arguments& arguments) const;

private:
    PackedWeights packed_;
    std::int64_t biases_offset_ = 0;
};

} // namespace convoy::cuda
