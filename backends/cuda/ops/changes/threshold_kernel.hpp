#pragma once

#include "cuda/runtime/runtime.hpp"
#include "reference/changes/threshold_formula.hpp"

namespace convoy::cuda {

struct ThresholdParams {
    static constexpr int capacity = 48; ///< What fits in a kernel's 4 KiB of parameters.

    ThresholdFormula formula;
    ThresholdLayer layers[capacity];
    std::int32_t layer_count;
    std::int32_t most_images;
};

void launch_update_thresholds(const Launch& launch, const ThresholdParams& params);

} // namespace convoy::cuda
