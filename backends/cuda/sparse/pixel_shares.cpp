#include "cuda/sparse/pixel_shares.hpp"

#include <algorithm>

namespace convoy::cuda {

PixelShares::PixelShares(const ImageSize& output, bool is_sparse, std::int32_t most_blocks, std::int32_t multiple)
    : size(output), pixels(output), words(tile_grid(output, 1, 32)),
      word_count(output.images * output.height * output.mask_words()), share_multiple(multiple) {
    const auto blocks = static_cast<std::int32_t>(blocks_for(output.pixels(), multiple, most_blocks));
    const std::int32_t fewest_groups = is_sparse ? divide_up(word_count, chunks * 32) : 1;
    members = Divisor(std::max(blocks / fewest_groups, 1));
    groups = Divisor(is_sparse ? std::min(blocks / members.value(), divide_up(word_count, 32)) : 1);
    passes = is_sparse ? divide_up(divide_up(word_count, chunks * 32), groups.value()) : 1;
}

} // namespace convoy::cuda
