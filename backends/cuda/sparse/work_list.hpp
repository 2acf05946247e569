#pragma once

// A work list names the parts of an output that a sparse run computes: the dirty pixels in row order, or the tiles
// that hold any, in no order.

#include "cuda/sparse/mask_changes.hpp"
#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

/// The output's mask, cut into stacks. A stack is as many words above each other as a list's tiles have rows.
struct MaskStacks {
    MaskStacks() = default;
    MaskStacks(const MaskChanges& masks, const ImageSize& output, int side)
        : changes(masks), size(output), numbering(tile_grid(output, side, 32)),
          count(output.images * numbering.height.value() * numbering.width.value()) {}

    /// The first pixel of a mask word, where each stack is one word. An index past the end gives the last word's.
    CONVOY_PORTABLE Pixel origin(std::int32_t word) const {
        const Pixel stack = numbering.pixel(smaller(word, count - 1));
        return {stack.image, stack.row, stack.column * 32};
    }

    MaskChanges changes;
    ImageSize size; ///< Of the output.
    PixelNumbering numbering;
    std::int32_t count;
};

struct PixelListParams {
    static constexpr int threads = 1024;

    MaskStacks words;
    std::uint32_t* dirty; ///< The grown mask.

    // Null when only `dirty` is wanted.
    std::int32_t* block_counts = nullptr;
    std::int32_t* list = nullptr;
    std::int32_t* list_length = nullptr;
};

/// A square of output pixels, 4 or 8 on a side.
template <int Side> struct alignas(16) DirtyTile {
    using Bits = std::conditional_t<Side == 8, std::uint64_t, std::uint32_t>;

    Bits pixels; ///< `Side` bits for each row.
    std::int32_t number;
    float threshold;
};

inline constexpr int max_sublists = 256;

/// An output's tiles, and a list of the dirty ones. Each block that lists them fills a sublist of its own, so no
/// counter has to be cleared first.
template <int Side> struct TileList {
    /// A block takes `round_stacks` at once, with a thread for each word.
    static constexpr int round_stacks = 64, threads = round_stacks * Side, stack_tiles = 32 / Side;

    ImageSize size;           ///< Of the output.
    PixelNumbering numbering; ///< Of the tiles.
    std::int32_t count;       ///< Of all the tiles.

    // Unset when no list is made.
    DirtyTile<Side>* tiles = nullptr;
    std::int32_t* lengths = nullptr; ///< One for each sublist.
    std::int32_t sublists = 0, sublist_capacity = 0;
};

template <int Side> struct TileListParams {
    MaskStacks stacks;
    TileList<Side> list;
};

/// Once for each device, before the first launch.
template <int Side> void prepare_tile_list();

// Each grows the input masks, writes its list, counts the recomputed pixels and clears the output's mask.
void launch_work_list(const Launch& launch, const PixelListParams& params);
template <int Side> void launch_work_list(const Launch& launch, const TileListParams<Side>& params);

} // namespace convoy::cuda
