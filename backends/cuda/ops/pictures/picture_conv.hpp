#pragma once

#include "cuda/sparse/partition.hpp"

namespace convoy::cuda {

/// The first convolution as a product of float16 matrices, whatever the output's type.
///
/// A tap is four terms: `(sample - centre) / 256` for each channel, which float16 holds exactly, and a 1 that carries
/// what is left of the offsets. Padding is four zeros. The gains are in the weights, which are scaled to fill float16's
/// range, and come in two *parts* where one would round too much. A *step* is four taps, one for each lane of a quad.
///
/// A warp takes a *unit*: 2x8 pixels by one or two *groups* of 32 filters. With up to 16 filters it takes two *sets* of
/// those pixels, each multiplied into its own half of the group, so that every lane still ends with eight results.
struct PictureConvShape {
    static constexpr int group_filters = 32, step_taps = 4, longest_side = 15;
    static constexpr int steps_at_once = 3; ///< Their loads are in flight together.
    /// The weights of one step, set, part and group.
    static constexpr int fragment_bytes = group_filters * step_taps * 4 * 2;

    /// Where a tap lies from its window's first byte. Its bits are its row, and 16 plus its column.
    struct alignas(8) Tap {
        std::int32_t offset;
        std::uint32_t bits;
    };
    /// A result is `sum * scale + bias`.
    struct alignas(16) Finish {
        float scales[chunk_channels], biases[chunk_channels];
    };

    std::int32_t sets, groups; ///< Of a unit.
    std::int32_t slices;       ///< The units that a pixel's filters need.
    std::int32_t steps, parts;

    /// The constants are the weights as [slice][part][step][set][group][half][lane], a `Finish` for each chunk of
    /// filters, and the taps.
    CONVOY_PORTABLE std::int32_t finishes_at() const { return slices * sets * steps * parts * groups * fragment_bytes; }
    CONVOY_PORTABLE std::int32_t taps_at() const {
        return finishes_at() + slices * groups * group_filters / chunk_channels * static_cast<int>(sizeof(Finish));
    }
    CONVOY_PORTABLE std::int32_t padded_taps() const { return round_up(steps, +steps_at_once) * step_taps; }
    CONVOY_PORTABLE std::int32_t bytes() const { return taps_at() + padded_taps() * static_cast<int>(sizeof(Tap)); }
};

/// A warp takes a *tile* of the output at a time. A *stack* is the four tiles in the width of a mask's word.
struct PictureConvParams {
    static constexpr int threads = 512, tile_rows = 4, tile_columns = 8;
    static constexpr int run_stacks = 4; ///< A block takes so many adjacent ones, whose masks share sectors.

    MaskedTarget target;
    PixelNumbering parts; ///< The tiles, or in a sparse run the stacks.
    std::int32_t part_count;
    const void* constants;
    PictureConvShape shape;
    std::int32_t finishes_at, taps_at;
    const std::uint8_t* samples; ///< Rounded down to a word.
    std::int32_t first_byte, image_bytes, row_bytes, channels;
    std::uint32_t window_bytes; ///< From a window to the one below.
    std::uint32_t pixel_bytes;  ///< From a pixel of the output to the next.
    /// A tile is *plain* when its first window starts within so many of the picture's rows and columns. Then its
    /// windows are clear of the edges and whole words above each other, and its results are whole aligned chunks.
    std::uint32_t plain_rows, plain_columns;
    Window window;
    /// Pairs of float16 that take `1024 + sample` to its term, once that is divided by 256.
    std::uint32_t first_shifts, last_shifts;
    Activation activation;
};

KernelFunction<PictureConvParams> picture_conv_kernel(DType dtype, const PictureConvShape& shape, bool is_sparse);

} // namespace convoy::cuda
