#pragma once

#include "cuda/ops/pictures/picture_conv.hpp"

#include <optional>

namespace convoy::cuda {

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
