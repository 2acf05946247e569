#pragma once

// The gradients of a convolution with one filter for each channel, as tasks.

#include "cuda/sparse/pixel_target.hpp"
#include "reference/deform/deform_formulas.hpp"
#include "reference/involution/involution_formulas.hpp"

namespace convoy::cuda {

/// An index is a chunk of an input pixel.
struct DepthwiseImageGradient {
    ImageView gradient;
    ImageView weights; ///< One image of the window's size, with aligned pixels.
    ImageView result;
    Window window;
    std::int32_t channels;
    Divisor chunks;
    PixelNumbering numbering;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        auto number = static_cast<std::int32_t>(index);
        const ChannelRange range = chunk_range(chunks.split(number), channels);
        const Pixel pixel = numbering.pixel(number);
        const TapWalk first_column = backward_walk(window.columns, pixel.column);
        Chunk<float> sums{};
        for (TapWalk y = backward_walk(window.rows, pixel.row); y.tap < window.rows.taps; y.advance()) {
            for (TapWalk x = first_column; x.tap < window.columns.taps; x.advance()) {
                if (is_output(window.rows, y.source) && is_output(window.columns, x.source)) {
                    const Chunk<float> given = load_chunk<float>(gradient, {pixel.image, y.source, x.source}, range);
                    const Chunk<float> weight = load_chunk<float>(weights, {0, y.tap, x.tap}, range);
                    CONVOY_FOR_CHUNK (i) {
                        sums[i] = fused(given[i], weight[i], sums[i]);
                    }
                }
            }
        }
        store_chunk(result, pixel, range, sums);
    }
};

/// An index is a chunk of one tap over a run of output pixels.
struct DepthwiseWeightSums {
    static constexpr int run_length = 32;

    ImageView gradient, input;
    ImageView sums; ///< An image of the window's size for each run.
    Window window;
    std::int32_t channels, pixels;
    Divisor chunks;
    PixelNumbering taps, numbering;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        auto number = static_cast<std::int32_t>(index);
        const ChannelRange range = chunk_range(chunks.split(number), channels);
        const Pixel tap = taps.pixel(number);
        const std::int32_t first = tap.image * run_length;
        Pixel pixel = numbering.pixel(first);
        Chunk<float> total{};
        for (int left = smaller(pixels - first, +run_length); left > 0; --left) {
            const Pixel source{pixel.image, tap_position(window.rows, pixel.row, tap.row),
                               tap_position(window.columns, pixel.column, tap.column)};
            const Chunk<float> given = load_chunk<float>(gradient, pixel, range);
            const Chunk<float> values = is_inside(window.rows, source.row) && is_inside(window.columns, source.column)
                                            ? load_chunk<float>(input, source, range)
                                            : Chunk<float>{};
            CONVOY_FOR_CHUNK (i) {
                total[i] = fused(given[i], values[i], total[i]);
            }
            pixel = next_pixel(pixel, window.rows.output, window.columns.output);
        }
        store_chunk(sums, tap, range, total);
    }
};

} // namespace convoy::cuda
