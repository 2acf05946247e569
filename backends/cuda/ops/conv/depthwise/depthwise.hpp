#pragma once

#include "cuda/sparse/partition.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

struct DepthwiseParams {
    ImageView input;
    StagedConstants packed;
    std::int32_t padded_channels;
    Window window;
    ConvEpilogue epilogue;
};

// Both keep the exact order, so they serve both modes.

/// For any layout and window.
void launch_depthwise(const Launch& launch, const DepthwiseParams& params, const MaskedTarget& target);

/// For aligned channels-last inputs, and numbered views throughout.
struct PackedDepthwiseParams {
    PixelPartition partition;
    DepthwiseParams layer;
};

/// Null when there is none for a window so wide.
KernelFunction<PackedDepthwiseParams> packed_depthwise_kernel(DType dtype, std::int32_t column_taps);

} // namespace convoy::cuda
