#pragma once

#include "cuda/gemm/gemm_params.hpp"
#include "cuda/ops/conv/tiles/tile_params.hpp"

#include <span>
#include <vector>

namespace convoy::cuda {

/// Which channels a `HaloVector` holds.
struct ChannelVector {
    std::int32_t image, image_channel, weight_channel, count;
};

std::vector<ChannelVector> channel_vectors(std::span<const std::int32_t> image_channels, DType dtype);

/// A halo's columns are sorted by their remainder, so that a tap reads adjacent ones at any stride.
std::int32_t place_in_row(std::int32_t column, std::int32_t width, std::int32_t stride);

/// Whether the halo under a tile is small, and no larger than the windows themselves would be.
bool has_compact_halo(const Window& window);

/// How a halo lies in shared memory, and how wgmma goes through it. A plane has a slot of up to 8 vectors for each
/// pixel, so that any 8 adjacent slots are a matrix.
struct HaloLayout {
    HaloLayout(const Window& window, std::span<const ChannelVector> vectors);

    HaloParams params{}; ///< Without addresses.
    std::vector<std::int32_t> tables;

    std::uint32_t high_descriptor = 0;
    std::vector<std::uint32_t> low_descriptors;
    std::vector<WeightVector> depth; ///< Two vectors for each descriptor.
};

} // namespace convoy::cuda
