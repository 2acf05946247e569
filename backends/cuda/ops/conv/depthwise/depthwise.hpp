#pragma once

#include "cuda/sparse/shares.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

/// Writes the bias as float32 [padded channels], and after it the weights as [tap][padded channels] in the images'
/// type.
struct DepthwisePacking {
    ImageView weight, bias;
    DType dtype;
    std::int32_t channels, padded_channels, row_taps, column_taps;
    void* packed;

    CONVOY_PORTABLE std::int64_t count() const { return (std::int64_t{row_taps} * column_taps + 1) * padded_channels; }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const auto channel = static_cast<std::int32_t>(index % padded_channels);
        const std::int64_t tap = index / padded_channels - 1;
        auto* biases = static_cast<float*>(packed);
        if (tap < 0) {
            biases[channel] = channel < channels && bias.data != nullptr ? bias.at<Real>({0, 0, 0}, channel) : 0;
        } else {
            const Pixel cell{channel, static_cast<std::int32_t>(tap / column_taps),
                             static_cast<std::int32_t>(tap % column_taps)};
            store(biases + padded_channels, dtype, index - padded_channels,
                  channel < channels ? weight.at<Real>(cell, 0) : 0);
        }
    }
};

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
    PixelShares shares;
    DepthwiseParams layer;
};

/// Null when there is none for a window so wide.
const void* packed_depthwise_kernel(DType dtype, std::int32_t column_taps);

} // namespace convoy::cuda
