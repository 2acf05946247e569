#pragma once

#include "reference/views/image_view.hpp"

#include <convoy/ops/resizing.hpp>
#include <convoy/ops/yuv.hpp>

namespace convoy::portable {

/// An output index lies `weight` of the way from one source index to the next. With antialiasing it is made of all from
/// `low` to `high`.
struct ResizeTap {
    std::int32_t low, high;
    float weight;
};

CONVOY_PORTABLE float interpolated(float low, float high, float weight) { return low + weight * (high - low); }
CONVOY_PORTABLE float normalised(float sample, float gain, float offset) { return sample * gain + offset; }

constexpr int opencv_weight_bits = 11;
constexpr int pillow_weight_bits = 22;

/// OpenCV's step along a row. The result has 7 bits of fraction.
CONVOY_PORTABLE int opencv_across(int low, int high, const std::int32_t* weights) {
    return (low * weights[0] + high * weights[1]) >> 4;
}
/// Its step between two such rows, to 8 bits.
CONVOY_PORTABLE int opencv_down(int upper, int lower, int upper_weight, int lower_weight) {
    return ((upper * upper_weight >> 16) + (lower * lower_weight >> 16) + 2) >> 2;
}
/// Pillow rounds to 8 bits after each axis.
CONVOY_PORTABLE int pillow_rounded(int sum) {
    const int sample = (sum + (1 << (pillow_weight_bits - 1))) >> pillow_weight_bits;
    return sample < 0 ? 0 : sample > 255 ? 255 : sample;
}
/// BT.601, to 8 bits.
CONVOY_PORTABLE int rounded_grey(int red, int green, int blue) {
    return (19595 * red + 38470 * green + 7471 * blue + (1 << 15)) >> 16;
}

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
    Resizing resizing;
    /// So many for each tap.
    const std::int32_t *column_weights, *row_weights;
    std::int32_t column_span, row_span;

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

    CONVOY_PORTABLE detail::Rgb as_opencv(std::int32_t image, std::int32_t row, std::int32_t column) const {
        const ResizeTap across = column_taps[column], down = row_taps[row];
        const std::int32_t* weights = column_weights + std::int64_t{2} * column;
        const auto along = [&](std::int32_t line) {
            const detail::Rgb low = colour({image, line, across.low});
            const detail::Rgb high = across.high == across.low ? low : colour({image, line, across.high});
            return detail::Rgb{opencv_across(low.red, high.red, weights), opencv_across(low.green, high.green, weights),
                               opencv_across(low.blue, high.blue, weights)};
        };
        const detail::Rgb upper = along(down.low), lower = down.high == down.low ? upper : along(down.high);
        const int above = row_weights[std::int64_t{2} * row], below = row_weights[std::int64_t{2} * row + 1];
        return {opencv_down(upper.red, lower.red, above, below), opencv_down(upper.green, lower.green, above, below),
                opencv_down(upper.blue, lower.blue, above, below)};
    }

    template <class Colour>
    CONVOY_PORTABLE static detail::Rgb filtered(ResizeTap tap, const std::int32_t* weights, const Colour& colour_at) {
        detail::Rgb sum{0, 0, 0};
        for (std::int32_t index = tap.low; index <= tap.high; ++index) {
            const detail::Rgb next = colour_at(index);
            const int weight = weights[index - tap.low];
            sum = {sum.red + weight * next.red, sum.green + weight * next.green, sum.blue + weight * next.blue};
        }
        return {pillow_rounded(sum.red), pillow_rounded(sum.green), pillow_rounded(sum.blue)};
    }

    CONVOY_PORTABLE detail::Rgb as_pillow(std::int32_t image, std::int32_t row, std::int32_t column) const {
        return filtered(row_taps[row], row_weights + std::int64_t{row} * row_span, [&](std::int32_t line) {
            return filtered(column_taps[column], column_weights + std::int64_t{column} * column_span,
                            [&](std::int32_t index) {
                                return colour({image, line, index});
                            });
        });
    }

    CONVOY_PORTABLE Samples resized(std::int32_t image, std::int32_t row, std::int32_t column) const {
        if (resizing == Resizing::darknet) {
            const ResizeTap across = column_taps[column], down = row_taps[row];
            const Samples upper = along_row(image, down.low, across);
            const Samples lower = down.high == down.low ? upper : along_row(image, down.high, across);
            return {{interpolated(upper.of[0], lower.of[0], down.weight),
                     interpolated(upper.of[1], lower.of[1], down.weight),
                     interpolated(upper.of[2], lower.of[2], down.weight)}};
        }
        const detail::Rgb rgb =
            resizing == Resizing::opencv ? as_opencv(image, row, column) : as_pillow(image, row, column);
        if (size.channels == 1) {
            return {{float(rounded_grey(rgb.red, rgb.green, rgb.blue)), 0, 0}};
        }
        return {{float(blue_first ? rgb.blue : rgb.red), float(rgb.green), float(blue_first ? rgb.red : rgb.blue)}};
    }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t line = index / size.width;
        const Pixel pixel{static_cast<std::int32_t>(line / size.height), static_cast<std::int32_t>(line % size.height),
                          static_cast<std::int32_t>(index - line * size.width)};
        const std::int32_t row = pixel.row - top, column = pixel.column - left;
        const bool inside = row >= 0 && row < height && column >= 0 && column < width;
        const Samples samples = inside ? resized(pixel.image, row, column) : Samples{{fill, fill, fill}};
        CONVOY_UNROLL
        for (int channel = 0; channel < 3; ++channel) {
            if (channel < size.channels && output.dtype == DType::uint8) {
                static_cast<std::uint8_t*>(output.data)[output.offset(pixel, channel)] =
                    static_cast<std::uint8_t>(std::rint(samples.of[channel]));
            } else if (channel < size.channels) {
                store(output.data, output.dtype, output.offset(pixel, channel),
                      normalised(samples.of[channel], gains[channel], offsets[channel]));
            }
        }
    }
};

} // namespace convoy::portable
