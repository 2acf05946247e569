#pragma once

#include "cuda/sparse/mask_changes.hpp"
#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

/// A tile is a square of output pixels, and each of its rows is one byte of a mask.
inline constexpr int tile_side = 8;

struct alignas(16) DirtyTile {
    std::uint64_t pixels; ///< A byte for each row.
    std::int32_t number;
    float threshold;
};

/// Each block that lists tiles fills a segment of its own, so no counter has to be cleared first.
struct TileList {
    static constexpr int max_segments = 256;

    DirtyTile* tiles = nullptr;
    std::int32_t* lengths = nullptr; ///< One for each segment.
    std::int32_t segments = 0, segment_capacity = 0;
};

/// An output image, and which of its tiles a kernel computes: all of them, or those on a list.
struct TileTarget {
    ImageView view;
    ImageSize size;
    PixelNumbering numbering; ///< Of the tiles.
    std::int32_t count;

    // Unset in a dense run.
    TileList list;
    std::uint32_t* mask = nullptr; ///< Starts cleared.

    CONVOY_PORTABLE bool is_sparse() const { return mask != nullptr; }
};

/// From input masks to a list of tiles. A stack is the 8 mask words that lie above each other in 4 tiles.
struct TileListParams {
    static constexpr int threads = 512;
    static constexpr int round_stacks = threads / tile_side, stack_tiles = 32 / tile_side;

    MaskChanges changes;

    TileTarget target;
    PixelNumbering stacks;
    std::int32_t stack_count;
};

/// Once for each device, before the first launch.
void prepare_tile_list();
/// Writes the list, and clears the target's mask.
void launch_tile_list(const Launch& launch, const TileListParams& params);

} // namespace convoy::cuda
