#pragma once

#include "cuda/sparse/pixel_shares.hpp"

namespace convoy::cuda::gather {

/// The first warps multiply, and the others copy.
inline constexpr int threads = PixelShares::threads, consumer_warps = 12,
                     producer_threads = threads - consumer_warps * 32;
/// A warp multiplies so many pixels at a time, or half as many when a block has few.
inline constexpr int warp_pixels = 32;
inline constexpr int max_sources = 8, max_taps = 32;
/// A *round* of the depth is four vectors of a pixel's window, or of a filter.
inline constexpr int round_vectors = 4, round_bytes = round_vectors * vector_bytes;
inline constexpr int ring_stages = 3;
/// The kernel's shared memory beside that which `Params` lays out.
inline constexpr int most_static_bytes = 8 << 10;

/// How many adjacent filters a lane ends with.
constexpr int run_filters(int filters, int value_bytes) { return filters % 32 == 0 && value_bytes == 2 ? 8 : 4; }

/// A vector of the depth.
struct alignas(16) DepthEntry {
    std::int64_t offset;   ///< In bytes from the window's first pixel.
    std::uint32_t tap_bit; ///< Zero for padding.
    std::int32_t bytes;
};

/// An output pixel's window in one source.
struct alignas(16) WindowPlace {
    const char* first;  ///< Where its first pixel would be, inside the image or not.
    std::uint32_t taps; ///< A bit for each that lies inside.
};

struct alignas(8) OutputPixel {
    std::int32_t number; ///< Negative for none.
    float threshold;
};

struct Source {
    PixelRows rows;
    std::int32_t height, width;
    Divisor row_repeats, column_repeats;
    std::int32_t first_round, end_round;
    bool has_whole_vectors; ///< They are also aligned.
};

/// A block describes a *segment* of its pixels at a time, and multiplies that in *batches*.
struct Params {
    PixelShares shares;
    MaskChanges changes;
    Window window;
    std::int32_t source_count;
    Source sources[max_sources];

    /// The warps of a *team* take the same pixels, and a kernel's `filters` each.
    Divisor team_warps;
    std::int32_t batch_pixels, segment_pixels;
    /// The rounds in a stage, by the number of tiles in a batch.
    std::uint16_t stage_rounds[consumer_warps + 1];

    const DepthEntry* depth;
    /// As vectors [round][8 filters][vector][filter], followed by the biases.
    const char* weights;
    bool weights_are_constant;
    std::int32_t rounds, weight_round_bytes, bias_bytes;
    /// The shared memory starts with the ring.
    std::int32_t stage_bytes, biases_at, depth_at, outputs_at, places_at;

    PixelRows output, residual;
    Activation activation, residual_activation;
};

/// For 16 or 32 filters in a warp.
template <class T> KernelFunction<Params> kernel_for(int filters);

} // namespace convoy::cuda::gather
