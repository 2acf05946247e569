#pragma once

// The forward passes of the deformable ops, in exact mode's order.

#include "reference/images/pixel_formulas.hpp"
#include "reference/math/bilinear.hpp"

namespace convoy::portable {

template <class Real> struct Sample {
    Bilinear<Real> at;
    Real mask;
    Real weights[bilinear_corners]; ///< With the mask in them.

    CONVOY_PORTABLE Pixel corner_pixel(std::int32_t image, int corner) const {
        return {image, at.row_of(corner), at.column_of(corner)};
    }
    CONVOY_PORTABLE Real corner_value(const ImageView& input, std::int32_t image, int corner,
                                      std::int32_t channel) const {
        return at.has(corner) ? input.at<Real>(corner_pixel(image, corner), channel) : 0;
    }
    CONVOY_PORTABLE Real value(const ImageView& input, std::int32_t image, std::int32_t channel) const {
        Real values[bilinear_corners];
        CONVOY_UNROLL
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            values[corner] = corner_value(input, image, corner, channel);
        }
        return blend(values, weights);
    }
};

struct Tap {
    std::int32_t row, column;
};

/// Where either op keeps the offsets and the mask of each group and tap.
struct SampleLayout {
    Window window;
    std::int32_t groups, group_channels, taps; ///< The groups are those of the offsets.
    bool aggregates;                           ///< Taps run down the columns, and dx comes before dy.
    bool packed;
    std::int32_t removed_tap; ///< `taps` when there is none.
    float scale;

    CONVOY_PORTABLE Tap tap_at(std::int32_t tap) const {
        if (!aggregates) {
            return {tap / window.columns.taps, tap % window.columns.taps};
        }
        tap += tap >= removed_tap ? 1 : 0;
        return {tap % window.rows.taps, tap / window.rows.taps};
    }
    CONVOY_PORTABLE std::int32_t dy_channel(std::int32_t group, std::int32_t tap) const {
        return (packed ? 3 : 2) * group * taps + 2 * tap + (aggregates ? 1 : 0);
    }
    CONVOY_PORTABLE std::int32_t dx_channel(std::int32_t group, std::int32_t tap) const {
        return dy_channel(group, tap) + (aggregates ? -1 : 1);
    }
    CONVOY_PORTABLE std::int32_t mask_channel(std::int32_t group, std::int32_t tap) const {
        return (packed ? 3 * group + 2 : group) * taps + tap;
    }

    /// The sample of one tap of the output pixel at (row, column).
    template <class Real>
    CONVOY_PORTABLE Bilinear<Real> locate(std::int32_t row, std::int32_t column, Tap tap, Real dy, Real dx) const {
        const WindowAxis& rows = window.rows;
        const WindowAxis& columns = window.columns;
        if (scale != 1) {
            dy = scaled_displacement<Real>(dy, scale, tap.row, rows.taps, rows.dilation);
            dx = scaled_displacement<Real>(dx, scale, tap.column, columns.taps, columns.dilation);
        }
        return portable::locate(tap_position(rows, row, tap.row), tap_position(columns, column, tap.column), dy, dx,
                                rows.input, columns.input);
    }
};

struct SampleField {
    SampleLayout layout;
    ImageView offset;
    ImageView mask; ///< Without data when there is none. The offset again when that is packed.

    template <class Real> CONVOY_PORTABLE Sample<Real> at(Pixel pixel, std::int32_t group, std::int32_t tap) const {
        Sample<Real> sample;
        sample.at = layout.locate(pixel.row, pixel.column, layout.tap_at(tap),
                                  offset.at<Real>(pixel, layout.dy_channel(group, tap)),
                                  offset.at<Real>(pixel, layout.dx_channel(group, tap)));
        sample.mask = mask.data != nullptr ? mask.at<Real>(pixel, layout.mask_channel(group, tap)) : 1;
        CONVOY_UNROLL
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            sample.weights[corner] = sample.at.weight(corner, sample.mask);
        }
        return sample;
    }
};

/// A convolution's weight as its kernels multiply by it.
struct Filters {
    ImageView weight; ///< Its images are the filters.
    DType precision;  ///< The images' type, which it is rounded to.
    std::int32_t group_inputs, group_filters;

    /// `input` counts within the filter's group.
    template <class Real> CONVOY_PORTABLE Real at(std::int32_t filter, std::int32_t input, Tap tap) const {
        const Real value = weight.at<Real>({filter, tap.row, tap.column}, input);
        return weight.dtype == precision ? value : rounded_to(precision, value);
    }
};

struct DeformConvFormula {
    ImageView input;
    SampleField field;
    Filters filters;
    ImageView bias; ///< As [1, Co, 1, 1]; without data when there is none.
    Activation activation;

    /// Adds the terms of one group to those of the range's filters that belong to it.
    template <class Real>
    CONVOY_PORTABLE void add_group(Pixel pixel, ChannelRange range, std::int32_t group, Chunk<Real>& sums) const {
        const std::int32_t first = group * filters.group_filters - range.first;
        const std::int32_t end = smaller(first + filters.group_filters, range.count);
        const std::int32_t width = field.layout.group_channels;
        for (std::int32_t tap = 0; tap < field.layout.taps; ++tap) {
            const Tap place = field.layout.tap_at(tap);
            Sample<Real> sample{};
            for (std::int32_t c = 0; c < filters.group_inputs; ++c) {
                const std::int32_t channel = group * filters.group_inputs + c;
                if (c == 0 || channel % width == 0) {
                    sample = field.at<Real>(pixel, channel / width, tap);
                }
                const Real value = sample.value(input, pixel.image, channel);
                CONVOY_FOR_CHUNK (i) {
                    if (i >= first && i < end) {
                        sums[i] = fused(value, filters.at<Real>(range.first + i, c, place), sums[i]);
                    }
                }
            }
        }
    }

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> sums = bias.data != nullptr ? load_chunk<Real>(bias, {0, 0, 0}, range) : Chunk<Real>{};
        const std::int32_t last_group = (range.first + range.count - 1) / filters.group_filters;
        for (std::int32_t group = range.first / filters.group_filters; group <= last_group; ++group) {
            add_group(pixel, range, group, sums);
        }
        activate(sums.values, activation);
        return sums;
    }
};

struct AggregateFormula {
    ImageView input;
    SampleField field;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        const std::int32_t width = field.layout.group_channels;
        Chunk<Real> sums{};
        for (std::int32_t group = range.first / width; group * width < range.first + range.count; ++group) {
            const std::int32_t first = group * width - range.first;
            for (std::int32_t tap = 0; tap < field.layout.taps; ++tap) {
                const Sample<Real> sample = field.at<Real>(pixel, group, tap);
                for (int corner = 0; corner < bilinear_corners; ++corner) {
                    const Chunk<Real> values =
                        sample.at.has(corner) ? load_chunk<Real>(input, sample.corner_pixel(pixel.image, corner), range)
                                              : Chunk<Real>{};
                    CONVOY_FOR_CHUNK (i) {
                        if (i >= first && i < first + width) {
                            sums[i] = fused(values[i], sample.weights[corner], sums[i]);
                        }
                    }
                }
            }
        }
        return sums;
    }
};

/// Pixels count through images, rows and columns.
CONVOY_PORTABLE Pixel pixel_at(std::int64_t index, std::int32_t height, std::int32_t width) {
    const std::int64_t line = index / width;
    return {static_cast<std::int32_t>(line / height), static_cast<std::int32_t>(line % height),
            static_cast<std::int32_t>(index % width)};
}

CONVOY_PORTABLE Pixel next_pixel(Pixel pixel, std::int32_t height, std::int32_t width) {
    return pixel.column + 1 < width ? Pixel{pixel.image, pixel.row, pixel.column + 1}
           : pixel.row + 1 < height ? Pixel{pixel.image, pixel.row + 1, 0}
                                    : Pixel{pixel.image + 1, 0, 0};
}

/// A pixel formula as a task for each chunk of an image, for ops that are dense only or have several outputs.
template <class Formula> struct ChunkTask {
    Formula formula;
    ImageView output;
    ImageSize size;

    CONVOY_PORTABLE std::int64_t count() const { return size.pixels() * divide_up(size.channels, +chunk_channels); }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int32_t chunks = divide_up(size.channels, +chunk_channels);
        const bool planar = output.channel_stride > 1;
        const Pixel pixel = pixel_at(planar ? index % size.pixels() : index / chunks, size.height, size.width);
        const auto chunk = static_cast<std::int32_t>(planar ? index / size.pixels() : index % chunks);
        const ChannelRange range = chunk_range(chunk, size.channels);
        store_chunk(output, pixel, range, formula.template at<Real>(pixel, range));
    }
};

} // namespace convoy::portable
