#pragma once

#include "cuda/sparse/partition.hpp"
#include "cuda/sparse/work_list.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda::separable {

/// A thread computes a square of output pixels, a *tile*, for two hidden channels. A warp takes four tiles, a
/// *quad*, and 16 hidden channels, a *slab*.
inline constexpr int tile_side = 4, quad_tiles = 4, slab_channels = 16;

using ListedTile = DirtyTile<tile_side>;
using Tiles = TileList<tile_side>;

/// Where the packed constants lie. A slab has its expansion's fragments for each step of 16 input channels, and then a
/// pair of floats for each 8 lanes: the expansion's biases, the depthwise biases, and each tap. After the slabs, each
/// 16 filters have their projection's fragments for each slab, and last come the projection's biases.
struct SeparableShape {
    static constexpr int fragment_bytes = 512, pair_bytes = 64;

    DType dtype;
    std::int32_t channels, hidden, filters, taps;
    bool expands;

    CONVOY_PORTABLE std::int32_t steps() const { return divide_up(channels, 16); }
    CONVOY_PORTABLE std::int32_t slabs() const { return divide_up(hidden, slab_channels); }
    CONVOY_PORTABLE std::int32_t filter_groups() const { return divide_up(filters, 16); }
    CONVOY_PORTABLE std::int32_t pairs_at() const { return expands ? steps() * fragment_bytes : 0; }
    CONVOY_PORTABLE std::int32_t slab_bytes() const { return pairs_at() + (2 + taps * taps) * pair_bytes; }
    CONVOY_PORTABLE std::int32_t projection_at() const { return slabs() * slab_bytes(); }
    CONVOY_PORTABLE std::int32_t biases_at() const {
        return projection_at() + filter_groups() * slabs() * fragment_bytes;
    }
    CONVOY_PORTABLE std::int32_t bytes() const { return biases_at() + filter_groups() * 16 * 4; }
};

/// The input pixels that a tile reads. They are taken in pairs along each row.
struct TileHalo {
    int taps, stride;

    CONVOY_PORTABLE constexpr int side() const { return (tile_side - 1) * stride + taps; }
    CONVOY_PORTABLE constexpr int row_pairs() const { return divide_up(side(), 2); }
    CONVOY_PORTABLE constexpr int pairs() const { return side() * row_pairs(); }
    /// Of a quad's halos, for 16 channels.
    CONVOY_PORTABLE constexpr int step_bytes() const { return pairs() * 256; }
};

struct SeparableParams {
    static constexpr int max_threads = 512, max_quads = 16;
    static constexpr int quad_pixels = quad_tiles * tile_side * tile_side;
    /// Of a quad, for a slab or for 16 filters.
    static constexpr int quad_bytes = quad_pixels * 16 * 2;

    CONVOY_PORTABLE bool is_sparse() const { return changes.output != nullptr; }

    /// With a block for each quad, a sparse run needs no list: each block grows the masks for its own.
    Tiles list;
    PixelRows input, output, residual;
    bool is_aligned; ///< The output and the residual are.
    Window window;
    Activation expansion_activation, depthwise_activation, activation, residual_activation;

    const char* packed;
    bool packed_by_this_run;
    SeparableShape shape;
    std::int32_t steps, slab_bytes, pairs_at, projection_at, biases_at; ///< The shape's.
    Divisor slabs, filter_groups, blocks;

    std::int32_t batch_tiles;
    // Offsets in the shared memory. The halos come first, and later the values that wait to be published lie there.
    // Each pixel has a sum of how far it moved.
    std::int32_t hidden_at, sums_at, constants_at;

    MaskChanges changes;
};

/// Null when there is none for the window.
KernelFunction<SeparableParams> separable_kernel(DType dtype, TileHalo halo);

} // namespace convoy::cuda::separable
