#pragma once

#include "common/image_view.hpp"

#include <convoy/ops/yuv.hpp>

namespace convoy::portable {

/// An output index lies `weight` of the way from one source index to the next.
struct ResizeTap {
    std::int32_t low, high;
    float weight;
};

CONVOY_PORTABLE float interpolated(float low, float high, float weight) { return low + weight * (high - low); }
CONVOY_PORTABLE float normalised(float sample, float gain, float offset) { return sample * gain + offset; }

/// One plane of 8-bit samples.
struct SamplePlane {
    const std::uint8_t* samples = nullptr;
    std::int64_t image_stride = 0, row_stride = 0, column_stride = 0;

    CONVOY_PORTABLE const std::uint8_t* row(std::int32_t image, std::int32_t index) const {
        return samples + image * image_stride + index * row_stride;
    }
    CONVOY_PORTABLE int at(Pixel pixel) const { return row(pixel.image, pixel.row)[pixel.column * column_stride]; }
};

/// A task for each output pixel.
struct PreprocessTask {
    /// Red, green and blue, or Y, U and V. Grey has only the first.
    SamplePlane planes[3];
    bool is_yuv;
    std::int32_t x_shift, y_shift;
    detail::YuvMatrix matrix = detail::YuvMatrix();

    ImageView output;
    ImageSize size;
    std::int32_t left, top, width, height; ///< Of the picture, in the output.
    const ResizeTap *column_taps, *row_taps;
    bool blue_first;
    float gains[3], offsets[3];
    float fill;

    struct Samples {
        float of[3];
    };

    CONVOY_PORTABLE detail::Rgb colour(Pixel pixel) const {
        if (!is_yuv) {
            return {planes[0].at(pixel), planes[1].at(pixel), planes[2].at(pixel)};
        }
        const Pixel chroma{pixel.image, pixel.row >> y_shift, pixel.column >> x_shift};
        const bool coloured = planes[1].samples != nullptr;
        return matrix.to_rgb(planes[0].at(pixel), coloured ? planes[1].at(chroma) : +detail::YuvMatrix::no_chroma,
                             coloured ? planes[2].at(chroma) : +detail::YuvMatrix::no_chroma);
    }

    /// From red, green and blue at two places along a row to the output's channels.
    CONVOY_PORTABLE Samples between(const float* low, const float* high, float weight) const {
        const float red = interpolated(low[0], high[0], weight);
        const float green = interpolated(low[1], high[1], weight);
        const float blue = interpolated(low[2], high[2], weight);
        if (size.channels == 1) {
            // BT.601, in a form that keeps a grey pixel's value exactly.
            return {{green + 0.299F * (red - green) + 0.114F * (blue - green), 0, 0}};
        }
        return {{blue_first ? blue : red, green, blue_first ? red : blue}};
    }

    CONVOY_PORTABLE Samples along_row(std::int32_t image, std::int32_t row, ResizeTap tap) const {
        const detail::Rgb low = colour({image, row, tap.low});
        const detail::Rgb high = tap.high == tap.low ? low : colour({image, row, tap.high});
        const float ends[] = {float(low.red),  float(low.green),  float(low.blue),
                              float(high.red), float(high.green), float(high.blue)};
        return between(ends, ends + 3, tap.weight);
    }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t line = index / size.width;
        const Pixel pixel{static_cast<std::int32_t>(line / size.height), static_cast<std::int32_t>(line % size.height),
                          static_cast<std::int32_t>(index - line * size.width)};
        const std::int32_t row = pixel.row - top, column = pixel.column - left;
        Samples upper{{fill, fill, fill}}, lower = upper;
        float weight = 0;
        if (row >= 0 && row < height && column >= 0 && column < width) {
            const ResizeTap across = column_taps[column], down = row_taps[row];
            upper = along_row(pixel.image, down.low, across);
            lower = down.high == down.low ? upper : along_row(pixel.image, down.high, across);
            weight = down.weight;
        }
        CONVOY_UNROLL
        for (int channel = 0; channel < 3; ++channel) {
            if (channel < size.channels) {
                const float sample = interpolated(upper.of[channel], lower.of[channel], weight);
                store(output.data, output.dtype, output.offset(pixel, channel),
                      normalised(sample, gains[channel], offsets[channel]));
            }
        }
    }
};

} // namespace convoy::portable
