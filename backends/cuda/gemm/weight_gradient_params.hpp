#pragma once

#include "cuda/gemm/gemm_params.hpp"
#include "reference/gradients/gradient_tasks.hpp"

namespace convoy::cuda {

/// A block sums one step of the depth by this many bytes of filters, over its part of the tiles of pixels.
inline constexpr int gradient_filter_bytes = 2 * step_bytes;
inline constexpr int gradient_shared_bytes = tile_pixels * (step_bytes + gradient_filter_bytes);

/// In float32 each half of a block sums half of a tile's pixels, and the halves count as splits of their own.
CONVOY_PORTABLE constexpr int gradient_halves(int element_bytes) { return element_bytes == 4 ? 2 : 1; }

struct WeightGradientParams {
    PixelTiles tiles;
    PixelRows gradient; ///< Of the output.
    const DepthVector* vectors;
    std::int32_t group_filters, split_tiles;
    /// A block's number counts steps, then filter tiles, then groups, then splits of the pixels.
    Divisor steps, filter_tiles, groups;
    float* sums; ///< [block][half][filter of the tile][value of the step]
};

template <class Sources> struct WeightGradientParamsWith {
    WeightGradientParams gemm;
    Sources sources;
};

/// A task for each value of one split: adds the splits in turn, and stores the result at its place in the weight.
struct WeightGradientTotal {
    const float* sums;
    const WeightVector* vectors;
    std::int32_t splits, halves, groups, filter_tiles, steps, group_filters, vector_values;
    ImageView output;

    CONVOY_PORTABLE std::int32_t step_values() const { return vector_values * step_vectors; }
    CONVOY_PORTABLE std::int32_t block_values() const { return 2 * step_values() * step_values(); }
    CONVOY_PORTABLE std::int64_t count() const { return std::int64_t{groups} * filter_tiles * steps * block_values(); }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const auto block = static_cast<std::int32_t>(index / block_values());
        const auto within = static_cast<std::int32_t>(index - std::int64_t{block} * block_values());
        const std::int32_t group = block / steps / filter_tiles;
        const std::int32_t filter = block / steps % filter_tiles * 2 * step_values() + within / step_values();
        const std::int32_t value = within % step_values();
        const WeightVector vector =
            vectors[(std::int64_t{group} * steps + block % steps) * step_vectors + value / vector_values];
        if (filter >= group_filters || value % vector_values >= vector.count) {
            return;
        }
        const float* first = sums + std::int64_t{block} * halves * block_values() + within;
        float total = 0;
        for (int split = 0; split < splits; ++split, first += count() * halves) {
            total += halves == 2 ? first[0] + first[block_values()] : first[0];
        }
        store(output.data, output.dtype,
              output.offset({group * group_filters + filter, vector.row, vector.column},
                            vector.channel + value % vector_values),
              total);
    }
};

/// An `OutputGradient` as a pixel formula.
struct ActivatedGradient {
    OutputGradient source;
    std::int32_t channels; ///< Past them it gives zeros.

    template <class Real> CONVOY_PORTABLE Chunk<Real> at(Pixel pixel, ChannelRange range) const {
        range = chunk_range(range.first / chunk_channels, channels);
        Chunk<Real> values = load_chunk<Real>(source.gradient, pixel, range);
        const Chunk<Real> outputs = load_chunk<Real>(source.output, pixel, range);
        CONVOY_FOR_CHUNK (i) {
            values[i] = source.through(values[i], outputs[i]);
        }
        return values;
    }
};

/// A task for each channel of each run of `run_length` rows: their sum. Repeated, it gives a bias's gradient.
struct ChannelSums {
    static constexpr int run_length = 64;

    TypedData rows, sums;
    std::int64_t row_count, row_stride, channels, sum_channel_stride;

    CONVOY_PORTABLE std::int64_t runs() const { return divide_up<std::int64_t>(row_count, run_length); }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t first = index / channels * run_length, channel = index % channels;
        const int count = static_cast<int>(smaller<std::int64_t>(run_length, row_count - first));
        const float total = with_storage_type(rows.dtype, [&](auto type) {
            const auto* values = static_cast<const decltype(type)*>(rows.data) + first * row_stride + channel;
            float sum = 0;
            for (int row = 0; row < count; ++row) {
                sum += static_cast<float>(widen(values[row * row_stride]));
            }
            return sum;
        });
        sums.set(index / channels * channels + channel * sum_channel_stride, total);
    }
};

} // namespace convoy::cuda
