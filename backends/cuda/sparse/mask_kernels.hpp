#pragma once

#include "cuda/sparse/mask_changes.hpp"
#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

/// The steps from input masks to a list of dirty pixels. A thread takes a word of the output's mask.
struct DirtyListParams {
    static constexpr int threads = 1024;

    MaskChanges changes;
    bool is_last = true;

    std::int32_t words;
    Divisor row_words, height;
    std::int32_t width;

    std::uint32_t* dirty;
    std::int32_t* block_counts;
    std::int32_t* list;
    std::int32_t* list_length;
};

/// Grows the sources into `dirty`. The last step also writes the list, in row order, and clears the output's mask.
void launch_dirty_list(const Launch& launch, const DirtyListParams& params);

} // namespace convoy::cuda
