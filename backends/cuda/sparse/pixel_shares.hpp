#pragma once

#include "cuda/sparse/mask_changes.hpp"
#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

/// How the blocks of one launch get equal shares of an output's dirty pixels, with no list kernel before them.
///
/// The mask is cut into *chunks* of 32 words, which are dealt in turn to *groups* of blocks. Every block of a group
/// grows all of the group's words and counts their pixels, and then takes its own run of those. So the blocks of a
/// group get equal work without communicating, and each group gets a part of every image.
struct PixelShares {
    static constexpr int threads = 384, thread_words = 2, group_words = threads * thread_words, chunk_words = 32;
    /// A block's share is a multiple of so many pixels.
    static constexpr int multiple = 16;
    /// A block has one for each pixel that it takes at a time. They lead to the pixels' words, and start and end as
    /// zero.
    using Signpost = std::uint16_t;

    PixelShares() = default;
    /// For at most `most_blocks`, unless the mask has more than `group_words` for each.
    PixelShares(const ImageSize& output, bool is_sparse, std::int32_t most_blocks);

    std::int32_t blocks() const { return groups.value() * members; }

    ImageSize size;
    PixelNumbering pixels, words;
    std::int32_t word_count = 0, members = 1;
    Divisor groups, group_multiple;
};

} // namespace convoy::cuda
