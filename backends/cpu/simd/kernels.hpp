#pragma once

// The vectorised inner loops, as plain functions on plain structs. They compute in float32, keep the order of
// operations of the formulas in reference/, and touch no memory but the elements that they are given. Strides count
// elements.

#include "reference/views/image_view.hpp"

#include <convoy/core/changes.hpp>
#include <convoy/ops/activation.hpp>
#include <convoy/ops/binary_kind.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <span>

namespace convoy::cpu::simd {

inline constexpr int cache_line_floats = 16;

/// Pixels at equal distances, each with its channels adjacent.
struct Strip {
    float* data;
    std::int64_t stride;

    float* operator[](std::int64_t pixel) const { return data + pixel * stride; }
    Strip from(std::int64_t pixel) const { return {(*this)[pixel], stride}; }
};

struct StripSize {
    std::int64_t pixels, channels;
};

/// A convolution computes this many pixels at once, wherever they lie.
inline constexpr int tile_pixels = 6;

/// Adjacent input values that a sum takes in turn. They start `offset` past the pointers in a row of the table.
struct Segment {
    std::int64_t table_row; ///< Where that row starts.
    std::int64_t offset;
    std::int64_t length;
};

/// Filters that are summed together, a lane for each.
struct FilterBlock {
    std::int32_t first_filter, filters;
    std::int32_t vectors;
    std::int32_t input_offset; ///< Adds to each segment's offset.
    std::int64_t weights;      ///< Where its [term][vectors * lanes] packed weights start.
    std::int64_t biases;
    /// For tiles whose windows all lie inside the image, and for the others.
    std::span<const Segment> inner_segments, border_segments;
};

/// The cache lines that one address in `Preloads` stands for.
inline constexpr int preload_lines = 4;

/// Addresses of memory to request. A step is one segment of one block of one tile, or all of a depthwise block.
struct Preloads {
    const std::uintptr_t* next;
    const std::uintptr_t* end;
    std::int64_t per_step;

    /// Splits off those of some steps.
    Preloads take(std::int64_t steps) {
        const std::uintptr_t* first = next;
        next += std::min(steps * per_step, end - next);
        return {first, next, per_step};
    }

    [[gnu::always_inline]] void take_step() {
        const std::uintptr_t* stop = next + std::min(per_step, end - next);
        for (const std::uintptr_t* address = next; address != stop; ++address) {
#pragma GCC unroll 4
            for (int line = 0; line < preload_lines; ++line) {
                __builtin_prefetch(std::bit_cast<const float*>(*address) + line * cache_line_floats);
            }
        }
        next = stop;
    }
};

/// Whether the windows of all a tile's pixels lie inside the image.
enum class TileKind : std::uint8_t { inner, border };

struct ConvWork {
    std::span<const FilterBlock> blocks;
    const float* weights;
    const float* biases;
    Activation activation;
    std::int32_t tiles;
    const TileKind* kinds;
    const float* const* table; ///< Rows of a pointer for each pixel.
    float* const* targets;     ///< For each pixel. One that is the same as the one before it repeats that pixel.
    /// Null, or what each pixel adds between the two activations.
    const float* const* residuals;
    Activation residual_activation;
    bool fast; ///< The activations need not have exact mode's bits.
    /// Null, or for each pixel the sums so far of all the filters, which take the place of the biases.
    const float* const* starts;
    /// Each block's weights are then requested while the one before it is summed.
    bool has_cold_weights;
    /// Null, or for each tile whether each pixel's window is the one before it, moved on by one of its `row_taps`.
    const bool* slides;
    std::int32_t row_taps;
};

/// Whether the convolution kernels apply it to their registers. Any other goes through memory.
constexpr bool fuses(const Activation& activation) {
    return activation.is_identity() || activation.kind == ActivationKind::relu ||
           activation.kind == ActivationKind::clip ||
           (activation.kind == ActivationKind::leaky_relu && activation.alpha > 0 && activation.alpha <= 1);
}

struct MapOperand {
    Strip values{};
    bool repeats = false; ///< A pixel's one value stands for all its channels.
};

/// `activation(a KIND b)`, or `activation(a)` when `b` has no data. The target may be `a`.
struct MapWork {
    Strip target;
    StripSize size;
    MapOperand a, b;
    BinaryKind kind = BinaryKind::add;
    Activation activation;
};

struct NormKernels;

/// One output pixel, from the cells of its window that lie inside the image.
struct PoolWork {
    float* target;
    const float* first_cell;
    std::int64_t row_step, column_step;
    std::int32_t rows, columns, channels;
    bool takes_maximum;
    float divisor;
};

/// One output pixel, as a weighted sum of [rows][columns] cells.
struct BlendWork {
    float* target;
    const float* const* cells;
    const float* row_weights;
    const float* column_weights;
    std::int32_t rows, columns, channels;
};

/// Output column x reads the columns `x * stride + offset`, for offsets from `lowest` to `highest`, `step` apart.
struct Shifts {
    static constexpr std::int32_t farthest = 31;
    std::int32_t stride; ///< 1 or 2.
    std::int32_t lowest, highest, step;
};

/// Sets the bits in some rows of an output's mask that the bits of an input's mask reach.
struct GrowWork {
    const std::uint32_t* mask;
    std::int64_t mask_words;    ///< In each row.
    std::span<const Span> rows; ///< Of the mask, for each row of the target.
    std::int32_t row_step;
    Shifts columns;
    std::uint32_t* target;
    std::int32_t target_width;
};

/// Compares pixels with their published values, and copies those that moved.
struct PublishWork {
    const float* fresh;      ///< Without gaps.
    float* const* published; ///< For each pixel.
    StripSize size;
    float threshold;      ///< Not negative.
    std::uint32_t* moved; ///< Gets a bit for each pixel, in whole words.
};

/// For each value of a row, the sum of `fresh - published` and its largest magnitude over a block of 4x4 pixels that
/// starts there, in the order of `MarkChanges`. A peak means nothing where its sum is not finite.
struct BlockDifferences {
    std::array<const float*, 4> fresh{}, published{}; ///< Rows without gaps.
    int rows;
    StripSize size;
    float *sums, *peaks; ///< Each has room for three more pixels and a vector.
};

struct AttentionKernels;
struct DeformKernels;

inline constexpr std::int32_t slab_channels = 16;

/// Offsets from a pixel's sources and from its weights.
struct SlabTerm {
    std::int64_t source, weight;
};

/// For each of `count` pixels, `start` plus each term's slab of sources times its one weight.
struct SlabGather {
    std::span<const SlabTerm> terms;
    /// When set, the terms come in rows of this many, whose sources are a pixel's step apart and whose weights are
    /// evenly spaced.
    std::int64_t sliding_taps;
    const float* start;
    const float* sources;
    std::int64_t source_step;
    const float* weights;
    std::int64_t weight_step;
    std::int64_t weights_ahead; ///< How far on the weights lie that are needed next.
    Strip targets;
    std::int64_t count;
};

/// For each tap and pixel, the sum over the channels of its source times the pixel's gradient. The strips have a line
/// for each channel or tap, whose pixels are adjacent and are read and written in whole vectors.
struct TapProducts {
    std::span<const std::int64_t> taps; ///< Offsets in the sources.
    Strip sources, gradients, targets;
    StripSize size;
};

struct Kernels {
    const char* instruction_set;
    std::int32_t lanes;
    std::int32_t block_vectors; ///< The most that a `FilterBlock` may have.

    void (*convolve)(const ConvWork&, Preloads);
    /// Each lane reads its own channel, and each segment is one tap. Only a block of one vector may have idle lanes.
    void (*convolve_depthwise)(const ConvWork&, Preloads);
    void (*map)(const MapWork&);
    void (*pool)(const PoolWork&);
    void (*blend)(const BlendWork&);
    const NormKernels* norms;
    void (*gather_slabs)(const SlabGather&);
    void (*multiply_taps)(const TapProducts&);
    const AttentionKernels* attention;

    /// Converts pixels of one row from, or to, any layout and any type but float64.
    void (*load)(const portable::ImageView& image, portable::Pixel first, StripSize size, Strip target);
    void (*store)(const portable::ImageView& image, portable::Pixel first, StripSize size, Strip source);
    /// Gives values what they would read back as from that type.
    void (*round_to)(DType dtype, float* values, std::int64_t count);

    void (*grow)(const GrowWork&);
    /// Counts the bits in each row of a mask, and returns their sum.
    std::int64_t (*count_rows)(const std::uint32_t* mask, std::int64_t words, std::span<std::int32_t> counts);
    void (*publish)(const PublishWork&);
    /// Writes the words of a mask row for the pixels that moved. The pixels of both sides have no gaps between them.
    void (*mark_moved)(const float* fresh, const float* published, StripSize size, float threshold,
                       std::uint32_t* marks);
    void (*sum_block_differences)(const BlockDifferences&);

    const DeformKernels* deform; ///< See deform_work.hpp.
};

/// Those for this processor. Null when it has no vector unit with a fused multiply-add.
const Kernels* kernels();

} // namespace convoy::cpu::simd
