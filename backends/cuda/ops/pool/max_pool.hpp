#pragma once

#include "cuda/sparse/partition.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

/// For an aligned input, and numbered views.
struct MaxPoolParams {
    PixelPartition partition;
    PoolFormula pool;
};

/// Of two zeros it takes the positive one, which exact mode does not.
KernelFunction<MaxPoolParams> max_pool_kernel(DType dtype);

} // namespace convoy::cuda
