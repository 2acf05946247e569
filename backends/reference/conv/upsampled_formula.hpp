#pragma once

#include "reference/images/pixel_formulas.hpp"

namespace convoy::portable {

/// How often each row and each column of an image is repeated.
struct Upsampling {
    std::int32_t rows = 1, columns = 1;

    CONVOY_PORTABLE bool is_identity() const { return rows == 1 && columns == 1; }
    /// For a pixel inside the upsampled image.
    CONVOY_PORTABLE Pixel source(Pixel pixel) const { return {pixel.image, pixel.row / rows, pixel.column / columns}; }
};

struct UpsampledConvFormula {
    ConvFormula conv;
    const Upsampling* factors; ///< For each image.

    template <class Real> CONVOY_PORTABLE Real input(Pixel pixel, std::int32_t channel) const {
        if (!is_inside(conv.window.rows, pixel.row) || !is_inside(conv.window.columns, pixel.column)) {
            return 0;
        }
        const int image = conv.input.image_of(channel);
        return conv.input.view(image).at<Real>(factors[image].source(pixel), channel - conv.input.first_channel[image]);
    }

    /// The tap's image is its filter.
    template <class Real> CONVOY_PORTABLE Real add_tap(Real sum, Pixel cell, Pixel tap) const {
        const std::int32_t first = tap.image / conv.group_filters * conv.group_inputs;
        for (std::int32_t c = 0; c < conv.group_inputs; ++c) {
            const Real weight = rounded_to(conv.input.dtypes[0], conv.weight.at<Real>(tap, c));
            sum = fused(input<Real>(cell, first + c), weight, sum);
        }
        return sum;
    }

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        const Window& window = conv.window;
        Chunk<Real> sums = conv.bias.data != nullptr ? load_chunk<Real>(conv.bias, {0, 0, 0}, range) : Chunk<Real>{};
        for (std::int32_t ky = 0; ky < window.rows.taps; ++ky) {
            for (std::int32_t kx = 0; kx < window.columns.taps; ++kx) {
                const Pixel cell{pixel.image, tap_position(window.rows, pixel.row, ky),
                                 tap_position(window.columns, pixel.column, kx)};
                for (int i = 0; i < range.count; ++i) {
                    sums[i] = add_tap(sums[i], cell, {range.first + i, ky, kx});
                }
            }
        }
        conv.epilogue.apply(sums, pixel, range);
        return sums;
    }
};

} // namespace convoy::portable
