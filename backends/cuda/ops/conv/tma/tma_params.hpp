#pragma once

// Convolution on Hopper as a pipeline in each multiprocessor. One warpgroup has the TMA unit bring weights and
// pixels, or itself gathers the pixels of a list. Two warpgroups multiply, and finish their sums in registers.

#include "cuda/gemm/gemm_params.hpp"

#include <cuda.h>

namespace convoy::cuda {

inline constexpr int tma_threads = 384;
inline constexpr int tma_max_sources = 12;
inline constexpr int tma_max_taps = 16; ///< Along each axis.
inline constexpr int tma_max_tile_pixels = 512;
inline constexpr int tma_max_stages = 32;
/// The pixels of one wgmma.
inline constexpr int block_pixels = 64;

/// Stages in shared memory that are filled and used in turn.
struct StageRing {
    Divisor stages;
    std::int32_t stage_vectors;
};

/// The order in which the TMA unit goes through the output's pixels.
///
/// At stride 1 the taps of a window's row share one load, and each starts a few positions further into it. A row of the
/// image then has positions beyond its last pixel, which hold the padding, and whose sums are dropped.
struct WindowWalk {
    Divisor row_positions;
    std::int32_t positions;
    std::int32_t shared_taps;
    std::int32_t step_loads;     ///< For each step's worth of channels.
    std::int32_t load_positions; ///< A tile's, and those that its last window reaches.
};

struct TmaTiling {
    std::int32_t tile_pixels;
    /// Each warpgroup takes half of every tile. Otherwise they take turns, and one finishes while the other multiplies.
    bool shares_tiles;
    Divisor filter_tiles;
    std::int32_t steps;
    std::int32_t pixel_bytes; ///< In a stage: 32, 64 or 128.
    StageRing pixels, weights;
    /// A block has one tile of filters, whose steps all fit the ring.
    bool keeps_weights;
    WindowWalk walk;
};

/// What a run computes. A block takes every so many tiles, and tiles count filters before pixels.
struct TileWork {
    bool gathers;
    std::int32_t positions, tiles;

    struct Tile {
        std::int32_t first_position, filter_tile;
    };
    CONVOY_PORTABLE Tile tile(const TmaTiling& tiling, std::int32_t index) const {
        const std::int32_t filter_tile = tiling.filter_tiles.split(index);
        return {index * tiling.tile_pixels, filter_tile};
    }
};

struct TmaSource {
    PixelRows rows;
    std::int32_t channels;
    /// The factors by which it is read upsampled. Only a gathered window of one tap takes any but 1.
    Divisor row_repeats, column_repeats;
    /// Its own size, and whether no source of that size comes just before it.
    std::int32_t height, width;
    bool changes_size;
};

struct TmaConvParams {
    PixelTarget target;
    PixelRows output, residual; ///< The second has no data when there is none.
    Activation activation, residual_activation;
    Window window;
    TmaTiling tiling;
    const char* weights;
    const float* biases;
    /// The kernel may read them while earlier ones still run.
    bool weights_are_constant;
    /// Fewer pixels than this are gathered. Otherwise all are computed, and those that are not dirty are dropped.
    std::int32_t gathers_below;
    std::int32_t source_count;
    TmaSource sources[tma_max_sources];
    CUtensorMap maps[tma_max_sources];
};

/// A warpgroup's part of a tile is `pixels` by `filters`.
struct TmaKernel {
    KernelFunction<TmaConvParams> function;
    int pixels, filters;
};

/// Such a kernel takes half of a multiprocessor's registers, which leaves room for the next one to start.
CONVOY_PORTABLE constexpr bool is_light(int pixels, int filters) { return pixels * filters <= 64 * 64; }

struct TmaKernels {
    TmaKernel shapes[16]; ///< The unused ones have no function.
};

TmaKernels float16_tma_kernels();
TmaKernels bfloat16_tma_kernels();

} // namespace convoy::cuda
