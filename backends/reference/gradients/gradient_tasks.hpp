#pragma once

// The backward passes of the convolutions and of aggregation, in exact mode's order.

#include "reference/deform/deform_formulas.hpp"
#include "reference/math/fixed_point.hpp"

namespace convoy::portable {

/// The output's gradient, taken through the forward's activation.
struct OutputGradient {
    ImageView gradient;
    ImageView output; ///< Without data when there is no activation.
    bool leaks = false;
    float slope = 0;

    template <class Real> CONVOY_PORTABLE Real through(Real value, Real forward_output) const {
        return forward_output <= 0 ? (leaks ? value * slope : 0) : value;
    }
    template <class Real> CONVOY_PORTABLE Real at(Pixel pixel, std::int32_t channel) const {
        const Real value = gradient.at<Real>(pixel, channel);
        return output.data != nullptr ? through(value, output.at<Real>(pixel, channel)) : value;
    }
};

/// `sum` plus what the filters at one output pixel pass back to one tap of an input channel. A null gradient is +0.
template <class Real>
CONVOY_PORTABLE Real add_filter_terms(Real sum, const OutputGradient* gradient, const Filters& filters, Pixel pixel,
                                      std::int32_t channel, Tap tap) {
    const std::int32_t first = channel / filters.group_inputs * filters.group_filters;
    const std::int32_t input = channel % filters.group_inputs;
    for (std::int32_t filter = first; filter < first + filters.group_filters; ++filter) {
        sum = fused(gradient != nullptr ? gradient->at<Real>(pixel, filter) : 0, filters.at<Real>(filter, input, tap),
                    sum);
    }
    return sum;
}

/// A multiple of the stride when that tap reads that position, for some output inside the image or beyond it.
CONVOY_PORTABLE std::int32_t distance_to_tap(const WindowAxis& axis, std::int32_t position, std::int32_t tap) {
    return position + axis.padding - tap * axis.dilation;
}

CONVOY_PORTABLE bool is_output(const WindowAxis& axis, std::int32_t output) {
    return output >= 0 && output < axis.output;
}

/// The gradient of one of a convolution's images.
struct ConvImageGradientFormula {
    OutputGradient gradient;
    Filters filters;
    Window window;
    std::int32_t first_channel; ///< Of this image among all.

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> sums{};
        for (std::int32_t ky = window.rows.taps - 1; ky >= 0; --ky) {
            for (std::int32_t kx = window.columns.taps - 1; kx >= 0; --kx) {
                const std::int32_t down = distance_to_tap(window.rows, pixel.row, ky);
                const std::int32_t across = distance_to_tap(window.columns, pixel.column, kx);
                if (down % window.rows.stride != 0 || across % window.columns.stride != 0) {
                    continue;
                }
                const Pixel reader{pixel.image, down / window.rows.stride, across / window.columns.stride};
                const bool exists = is_output(window.rows, reader.row) && is_output(window.columns, reader.column);
                for (int i = 0; i < range.count; ++i) {
                    sums[i] = add_filter_terms(sums[i], exists ? &gradient : nullptr, filters, reader,
                                               first_channel + range.first + i, {ky, kx});
                }
            }
        }
        return sums;
    }
};

// Patches give the value that a convolution multiplies by its weight, for an output pixel, a channel and a tap.

struct ConvPatches {
    JoinedImages input;
    Window window;

    template <class Real> CONVOY_PORTABLE Real at(Pixel pixel, std::int32_t channel, std::int32_t tap) const {
        const Pixel source{pixel.image, tap_position(window.rows, pixel.row, tap / window.columns.taps),
                           tap_position(window.columns, pixel.column, tap % window.columns.taps)};
        if (!is_inside(window.rows, source.row) || !is_inside(window.columns, source.column)) {
            return 0;
        }
        const int image = input.image_of(channel);
        return input.view(image).at<Real>(source, channel - input.first_channel[image]);
    }
};

struct DeformPatches {
    ImageView input;
    SampleField field;

    template <class Real> CONVOY_PORTABLE Real at(Pixel pixel, std::int32_t channel, std::int32_t tap) const {
        return field.at<Real>(pixel, channel / field.layout.group_channels, tap).value(input, pixel.image, channel);
    }
};

/// The sums over pixels that give the weight's and the bias's gradients: [filter][term]. A filter's terms are its taps
/// and channels, the channel innermost, if the weight's is wanted, and then its bias.
struct ParameterSums {
    ImageSize output;
    std::int32_t group_inputs, group_filters, kernel_columns;
    std::int64_t weight_terms;
    std::int64_t block_pixels;
    /// The blocks of pixels in this round. The scratch has the total of the earlier rounds, and then their sums.
    std::int64_t first_block, blocks;
    void* scratch;

    CONVOY_PORTABLE std::int64_t terms() const { return weight_terms + 1; }
    CONVOY_PORTABLE std::int64_t count() const { return output.channels * terms(); }
    CONVOY_PORTABLE std::int32_t group_chunks() const { return divide_up(group_filters, +chunk_channels); }
    CONVOY_PORTABLE std::int32_t chunks() const { return output.channels / group_filters * group_chunks(); }
};

/// One term of up to a chunk of a group's filters, over one block of pixels.
template <class Patches> struct BlockSumTask {
    Patches patches;
    OutputGradient gradient;
    ParameterSums sums;

    CONVOY_PORTABLE std::int64_t count() const { return sums.blocks * sums.chunks() * sums.terms(); }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t term = index % sums.terms();
        const auto chunk = static_cast<std::int32_t>(index / sums.terms() % sums.chunks());
        const std::int64_t block = index / sums.terms() / sums.chunks();
        const std::int32_t group = chunk / sums.group_chunks();
        const ChannelRange range = chunk_range(chunk % sums.group_chunks(), sums.group_filters);
        const std::int32_t filter = group * sums.group_filters + range.first;
        const auto channel = static_cast<std::int32_t>(group * sums.group_inputs + term % sums.group_inputs);
        const auto tap = static_cast<std::int32_t>(term / sums.group_inputs);

        const std::int64_t first = (sums.first_block + block) * sums.block_pixels;
        Pixel pixel = pixel_at(first, sums.output.height, sums.output.width);
        Chunk<Real> totals{};
        for (std::int64_t left = smaller(sums.block_pixels, sums.output.pixels() - first); left > 0; --left) {
            const Real value = term < sums.weight_terms ? patches.template at<Real>(pixel, channel, tap) : 1;
            CONVOY_FOR_CHUNK (i) {
                if (i < range.count) {
                    totals[i] = fused(value, gradient.at<Real>(pixel, filter + i), totals[i]);
                }
            }
            pixel = next_pixel(pixel, sums.output.height, sums.output.width);
        }
        Real* target = static_cast<Real*>(sums.scratch) + (block + 1) * sums.count() + filter * sums.terms() + term;
        CONVOY_FOR_CHUNK (i) {
            if (i < range.count) {
                target[i * sums.terms()] = totals[i];
            }
        }
    }
};

/// Adds a round's blocks to the total, and stores that in the gradients that have data.
struct BlockTotalTask {
    ParameterSums sums;
    ImageView weight, bias;

    CONVOY_PORTABLE std::int64_t count() const { return sums.count(); }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        Real* column = static_cast<Real*>(sums.scratch) + index;
        Real total = sums.first_block > 0 ? *column : 0;
        for (std::int64_t block = 1; block <= sums.blocks; ++block) {
            total += column[block * sums.count()];
        }
        *column = total;
        const auto filter = static_cast<std::int32_t>(index / sums.terms());
        const std::int64_t term = index % sums.terms();
        if (term < sums.weight_terms) {
            const auto tap = static_cast<std::int32_t>(term / sums.group_inputs);
            const Pixel place{filter, tap / sums.kernel_columns, tap % sums.kernel_columns};
            store(weight.data, weight.dtype, weight.offset(place, term % sums.group_inputs), total);
        } else if (bias.data != nullptr) {
            store(bias.data, bias.dtype, bias.offset({0, 0, 0}, filter), total);
        }
    }
};

struct ClearTask {
    std::int64_t* words;
    std::int64_t size;

    CONVOY_PORTABLE std::int64_t count() const { return size; }
    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const { words[index] = 0; }
};

/// Raises `magnitudes[image * step]` to that of each value in some channels: `period` apart, `length` from `first`.
struct MagnitudeTask {
    OutputGradient values;
    ImageSize size; ///< Its channels are those that are read.
    std::int64_t* magnitudes;
    std::int32_t step;
    std::int32_t first = 0, length = 1, period = 1;

    CONVOY_PORTABLE std::int64_t count() const { return std::int64_t{size.images} * size.height * size.channels; }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const auto read = static_cast<std::int32_t>(index % size.channels);
        const std::int32_t channel = read / length * period + first + read % length;
        std::int64_t greatest = 0;
        Pixel pixel = pixel_at(index / size.channels, size.height, 1);
        for (; pixel.column < size.width; ++pixel.column) {
            greatest = larger(greatest, magnitude_of(values.at<Real>(pixel, channel)));
        }
        atomic_max(magnitudes[pixel.image * step], greatest);
    }
};

/// The gradient of some of the images that samples are taken from, in fixed point and channels-last.
struct ScatterTarget {
    FixedSum* sums; ///< Null when that gradient is not wanted.
    std::int32_t first_image;
    ImageSize size;
    /// The magnitudes of each image's output gradient and mask, and of the weight. The last two may be null.
    const std::int64_t *gradients, *masks, *weight;
    std::int32_t filter_bits, count_bits; ///< Enough for the filters of a group, and the samples of an offset group.

    CONVOY_PORTABLE std::int64_t count() const { return size.pixels() * size.channels; }
    CONVOY_PORTABLE FixedSum* at(Pixel pixel) const {
        const std::int64_t line = std::int64_t{pixel.image - first_image} * size.height + pixel.row;
        return sums + (line * size.width + pixel.column) * size.channels;
    }
    CONVOY_PORTABLE FixedFormat format(std::int32_t image) const {
        constexpr int room_for_rounding = 2;
        return {exponent_above(gradients[image]) + (masks != nullptr ? exponent_above(masks[image]) : 0) +
                    (weight != nullptr ? exponent_above(*weight) + filter_bits : 0) + room_for_rounding,
                count_bits};
    }
};

/// One sample of an offset group: gives its offset and mask their gradients, and adds to the image's.
struct SampleGradientTask {
    ImageView input;
    SampleField field;
    OutputGradient gradient;
    Filters filters; ///< Without data for an aggregation.
    ScatterTarget target;
    ImageView offset_gradient, mask_gradient; ///< Without data when not wanted.
    std::int32_t offset_channels;

    CONVOY_PORTABLE std::int64_t count() const {
        const SampleLayout& layout = field.layout;
        return std::int64_t{target.size.images} * layout.window.rows.output * layout.window.columns.output *
               layout.groups * layout.taps;
    }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const SampleLayout& layout = field.layout;
        const std::int32_t samples = layout.groups * layout.taps;
        const auto tap = static_cast<std::int32_t>(index % layout.taps);
        const auto group = static_cast<std::int32_t>(index % samples / layout.taps);
        Pixel pixel = pixel_at(index / samples, layout.window.rows.output, layout.window.columns.output);
        pixel.image += target.first_image;

        const Sample<Real> sample = field.at<Real>(pixel, group, tap);
        Real sums[bilinear_corners] = {};
        if (sample.at.inside()) {
            pass_back(pixel, group, layout.tap_at(tap), sample, sums);
        }
        const SampleGradient<Real> result = sample_gradient(sample.at, sums, sample.mask * layout.scale);
        put(offset_gradient, pixel, layout.dy_channel(group, tap), result.dy);
        put(offset_gradient, pixel, layout.dx_channel(group, tap), result.dx);
        put(mask_gradient, pixel, layout.mask_channel(group, tap), result.mask);
        for (std::int32_t padding = 3 * samples; index % samples == 0 && padding < offset_channels; ++padding) {
            put(offset_gradient, pixel, padding, Real{0});
        }
    }

    template <class Real>
    CONVOY_PORTABLE void pass_back(Pixel pixel, std::int32_t group, Tap tap, const Sample<Real>& sample,
                                   Real (&sums)[bilinear_corners]) const {
        const FixedFormat format = target.sums != nullptr ? target.format(pixel.image) : FixedFormat(0, 0);
        const std::int32_t width = field.layout.group_channels;
        for (std::int32_t channel = group * width; channel < (group + 1) * width; ++channel) {
            const Real passed = filters.weight.data != nullptr
                                    ? add_filter_terms(Real{0}, &gradient, filters, pixel, channel, tap)
                                    : gradient.at<Real>(pixel, channel);
            CONVOY_UNROLL
            for (int corner = 0; corner < bilinear_corners; ++corner) {
                sums[corner] = fused(passed, sample.corner_value(input, pixel.image, corner, channel), sums[corner]);
                if (target.sums != nullptr && sample.at.has(corner)) {
                    format.add(target.at(sample.corner_pixel(pixel.image, corner))[channel],
                               passed * sample.weights[corner]);
                }
            }
        }
    }

    template <class Real>
    CONVOY_PORTABLE static void put(const ImageView& view, Pixel pixel, std::int32_t channel, Real value) {
        if (view.data != nullptr) {
            store(view.data, view.dtype, view.offset(pixel, channel), value);
        }
    }
};

/// Stores the fixed-point sums in the image's gradient, and clears them for the next images.
struct ScatterResultTask {
    ScatterTarget target;
    ImageView gradient;

    CONVOY_PORTABLE std::int64_t count() const { return target.count(); }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        Pixel pixel = pixel_at(index / target.size.channels, target.size.height, target.size.width);
        pixel.image += target.first_image;
        store(gradient.data, gradient.dtype, gradient.offset(pixel, index % target.size.channels),
              static_cast<Real>(target.format(pixel.image).value_of(target.sums[index])));
        target.sums[index] = {};
    }
};

} // namespace convoy::portable
