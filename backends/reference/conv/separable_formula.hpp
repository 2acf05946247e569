#pragma once

#include "reference/images/pixel_formulas.hpp"

namespace convoy::portable {

/// It works the hidden images out anew for each chunk, so it serves only as the reference.
struct SeparableFormula {
    struct Stage {
        ImageView weight, bias;
    };

    ImageView input;
    Stage expansion, depthwise, projection; ///< The first has no data when there is none.
    Activation expansion_activation, depthwise_activation;
    Window window;
    std::int32_t channels, hidden;
    ConvEpilogue epilogue;

    template <class Real> CONVOY_PORTABLE Real weight(const Stage& stage, Pixel filter, std::int32_t channel) const {
        return rounded_to(input.dtype, stage.weight.at<Real>(filter, channel));
    }

    template <class Real> CONVOY_PORTABLE Real stored(Real sum, const Activation& activation) const {
        Real values[] = {sum};
        activate(values, activation);
        return rounded_to(input.dtype, values[0]);
    }

    template <class Real> CONVOY_PORTABLE Real expanded(Pixel pixel, std::int32_t channel) const {
        if (expansion.weight.data == nullptr) {
            return input.at<Real>(pixel, channel);
        }
        Real sum = expansion.bias.at<Real>({0, 0, 0}, channel);
        for (std::int32_t c = 0; c < channels; ++c) {
            sum = fused(input.at<Real>(pixel, c), weight<Real>(expansion, {channel, 0, 0}, c), sum);
        }
        return stored(sum, expansion_activation);
    }

    template <class Real> CONVOY_PORTABLE Real filtered(Pixel pixel, std::int32_t channel) const {
        Real sum = depthwise.bias.at<Real>({0, 0, 0}, channel);
        for (std::int32_t ky = 0; ky < window.rows.taps; ++ky) {
            for (std::int32_t kx = 0; kx < window.columns.taps; ++kx) {
                const Pixel source{pixel.image, tap_position(window.rows, pixel.row, ky),
                                   tap_position(window.columns, pixel.column, kx)};
                const bool inside = is_inside(window.rows, source.row) && is_inside(window.columns, source.column);
                const Real x = inside ? expanded<Real>(source, channel) : 0;
                sum = fused(x, weight<Real>(depthwise, {channel, ky, kx}, 0), sum);
            }
        }
        return stored(sum, depthwise_activation);
    }

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> sums = load_chunk<Real>(projection.bias, {0, 0, 0}, range);
        for (std::int32_t channel = 0; channel < hidden; ++channel) {
            const Real x = filtered<Real>(pixel, channel);
            for (int i = 0; i < range.count; ++i) {
                sums[i] = fused(x, weight<Real>(projection, {range.first + i, 0, 0}, channel), sums[i]);
            }
        }
        epilogue.apply(sums, pixel, range);
        return sums;
    }
};

} // namespace convoy::portable
