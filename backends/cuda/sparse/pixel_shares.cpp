#include "cuda/sparse/pixel_shares.hpp"

#include <algorithm>

namespace convoy::cuda {

PixelShares::PixelShares(const ImageSize& output, bool is_sparse, std::int32_t most_blocks)
    : size(output), pixels(output), words(tile_grid(output, 1, 32)),
      word_count(output.images * output.height * output.mask_words()) {
    const auto blocks = static_cast<std::int32_t>(blocks_for(output.pixels(), multiple, most_blocks));
    const std::int32_t fewest_groups = is_sparse ? divide_up(word_count, +group_words) : 1;
    const std::int32_t most_groups = is_sparse ? divide_up(word_count, +chunk_words) : 1;
    members = std::max(blocks / fewest_groups, 1);
    groups = Divisor(std::clamp(blocks / members, fewest_groups, most_groups));
    group_multiple = Divisor(std::int64_t{members} * multiple);
}

} // namespace convoy::cuda
