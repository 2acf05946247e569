#pragma once

#include "reference/images/pixel_formulas.hpp"

namespace convoy::portable {

struct PictureConvFormula {
    ImageView picture; ///< Of uint8.
    ImageView weight;  ///< Its images are the filters.
    ImageView bias;    ///< As [1, Co, 1, 1]; without data when there is none.
    Window window;
    std::int32_t channels;
    float gains[3], offsets[3];
    DType dtype; ///< Of the output.
    Activation activation;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> sums{};
        CONVOY_FOR_CHUNK (i) {
            sums[i] = bias.data != nullptr && i < range.count ? bias.at<Real>({0, 0, 0}, range.first + i) : 0;
        }
        for (std::int32_t ky = 0; ky < window.rows.taps; ++ky) {
            for (std::int32_t kx = 0; kx < window.columns.taps; ++kx) {
                const Pixel source{pixel.image, tap_position(window.rows, pixel.row, ky),
                                   tap_position(window.columns, pixel.column, kx)};
                const bool inside = is_inside(window.rows, source.row) && is_inside(window.columns, source.column);
                for (std::int32_t c = 0; c < channels; ++c) {
                    const Real x = inside ? rounded_to(dtype, value_at(source, c)) : 0;
                    CONVOY_FOR_CHUNK (i) {
                        if (i < range.count) {
                            sums[i] =
                                fused(x, rounded_to(dtype, weight.at<Real>({range.first + i, ky, kx}, c)), sums[i]);
                        }
                    }
                }
            }
        }
        activate(sums.values, activation);
        return sums;
    }

    CONVOY_PORTABLE float value_at(Pixel pixel, std::int32_t channel) const {
        const float sample = static_cast<const std::uint8_t*>(picture.data)[picture.offset(pixel, channel)];
        return sample * gains[channel] + offsets[channel];
    }
};

} // namespace convoy::portable
