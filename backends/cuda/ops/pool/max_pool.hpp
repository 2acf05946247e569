#pragma once

#include "cuda/sparse/partition.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

/// For an aligned input, and numbered views.
struct MaxPoolParams {
    PixelPartition partition;
    PoolFormula pool;
};

/// A dense pool without stride or dilation, whose pixels are whole aligned vectors in numbered views. A thread takes
/// one vector of a *strip* of pixels above each other.
struct PoolStripParams {
    static constexpr int threads = 128, strip_rows = 4;

    ImageView input, output;
    ImageSize size; ///< Of the output.
    Window window;
    PixelNumbering strips;
    Divisor vectors; ///< Of a pixel.
    std::int32_t count;
};

// For fast mode only: they rank +0 above -0, where exact mode takes them as equal.
KernelFunction<MaxPoolParams> max_pool_kernel(DType dtype);
void launch_max_pool_strips(const Launch& launch, const PoolStripParams& params);

} // namespace convoy::cuda
