#pragma once

#include "cuda/sparse/partition.hpp"

#include <optional>

namespace convoy::cuda {

/// The first convolution as a product of float16 matrices, whatever the output's type.
///
/// A tap is four terms: `(sample - centre) / 256` for each channel, which float16 holds exactly, and a 1 that carries
/// what is left of the offsets. Padding is four zeros. The gains are in the weights, which are scaled to fill float16's
/// range, and come in two *parts* where one would round too much. A *step* is four taps, one for each lane of a quad.
///
/// A warp takes a *unit*: 16 pixels by one or two *groups* of 32 filters. With up to 16 filters it takes two *sets* of
/// 16 pixels, each multiplied into its own half of the group, so that every lane still ends with eight results.
struct PictureConvShape {
    static constexpr int set_pixels = 16, group_filters = 32, step_taps = 4, longest_side = 15;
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

    /// The constants are the weights as [slice][set][step][part][group][half][lane], a `Finish` for each chunk of
    /// filters, and the taps.
    CONVOY_PORTABLE std::int32_t finishes_at() const { return slices * sets * steps * parts * groups * fragment_bytes; }
    CONVOY_PORTABLE std::int32_t taps_at() const {
        return finishes_at() + slices * groups * group_filters / chunk_channels * static_cast<int>(sizeof(Finish));
    }
    CONVOY_PORTABLE std::int32_t bytes() const { return taps_at() + steps * step_taps * static_cast<int>(sizeof(Tap)); }
};

struct PictureConvParams {
    PixelPartition partition; ///< Its view is numbered.
    StagedConstants packed;
    PictureConvShape shape;
    Divisor slices;
    std::int32_t finishes_at, taps_at;
    const std::uint8_t* samples; ///< Rounded down to a word.
    std::int32_t first_byte, image_bytes, row_bytes, channels;
    Window window;
    /// Pairs of float16 that take `1024 + sample` to its term, once that is divided by 256.
    std::uint32_t first_shifts, last_shifts;
    Activation activation;
};

KernelFunction<PictureConvParams> picture_conv_kernel(DType dtype, const PictureConvShape& shape);

/// A dense `PictureConvParams` on colour pictures whose rows are whole words. A block turns the samples under a tile of
/// the output into terms once, in shared memory, so its windows need no test for the picture's edges.
struct PictureTileParams {
    static constexpr int tile_rows = 8, tile_columns = 64;
    static constexpr int term_bytes = 8; ///< Of a pixel.

    PictureConvParams conv;
    Divisor column_tiles, row_tiles;
    /// The pixels that a tile's windows read, in rows of groups of four that start on a word.
    std::int32_t rows;
    Divisor row_quads;

    std::int32_t shared_bytes() const { return rows * row_quads.value() * 4 * term_bytes; }
};

/// Nothing if the kernel cannot take this call. `conv.partition` needs only its target.
std::optional<PictureTileParams> picture_tiles_for(const PictureConvParams& conv);
void launch_picture_tiles(const Launch& launch, const PictureTileParams& params);

} // namespace convoy::cuda
