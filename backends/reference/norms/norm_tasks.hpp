#pragma once

// A norm is tasks that leave its statistics in the scratch, and then a pixel formula that applies them.

#include "reference/math/activate.hpp"
#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"
#include "reference/views/thread_group.hpp"

namespace convoy::portable {

/// Two numbers for each line of values. The first is their mean. The second is the sum of their squared differences
/// from it, and after the last task the scale.
struct Moments {
    TypedData means, spreads;
};

template <class Real> CONVOY_PORTABLE Real scale_of(Real squares, Real count, float epsilon) {
    return 1 / std::sqrt(squares / count + epsilon);
}

CONVOY_PORTABLE Pixel pixel_numbered(std::int32_t image, std::int64_t number, std::int32_t width) {
    return {image, static_cast<std::int32_t>(number / width), static_cast<std::int32_t>(number % width)};
}

/// A task for each pixel of a `LayerNorm`.
struct PixelMomentsTask {
    static constexpr int partial_sums = 16;

    ImageView input;
    ImageSize size;
    Moments output;
    float epsilon;
    bool subtracts_mean;

    template <class Real, class Add> CONVOY_PORTABLE Real total(Pixel pixel, Add add) const {
        Real sums[partial_sums] = {};
        for (std::int32_t first = 0; first < size.channels; first += partial_sums) {
            CONVOY_UNROLL
            for (int i = 0; i < partial_sums; ++i) {
                sums[i] = first + i < size.channels ? add(sums[i], input.at<Real>(pixel, first + i)) : sums[i];
            }
        }
        CONVOY_UNROLL
        for (int half = partial_sums / 2; half > 0; half /= 2) {
            CONVOY_UNROLL
            for (int i = 0; i < half; ++i) {
                sums[i] += sums[i + half];
            }
        }
        return sums[0];
    }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t plane = std::int64_t{size.height} * size.width;
        const Pixel pixel = pixel_numbered(static_cast<std::int32_t>(index / plane), index % plane, size.width);
        const auto count = static_cast<Real>(size.channels);
        const Real mean = subtracts_mean ? total<Real>(pixel, [](Real sum, Real x) { return sum + x; }) / count : 0;
        const Real squares = total<Real>(pixel, [mean](Real sum, Real x) { return fused(x - mean, x - mean, sum); });
        output.means.set(index, mean);
        output.spreads.set(index, scale_of(squares, count, epsilon));
    }
};

/// A task for each chunk of channels of each block of a `GroupNorm`'s pixels. The output is [image][block][channel].
struct BlockMomentsTask {
    static constexpr std::int32_t block = 256;

    ImageView input;
    ImageSize size;
    Moments output;
    std::int64_t blocks; ///< Of one image.

    template <class Real, class ThreadGroup = SingleThread>
    CONVOY_PORTABLE void run(std::int64_t index, ThreadGroup threads = {}) const {
        const std::int32_t chunks = divide_up(size.channels, chunk_channels);
        const ChannelRange range = chunk_range(static_cast<std::int32_t>(index % chunks), size.channels);
        const std::int64_t line = index / chunks, first = line % blocks * block;
        const Pixel start = pixel_numbered(static_cast<std::int32_t>(line / blocks), first, size.width);
        const auto count =
            static_cast<std::int32_t>(smaller<std::int64_t>(std::int64_t{size.height} * size.width - first, block));
        const auto total = [&](auto add) {
            Chunk<Real> sums{};
            for (std::int32_t step = threads.rank; step < count; step += threads.size) {
                const std::int32_t column = start.column + step;
                const Pixel pixel{start.image, start.row + column / size.width, column % size.width};
                const Chunk<Real> values = load_chunk<Real>(input, pixel, range);
                CONVOY_FOR_CHUNK (i) {
                    sums[i] = add(sums[i], values[i], i);
                }
            }
            CONVOY_FOR_CHUNK (i) {
                sums[i] = threads.reduce(BinaryKind::add, sums[i]);
            }
            return sums;
        };
        Chunk<Real> means = total([](Real sum, Real x, int /*i*/) { return sum + x; });
        CONVOY_FOR_CHUNK (i) {
            means[i] /= static_cast<Real>(count);
        }
        const Chunk<Real> squares =
            total([&](Real sum, Real x, int i) { return fused(x - means[i], x - means[i], sum); });
        CONVOY_FOR_CHUNK (i) {
            if (threads.rank == 0 && i < range.count) {
                output.means.set(line * size.channels + range.first + i, means[i]);
                output.spreads.set(line * size.channels + range.first + i, squares[i]);
            }
        }
    }
};

/// Merges the moments of `parts` lines into those of the whole. The input is [outer][part][inner], and there is a task
/// for each [outer][inner].
struct MergeMomentsTask {
    Moments input, output;
    std::int64_t parts, inner;
    std::int64_t part_values, values; ///< In each part but the last, and in all.
    /// A last task gives the scale, and writes its results this many times over. Zero in any other.
    std::int32_t copies;
    float epsilon;

    template <class Real, class ThreadGroup = SingleThread>
    CONVOY_PORTABLE void run(std::int64_t index, ThreadGroup threads = {}) const {
        const std::int64_t first = index / inner * parts * inner + index % inner;
        const auto count = static_cast<Real>(values), usual = static_cast<Real>(part_values);
        const auto last = static_cast<Real>(values - (parts - 1) * part_values);
        // The means are summed as differences from the first, which are small.
        const Real origin = input.means.at<Real>(first);
        Real sum = 0, squares = 0;
        for (std::int64_t part = threads.rank; part < parts; part += threads.size) {
            sum = fused(input.means.at<Real>(first + part * inner) - origin, part + 1 < parts ? usual : last, sum);
        }
        const Real mean = origin + threads.reduce(BinaryKind::add, sum) / count;
        for (std::int64_t part = threads.rank; part < parts; part += threads.size) {
            const Real shift = input.means.at<Real>(first + part * inner) - mean;
            squares +=
                fused(shift * shift, part + 1 < parts ? usual : last, input.spreads.at<Real>(first + part * inner));
        }
        squares = threads.reduce(BinaryKind::add, squares);
        const Real spread = copies > 0 ? scale_of(squares, count, epsilon) : squares;
        for (std::int32_t copy = threads.rank, all = larger(copies, 1); copy < all; copy += threads.size) {
            output.means.set(index * all + copy, mean);
            output.spreads.set(index * all + copy, spread);
        }
    }
};

struct NormFormula {
    ImageView input;
    ImageView means, scales; ///< They broadcast over the channels, or over the pixels.
    ImageView gain, bias;
    Activation activation;

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        Chunk<Real> values = load_chunk<Real>(input, pixel, range);
        const Chunk<Real> mean = load_chunk<Real>(means, pixel, range), scale = load_chunk<Real>(scales, pixel, range);
        const Chunk<Real> gains = load_chunk<Real>(gain, {}, range), biases = load_chunk<Real>(bias, {}, range);
        CONVOY_FOR_CHUNK (i) {
            values[i] = fused((values[i] - mean[i]) * scale[i], gains[i], biases[i]);
        }
        activate(values.values, activation);
        return values;
    }
};

} // namespace convoy::portable
