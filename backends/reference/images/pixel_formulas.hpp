#pragma once

// A pixel formula gives some channels of one output pixel: `template <class Real> Chunk<Real> at(Pixel, ChannelRange)`.
// Each backend has one driver that runs any formula, dense or sparse, in any layout and type. These are the general
// kernels, and their order of operations is the one that exact mode promises.

#include "reference/math/activate.hpp"
#include "reference/views/image_view.hpp"

#include <convoy/ops/window.hpp>

namespace convoy::portable {

CONVOY_PORTABLE std::int32_t tap_position(const WindowAxis& axis, std::int32_t output, std::int32_t tap) {
    return output * axis.stride - axis.padding + tap * axis.dilation;
}

CONVOY_PORTABLE bool is_inside(const WindowAxis& axis, std::int32_t position) {
    return static_cast<std::uint32_t>(position) < static_cast<std::uint32_t>(axis.input);
}

/// What follows a convolution's sums.
struct ConvEpilogue {
    Activation activation;
    ImageView residual; ///< Without data when there is none.
    Activation residual_activation;

    template <class Real> CONVOY_PORTABLE void apply(Chunk<Real>& sums, Pixel pixel, ChannelRange range) const {
        activate(sums.values, activation);
        if (residual.data != nullptr) {
            const Chunk<Real> added = load_chunk<Real>(residual, pixel, range);
            CONVOY_FOR_CHUNK (i) {
                sums[i] += added[i];
            }
            activate(sums.values, residual_activation);
        }
    }
};

struct ConvFormula {
    JoinedImages input;
    ImageView weight; ///< Its images are the filters.
    ImageView bias;   ///< As [1, Co, 1, 1]; without data when there is none.
    Window window;
    std::int32_t group_inputs, group_filters;
    ConvEpilogue epilogue;

    template <class Real> CONVOY_PORTABLE Real filter_sum(Pixel pixel, std::int32_t filter) const {
        const std::int32_t first_input = filter / group_filters * group_inputs;
        const int first_image = input.image_of(first_input);
        Real sum = bias.data != nullptr ? bias.at<Real>({0, 0, 0}, filter) : 0;
        for (std::int32_t ky = 0; ky < window.rows.taps; ++ky) {
            for (std::int32_t kx = 0; kx < window.columns.taps; ++kx) {
                const Pixel source{pixel.image, tap_position(window.rows, pixel.row, ky),
                                   tap_position(window.columns, pixel.column, kx)};
                const bool inside = is_inside(window.rows, source.row) && is_inside(window.columns, source.column);
                for (std::int32_t c = 0, image = first_image; c < group_inputs; ++c) {
                    image += first_input + c >= input.first_channel[image + 1] ? 1 : 0;
                    const ImageView view = input.view(image);
                    const Real x = inside ? view.at<Real>(source, first_input + c - input.first_channel[image]) : 0;
                    sum = fused(x, rounded_to(view.dtype, weight.at<Real>({filter, ky, kx}, c)), sum);
                }
            }
        }
        return sum;
    }

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> sums{};
        for (int i = 0; i < range.count; ++i) {
            sums[i] = filter_sum<Real>(pixel, range.first + i);
        }
        epilogue.apply(sums, pixel, range);
        return sums;
    }
};

struct PoolFormula {
    ImageView input;
    Window window;
    bool takes_maximum;
    bool counts_padding;

    /// The taps from `first` up to `last`, which is left out.
    struct Taps {
        std::int32_t first, last;
    };

    CONVOY_PORTABLE static Taps taps_within(const WindowAxis& axis, std::int32_t output, std::int32_t low,
                                            std::int32_t high) {
        const std::int32_t origin = tap_position(axis, output, 0);
        return {smaller(axis.taps, divide_up(larger(low - origin, 0), axis.dilation)),
                smaller(axis.taps, divide_up(larger(high - origin, 0), axis.dilation))};
    }

    CONVOY_PORTABLE std::int64_t counted(const WindowAxis& axis, std::int32_t output) const {
        const Taps taps = counts_padding ? taps_within(axis, output, -axis.padding, axis.input + axis.padding_after)
                                         : taps_within(axis, output, 0, axis.input);
        return taps.last - taps.first;
    }

    template <class Real> CONVOY_PORTABLE void combine(Chunk<Real>& result, const Chunk<Real>& next) const {
        CONVOY_FOR_CHUNK (i) {
            const Real greatest = next[i] > result[i] || std::isnan(next[i]) ? next[i] : result[i];
            result[i] = takes_maximum ? greatest : result[i] + next[i];
        }
    }

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        const Taps rows = taps_within(window.rows, pixel.row, 0, window.rows.input);
        const Taps columns = taps_within(window.columns, pixel.column, 0, window.columns.input);
        const auto start = Chunk<Real>::filled(takes_maximum ? -INFINITY : 0);
        Chunk<Real> result = start;
        for (std::int32_t ky = rows.first; ky < rows.last; ++ky) {
            Chunk<Real> row = start;
            for (std::int32_t kx = columns.first; kx < columns.last; ++kx) {
                const Pixel source{pixel.image, tap_position(window.rows, pixel.row, ky),
                                   tap_position(window.columns, pixel.column, kx)};
                combine(row, load_chunk<Real>(input, source, range));
            }
            combine(result, row);
        }
        if (!takes_maximum) {
            const std::int64_t cells = counted(window.rows, pixel.row) * counted(window.columns, pixel.column);
            CONVOY_FOR_CHUNK (i) {
                result[i] /= static_cast<Real>(larger<std::int64_t>(cells, 1));
            }
        }
        return result;
    }
};

struct ResampleFormula {
    struct Axis {
        const std::int32_t* indices;
        const float* weights; ///< Null for a single tap of weight 1.
        std::int32_t taps;

        CONVOY_PORTABLE std::int32_t index(std::int64_t output, int tap) const { return indices[output * taps + tap]; }
        CONVOY_PORTABLE float weight(std::int64_t output, int tap) const {
            return weights != nullptr ? weights[output * taps + tap] : 1;
        }
    };

    ImageView input;
    Axis rows, columns;
    float fill;

    template <class Real> CONVOY_PORTABLE Chunk<Real> sample(Pixel pixel, int ky, int kx, ChannelRange range) const {
        const Pixel source{pixel.image, rows.index(pixel.row, ky), columns.index(pixel.column, kx)};
        return source.row < 0 || source.column < 0 ? Chunk<Real>::filled(fill) : load_chunk<Real>(input, source, range);
    }

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        if (rows.weights == nullptr && columns.weights == nullptr) {
            return sample<Real>(pixel, 0, 0, range);
        }
        Chunk<Real> result{};
        for (int ky = 0; ky < rows.taps; ++ky) {
            Chunk<Real> row{};
            for (int kx = 0; kx < columns.taps; ++kx) {
                const Chunk<Real> cell = sample<Real>(pixel, ky, kx, range);
                CONVOY_FOR_CHUNK (i) {
                    row[i] = fused(cell[i], Real{columns.weight(pixel.column, kx)}, row[i]);
                }
            }
            CONVOY_FOR_CHUNK (i) {
                result[i] = fused(row[i], Real{rows.weight(pixel.row, ky)}, result[i]);
            }
        }
        return result;
    }
};

struct ShuffleFormula {
    ImageView input;
    const std::int64_t* offsets; ///< Of each source, from its block's first element.
    std::int32_t input_block, output_block, channels;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        const std::int64_t block = input.offset(
            {pixel.image, pixel.row / output_block * input_block, pixel.column / output_block * input_block});
        const std::int64_t cell = std::int64_t{pixel.row % output_block} * output_block + pixel.column % output_block;
        const std::int64_t* sources = offsets + cell * channels + range.first;
        Chunk<Real> result;
        CONVOY_FOR_CHUNK (i) {
            result[i] = i < range.count ? load<Real>(input.data, input.dtype, block + sources[i]) : 0;
        }
        return result;
    }
};

struct ConcatFormula {
    JoinedImages input;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        int image = input.image_of(range.first);
        const std::int32_t first = range.first - input.first_channel[image];
        if (first % chunk_channels == 0 && range.first + range.count <= input.first_channel[image + 1]) {
            return load_chunk<Real>(input.view(image), pixel, {first, range.count});
        }
        Chunk<Real> result{};
        CONVOY_FOR_CHUNK (i) {
            if (i < range.count) {
                image += range.first + i >= input.first_channel[image + 1] ? 1 : 0;
                result[i] = input.view(image).at<Real>(pixel, range.first + i - input.first_channel[image]);
            }
        }
        return result;
    }
};

} // namespace convoy::portable
