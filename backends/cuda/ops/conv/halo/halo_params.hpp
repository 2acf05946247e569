#pragma once

// The convolution for cards without wgmma. A *team* of warps takes a tile at a time. It copies the tile's halo to
// shared memory once, a *chunk* of the channels at a time, and each tap is then another start address for ldmatrix.

#include "cuda/ops/conv/tiles/tile_params.hpp"

namespace convoy::cuda::halo {

inline constexpr int max_warps = 16, max_stages = 4, max_sources = 16;
inline constexpr int max_side = 32; ///< Of a halo.
inline constexpr int tile_area = tile_side * tile_side;

struct Source {
    PixelRows rows;
    std::int32_t first_vector, channel_bytes;
};

/// A pixel of a halo.
struct alignas(8) Slot {
    std::uint32_t distance; ///< From the first, in the image's pixels.
    /// Its row plus its column times `column_factor`. Above those, times 2^12, is the offset of its first vector.
    std::uint32_t place;

    /// Subtracting two places leaves the sign of the rows' difference and that of the columns' in these bits.
    static constexpr int column_factor = 4 * max_side, signs = 2 * max_side * (1 + column_factor);
};

/// The depth goes by *units*: two vectors of the channels at one column of the window, through all of its rows.
struct Params {
    TileTarget target;
    Window window;
    ConvEpilogue epilogue;
    std::int32_t source_count;
    Source sources[max_sources];

    Divisor halo_width;
    std::int32_t halo_height, slots, row_bytes, halo_bytes;
    std::uint8_t column_places[max_side]; ///< From `place_in_row`.

    std::int32_t vectors, units; ///< Of the whole depth. The vectors are an even number.
    std::int32_t chunk_shift;    ///< A chunk has two to this power of vectors.
    std::int32_t chunks, chunk_units;

    /// A team has a warp for each part of the block's filters, and for each split of the depth. With several splits, a
    /// team takes only one tile.
    Divisor team_warps, parts;
    std::int32_t splits, teams;
    /// The block may end with some warps for each team that only copy. Otherwise the team's own warps do.
    bool has_copiers;
    Divisor copying_warps; ///< Of a team.
    Divisor filter_blocks;
    std::int32_t tile_blocks;

    std::int32_t stages;
    /// The block's weights stay in shared memory, and its teams never wait for each other. Otherwise each stage has a
    /// chunk of them.
    bool keeps_weights;
    bool weights_are_constant;
    const char* weights; ///< As vectors [block of filters][unit][row of the window][8 filters][vector][filter].
    const float* biases;
    std::int32_t tap_bytes, unit_bytes; ///< Of a block's weights.

    /// The shared memory starts with the halos, as [stage][team].
    std::int32_t weights_at, biases_at, vectors_at, slots_at, units_at, steps_at;
};

/// Whether a window has three adjacent rows at stride 1, so that the rows of a tile share what they load.
CONVOY_PORTABLE bool shares_rows(const Window& window) {
    return window.rows.taps == 3 && window.rows.stride == 1 && window.rows.dilation == 1;
}

/// A warp of 32 filters that has only up to 16 is *narrow*, and skips the upper half of its sums. With runs of 8, a
/// quad's first two lanes sum the first four filters of their runs, and the other two lanes sum the second four.
CONVOY_PORTABLE constexpr bool is_narrow(int warp_filters, std::int32_t filters_left) {
    return warp_filters == 32 && filters_left <= 16;
}

/// For 16 or 32 filters in a warp. A float stands for TF32.
template <class T> KernelFunction<Params> kernel_for(int filters);

} // namespace convoy::cuda::halo
