#pragma once

// The convolution family as one implicit GEMM: output pixels by filters, over a depth of taps and channels.
// A block multiplies a tile of `tile_pixels` by up to 128 filters in steps of 128 bytes of depth. A loader fills the
// pixels' side of each step, an MMA policy multiplies, and one epilogue stores or publishes.

#include "cuda/sparse/pixel_target.hpp"
#include "reference/images/pixel_formulas.hpp"
#include "reference/views/strided_index.hpp"

namespace convoy::cuda {

enum class MmaKind {
    patch,     ///< As `warpgroup`, for dense windows at stride 1; see conv_patch_hopper.cu
    warpgroup, ///< Hopper's wgmma: float16, bfloat16 and TF32
    warp,      ///< mma: float16, and from sm_80 on bfloat16 and TF32
    split,     ///< wgmma at the accuracy of float32; see conv_split_hopper.cu
    fma,       ///< Float32 multiply-adds in the order of the depth, for true float32 and exact mode
};

inline constexpr int gemm_threads = 256;
inline constexpr int tile_pixels = 128;

inline constexpr int step_vectors = 8;
inline constexpr int step_bytes = vector_bytes * step_vectors;
inline constexpr int step_channels = step_bytes / 2; ///< In a 16-bit type.

/// Where a vector of a tile's row lies. Rotating the vectors by row spreads a column over the banks of shared memory,
/// in the pattern that wgmma calls the 128-byte swizzle.
CONVOY_PORTABLE constexpr int vector_offset(int row, int vector) {
    return row * step_bytes + (vector ^ (row % 8)) * vector_bytes;
}

/// Up to 16 bytes of the depth: adjacent channels of one source at one tap. The rest of it is zero.
struct alignas(16) DepthVector {
    std::int32_t row_offset, column_offset; ///< From the window's first tap, in input pixels.
    std::int32_t channel_bytes;             ///< From the source's first channel.
    std::int16_t source, bytes;
};

/// The same vector in a filter.
struct alignas(16) WeightVector {
    std::int32_t row, column, channel, count;
};

/// The pixels to compute, cut into tiles.
struct PixelTiles {
    PixelTarget target;
    /// A tile is a patch of an image rather than a run of pixels, so that neighbouring windows meet in the L1 cache.
    bool in_patches;

    PixelNumbering patches;

    static constexpr int patch_height = 16, patch_width = tile_pixels / patch_height;

    /// For a target with that many pixels to compute.
    CONVOY_PORTABLE std::int32_t count(std::int32_t pixels) const {
        return in_patches ? target.size.images * patches.height.value() * patches.width.value()
                          : divide_up(pixels, tile_pixels);
    }

    /// Its image is negative when the tile's row is unused.
    CONVOY_PORTABLE Pixel pixel(std::int32_t tile, int row, std::int32_t pixels) const {
        if (!in_patches) {
            const std::int32_t position = tile * tile_pixels + row;
            return position < pixels ? target.pixel(position) : Pixel{-1, 0, 0};
        }
        const Pixel patch = patches.pixel(tile);
        const Pixel own{patch.image, patch.row * patch_height + row / patch_width,
                        patch.column * patch_width + row % patch_width};
        return own.row < target.size.height && own.column < target.size.width ? own : Pixel{-1, 0, 0};
    }
};

/// The input pixels under the windows of a patch, at stride 1.
struct Halo {
    static constexpr int max_pixels = gemm_threads;
    std::int32_t height, width;

    CONVOY_PORTABLE static Halo of(const Window& window) {
        return {PixelTiles::patch_height + (window.rows.taps - 1) * window.rows.dilation,
                PixelTiles::patch_width + (window.columns.taps - 1) * window.columns.dilation};
    }
    CONVOY_PORTABLE int pixels() const { return height * width; }
    /// Whole groups of eight rows, so that the swizzle starts anew.
    CONVOY_PORTABLE int bytes() const { return round_up(pixels(), 8) * step_bytes; }
};

/// As many as leave room for the blocks that the registers allow.
CONVOY_PORTABLE constexpr int patch_weight_stages(int filters) {
    return filters <= 32 ? 5 : filters <= 64 ? 6 : filters <= 112 ? 4 : 3;
}

struct GemmParams {
    PixelTiles tiles;
    ConvEpilogue epilogue;
    const DepthVector* vectors; ///< [group][step][vector]
    const char* weights;        ///< [group][filter tile][step], each as it lies in shared memory
    const float* biases;        ///< [group][filter tile][filter]
    /// When set, takes the plain sums instead of the output, as [split][pixel][`padded_channels`].
    float* sums;
    std::int32_t padded_channels;
    std::int32_t group_filters, steps, split_steps;
    std::int32_t last_step_vectors;
    /// A block's number counts filter tiles, then groups, then splits of the depth, then tiles of pixels.
    Divisor filter_tiles, groups, splits;
};

template <class Sources> struct GemmParamsWith {
    GemmParams gemm;
    Sources sources;
};

/// One compiled width of tile.
struct GemmKernel {
    const void* function;
    int filters;
};

struct GemmKernels {
    GemmKernel widths[12]; ///< Narrowest first; the unused ones have no function.
    int stages;            ///< Of the pipeline, where copies are asynchronous. Otherwise there are two.
    int threads = gemm_threads;
};

/// The tile of sums is padded so that its columns spread over the banks too.
CONVOY_PORTABLE constexpr int sums_pitch(int filters) { return filters + 4; }
CONVOY_PORTABLE constexpr int stage_bytes(int filters) { return (tile_pixels + filters) * step_bytes; }

/// Where the GEMM's filters, taps and channels lie in a weight tensor, in elements. Gradients read it transposed.
struct WeightOrder {
    std::int64_t origin = 0;
    StridedIndex<1> filters;
    std::int64_t row_stride = 0, column_stride = 0, channel_stride = 0;

    std::int64_t filter_offset(std::int32_t filter) const { return origin + filters.offsets(filter).of[0]; }
    std::int64_t depth_offset(const WeightVector& vector, std::int32_t value) const {
        return vector.row * row_stride + vector.column * column_stride + (vector.channel + value) * channel_stride;
    }
};

/// Adds the splits of `GemmParams::sums` in turn, and applies the epilogue.
struct SumsFormula {
    const float* sums;
    std::int64_t split_stride;
    std::int32_t splits, padded_channels;
    PixelNumbering numbering;
    ConvEpilogue epilogue;

    template <class Real> CONVOY_PORTABLE Chunk<float> at(Pixel pixel, ChannelRange range) const {
        ImageView split{const_cast<float*>(sums) + std::int64_t{numbering.number(pixel)} * padded_channels, 0, 1};
        split.aligned = true;
        Chunk<float> total = load_chunk<float>(split, {}, range);
#ifdef __CUDA_ARCH__
#pragma unroll 4
#endif
        for (int index = 1; index < splits; ++index) {
            split.data = static_cast<float*>(split.data) + split_stride;
            const Chunk<float> part = load_chunk<float>(split, {}, range);
            CONVOY_FOR_CHUNK (i) {
                total[i] += part[i];
            }
        }
        epilogue.apply(total, pixel, range);
        return total;
    }
};

} // namespace convoy::cuda
