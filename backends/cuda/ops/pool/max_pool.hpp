#pragma once

#include "cuda/sparse/partition.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

/// For an aligned input, and numbered views.
struct MaxPoolParams {
    PixelPartition partition;
    PoolFormula pool;
};

/// For fast mode only: it ranks +0 above -0, where exact mode takes them as equal.
KernelFunction<MaxPoolParams> max_pool_kernel(DType dtype);

} // namespace convoy::cuda
