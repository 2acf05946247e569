#pragma once

// The general kernels of the involutions, in exact mode's order.

#include "reference/gradients/gradient_tasks.hpp"

namespace convoy::portable {

struct InvolutionShape {
    Window window;
    std::int32_t images, groups, group_channels;

    CONVOY_PORTABLE std::int32_t channels() const { return groups * group_channels; }
    CONVOY_PORTABLE std::int32_t taps() const { return window.rows.taps * window.columns.taps; }
    CONVOY_PORTABLE ImageSize input() const { return {images, channels(), window.rows.input, window.columns.input}; }
    CONVOY_PORTABLE ImageSize output() const { return {images, channels(), window.rows.output, window.columns.output}; }
    /// As an image of four axes.
    CONVOY_PORTABLE ImageSize kernel() const {
        return {images, groups * taps(), window.rows.output, window.columns.output};
    }
};

struct KernelTap {
    std::int32_t group, row, column;
};

/// A kernel tensor of four or six axes. The image's channel stride leads from tap to tap along a row of the window.
struct KernelView {
    ImageView image;
    std::int64_t group_stride, tap_row_stride;

    CONVOY_PORTABLE std::int64_t offset(Pixel pixel, KernelTap tap) const {
        return image.offset(pixel, tap.column) + tap.group * group_stride + tap.row * tap_row_stride;
    }
    template <class Real> CONVOY_PORTABLE Real at(Pixel pixel, KernelTap tap) const {
        return load<Real>(image.data, image.dtype, offset(pixel, tap));
    }
};

/// A kernel that is a 1x1 convolution of hidden features.
struct KernelGenerator {
    ImageView hidden;
    ImageView weight; ///< Its images are the filters.
    ImageView bias;   ///< Without data when there is none.
    std::int32_t hidden_channels, row_taps, column_taps;

    template <class Real> CONVOY_PORTABLE Real weight_at(std::int32_t filter, std::int32_t channel) const {
        return rounded_to(hidden.dtype, weight.at<Real>({filter, 0, 0}, channel));
    }
    template <class Real> CONVOY_PORTABLE Real bias_at(std::int32_t filter) const {
        return bias.data != nullptr ? bias.at<Real>({0, 0, 0}, filter) : 0;
    }
    template <class Real> CONVOY_PORTABLE Real at(Pixel pixel, KernelTap tap) const {
        const std::int32_t filter = (tap.group * row_taps + tap.row) * column_taps + tap.column;
        Real sum = bias_at<Real>(filter);
        for (std::int32_t channel = 0; channel < hidden_channels; ++channel) {
            sum = fused(hidden.at<Real>(pixel, channel), weight_at<Real>(filter, channel), sum);
        }
        return sum;
    }
};

/// The taps that make one result along an axis, in rising order, and the position of the source that each reads.
struct TapWalk {
    std::int32_t tap, source, tap_step, source_step;

    CONVOY_PORTABLE void advance() {
        tap += tap_step;
        source += source_step;
    }
};

CONVOY_PORTABLE TapWalk forward_walk(const WindowAxis& axis, std::int32_t output) {
    return {0, tap_position(axis, output, 0), 1, axis.dilation};
}

/// From a position of the input to the outputs that read it. Some of those lie outside the output.
CONVOY_PORTABLE TapWalk backward_walk(const WindowAxis& axis, std::int32_t input) {
    if (axis.stride == 1) {
        return {0, input + axis.padding, 1, -axis.dilation};
    }
    std::int32_t common = axis.stride;
    for (std::int32_t rest = axis.dilation; rest != 0;) {
        const std::int32_t next = common % rest;
        common = rest;
        rest = next;
    }
    const std::int32_t tap_step = axis.stride / common;
    std::int32_t tap = 0;
    while (tap < axis.taps && (input + axis.padding - tap * axis.dilation) % axis.stride != 0) {
        ++tap;
    }
    return {tap, (input + axis.padding - tap * axis.dilation) / axis.stride, tap_step, -axis.dilation / common};
}

/// Adds one tap's products to the sums of some channels, which may belong to several groups.
template <class Real, class Kernel>
CONVOY_PORTABLE void add_tap(Chunk<Real>& sums, const Chunk<Real>& values, ChannelRange range,
                             std::int32_t group_channels, const Kernel& kernel, Pixel pixel, KernelTap tap,
                             DType dtype) {
    for (std::int32_t done = 0; done < range.count; ++tap.group) {
        const std::int32_t end = (tap.group + 1) * group_channels - range.first;
        const Real weight = rounded_to(dtype, kernel.template at<Real>(pixel, tap));
        CONVOY_FOR_CHUNK (i) {
            sums[i] = i >= done && i < end ? fused(values[i], weight, sums[i]) : sums[i];
        }
        done = end;
    }
}

template <class Kernel> struct InvolutionFormulaOf {
    InvolutionShape shape;
    ImageView input;
    Kernel kernel;
    ImageView bias; ///< Without data when there is none.

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        const WindowAxis& rows = shape.window.rows;
        const WindowAxis& columns = shape.window.columns;
        const std::int32_t group = range.first / shape.group_channels;
        Chunk<Real> sums = bias.data != nullptr ? load_chunk<Real>(bias, {0, 0, 0}, range) : Chunk<Real>{};
        for (TapWalk y = forward_walk(rows, pixel.row); y.tap < rows.taps; y.advance()) {
            for (TapWalk x = forward_walk(columns, pixel.column); x.tap < columns.taps; x.advance()) {
                const Chunk<Real> values = is_inside(rows, y.source) && is_inside(columns, x.source)
                                               ? load_chunk<Real>(input, {pixel.image, y.source, x.source}, range)
                                               : Chunk<Real>{};
                add_tap(sums, values, range, shape.group_channels, kernel, pixel, {group, y.tap, x.tap}, input.dtype);
            }
        }
        return sums;
    }
};

using InvolutionFormula = InvolutionFormulaOf<KernelView>;
using FusedInvolutionFormula = InvolutionFormulaOf<KernelGenerator>;

/// Takes the next axis of a flat index, innermost first.
CONVOY_PORTABLE std::int32_t take_axis(std::int64_t& index, std::int32_t size) {
    const std::int64_t whole = index;
    index /= size;
    return static_cast<std::int32_t>(whole - index * size);
}

/// An index is a chunk of a pixel.
struct InvolutionInputGradientTask {
    InvolutionShape shape;
    ImageView gradient;
    KernelView kernel;
    ImageView result;

    CONVOY_PORTABLE std::int32_t chunks() const { return divide_up(shape.channels(), +chunk_channels); }
    std::int64_t count() const { return shape.input().pixels() * chunks(); }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const WindowAxis& rows = shape.window.rows;
        const WindowAxis& columns = shape.window.columns;
        const std::int32_t column = take_axis(index, columns.input);
        const ChannelRange range = chunk_range(take_axis(index, chunks()), shape.channels());
        const std::int32_t row = take_axis(index, rows.input);
        const auto image = static_cast<std::int32_t>(index);
        const std::int32_t group = range.first / shape.group_channels;
        const TapWalk first_column = backward_walk(columns, column);
        Chunk<Real> sums{};
        for (TapWalk y = backward_walk(rows, row); y.tap < rows.taps; y.advance()) {
            for (TapWalk x = first_column; x.tap < columns.taps; x.advance()) {
                if (is_output(rows, y.source) && is_output(columns, x.source)) {
                    const Pixel source{image, y.source, x.source};
                    add_tap(sums, load_chunk<Real>(gradient, source, range), range, shape.group_channels, kernel,
                            source, {group, y.tap, x.tap}, gradient.dtype);
                }
            }
        }
        store_chunk(result, {image, row, column}, range, sums);
    }
};

/// An index is a group of an output pixel.
struct InvolutionKernelGradientTask {
    InvolutionShape shape;
    ImageView gradient, input;
    KernelView result;

    std::int64_t count() const { return shape.output().pixels() * shape.groups; }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const WindowAxis& rows = shape.window.rows;
        const WindowAxis& columns = shape.window.columns;
        const std::int32_t column = take_axis(index, columns.output);
        const std::int32_t group = take_axis(index, shape.groups);
        const std::int32_t row = take_axis(index, rows.output);
        const Pixel pixel{static_cast<std::int32_t>(index), row, column};
        for (TapWalk y = forward_walk(rows, row); y.tap < rows.taps; y.advance()) {
            for (TapWalk x = forward_walk(columns, column); x.tap < columns.taps; x.advance()) {
                const bool inside = is_inside(rows, y.source) && is_inside(columns, x.source);
                Real sum = 0;
                for (std::int32_t c = group * shape.group_channels; c < (group + 1) * shape.group_channels; ++c) {
                    const Real value = inside ? input.at<Real>({pixel.image, y.source, x.source}, c) : 0;
                    sum = fused(value, gradient.at<Real>(pixel, c), sum);
                }
                store(result.image.data, result.image.dtype, result.offset(pixel, {group, y.tap, x.tap}), sum);
            }
        }
    }
};

} // namespace convoy::portable
