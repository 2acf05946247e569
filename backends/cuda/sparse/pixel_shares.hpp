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
    static constexpr int threads = 512, thread_words = 2, chunks = threads * thread_words / 32;

    PixelShares() = default;
    /// For at most `most_blocks`. A block's share is a multiple of `multiple` pixels.
    PixelShares(const ImageSize& output, bool is_sparse, std::int32_t most_blocks, std::int32_t multiple);

    std::int32_t blocks() const { return groups.value() * members.value(); }

    ImageSize size;
    PixelNumbering pixels, words;
    std::int32_t word_count = 0;
    Divisor groups, members, share_multiple;
    std::int32_t passes = 1; ///< In each, a group takes up to `chunks`.
};

} // namespace convoy::cuda
