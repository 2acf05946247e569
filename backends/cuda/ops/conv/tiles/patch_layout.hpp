#pragma once

#include "cuda/ops/conv/tiles/tile_params.hpp"

#include <span>
#include <vector>

namespace convoy::cuda {

/// Which channels a `PatchPiece` holds.
struct ChannelPiece {
    std::int32_t image, image_channel, weight_channel, count;
};

std::vector<ChannelPiece> channel_pieces(std::span<const std::int32_t> image_channels, DType dtype);

/// Whether the patch under a tile is small, and no larger than the windows themselves would be.
bool has_compact_patch(const Window& window);

/// How a patch lies in shared memory, and how wgmma goes through it. A plane has a slot of up to 8 pieces for each
/// pixel, so that any 8 adjacent slots are a matrix. With a stride, a row's pixels are sorted by their column's
/// remainder.
struct PatchLayout {
    PatchLayout(const Window& window, std::span<const ChannelPiece> pieces);

    PatchParams params{}; ///< Without addresses.
    std::vector<std::int32_t> tables;

    std::uint32_t high_descriptor = 0;
    std::vector<std::uint32_t> low_descriptors;
    std::vector<FilterPiece> depth; ///< Two pieces for each descriptor.
};

} // namespace convoy::cuda
