#pragma once

#include "cuda/sparse/pixel_shares.hpp"

namespace convoy::cuda::gather {

/// The first warps list the pixels and multiply, and the others copy.
inline constexpr int consumer_warps = PixelShares::threads / 32, producer_threads = 128,
                     threads = PixelShares::threads + producer_threads;
/// A warp multiplies so many pixels at a time, or half as many when a block has few.
inline constexpr int warp_pixels = 32;
inline constexpr int max_sources = 8, max_taps = 32;
/// A *round* of the depth is four vectors of a pixel's window, or of a filter.
inline constexpr int round_vectors = 4, round_bytes = round_vectors * vector_bytes;
inline constexpr int tile_round_bytes = warp_pixels * round_bytes, ring_stages = 3;
/// A copying thread takes so many rounds of a pixel together.
inline constexpr int rounds_at_once = 6;
/// For a separable convolution: the taps that any window is padded to, and a warp's filters.
inline constexpr int separable_taps = 9, separable_filters = 32;
/// The kernel's shared memory beside that which `Params` lays out.
inline constexpr int most_static_bytes = 8 << 10;

/// How many adjacent filters a lane ends with.
constexpr int run_filters(int filters, int value_bytes) { return filters % 32 == 0 && value_bytes == 2 ? 8 : 4; }

/// A vector of the depth.
struct alignas(16) DepthEntry {
    std::uint32_t offset;  ///< In bytes from the window's first pixel.
    std::uint32_t tap_bit; ///< Zero for padding.
    std::int32_t bytes;
    std::int32_t source;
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
};

/// One axis of the window, over the upsampled sources.
struct TapAxis {
    std::int32_t input, stride, padding, taps;
    Divisor dilation;
    std::int32_t bits; ///< Of `WindowPlace::taps`, for each tap.
};

/// The quickest way to copy that suits all sources.
enum class Copies : std::int32_t {
    plain, ///< One source, of whole aligned vectors.
    aligned,
    unaligned,
};

/// The first half of a separable convolution. The rounds are then those of its channels, and the depth has its taps,
/// with offsets in pixels.
struct Depthwise {
    std::int32_t channels;
    Divisor rounds;
    Activation activation;
    std::int32_t weights_at; ///< Among the biases, as floats [round][bias and taps][channel].
};

/// A block describes a *segment* of its pixels at a time, and multiplies that in *batches*.
struct Params {
    /// Whether all of them are in shared memory at once. Otherwise they pass through a ring, as the windows do.
    CONVOY_PORTABLE bool weights_stay() const { return weight_rounds == rounds; }
    CONVOY_PORTABLE std::int32_t weight_bytes() const { return rounds * weight_round_bytes; }

    PixelShares shares;
    std::uint32_t likely_blocks; ///< The first so many usually get pixels.
    MaskChanges changes;
    TapAxis down, across;
    std::uint32_t first_column_taps;
    Copies copies;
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
    std::int32_t rounds, weight_round_bytes, bias_bytes, depth_bytes;
    std::int32_t weight_rounds; ///< In one copy.
    /// The shared memory starts with the weights.
    std::int32_t ring_at, stage_bytes, biases_at, depth_at, outputs_at, signposts_at, places_at;

    PixelRows output, residual;
    Activation activation, residual_activation;
    Depthwise depthwise;
};

/// For 16 or 32 filters in a warp.
template <class T> KernelFunction<Params> kernel_for(int filters);
KernelFunction<Params> separable_kernel(DType dtype);

} // namespace convoy::cuda::gather
