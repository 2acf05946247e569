#pragma once

// A block takes a tile: a rectangle of one image, and a few slabs of up to 16 channels of one group each. It copies all
// that the tile reads to shared memory, computes there, and copies the results out. The forward pass and the input's
// gradient are one gather, which differs only in where a tap finds its source and its weight.

#include "cuda/gemm/gemm_params.hpp"
#include "reference/involution/involution_formulas.hpp"

namespace convoy::cuda {

inline constexpr int slab_channels = 16;
inline constexpr int most_tile_threads = 256;
/// A warp's unit of work on tensor cores, in results of one phase.
inline constexpr int strip_rows = 4, strip_columns = 8;
/// The generator's unit of work, in filters and in pixels.
inline constexpr int generator_block = 32;

struct Interval {
    std::int32_t first, count;

    CONVOY_PORTABLE bool holds_offset(std::int32_t offset) const {
        return static_cast<std::uint32_t>(offset) < static_cast<std::uint32_t>(count);
    }
};

/// Some of an axis's taps, chosen so that for results `period` apart they act as a window of stride and dilation 1:
/// the pass's tap i of result n reads source `source + (n + i) * source_step`. Its weights form a banded matrix.
struct Pass {
    std::int32_t source, tap, count;
};

struct TileAxis {
    static constexpr int most_phases = 8, most_passes = 16;

    WindowAxis window;
    bool backward;         ///< Results are positions of the input, and sources are outputs.
    std::int32_t extent;   ///< Of a tile's results. A multiple of the period.
    std::int32_t sourcing; ///< The most sources that a tile reads.
    Divisor tiles, stride;

    Divisor period, strips;
    std::int32_t source_step, tap_step;
    std::int32_t first_pass[most_phases + 1]; ///< For each phase: a result's position modulo the period.
    Pass passes[most_passes];

    CONVOY_PORTABLE std::int32_t result_size() const { return backward ? window.input : window.output; }
    CONVOY_PORTABLE std::int32_t source_size() const { return backward ? window.output : window.input; }
    CONVOY_PORTABLE Interval results_of(std::int32_t tile) const {
        return {tile * extent, smaller(extent, result_size() - tile * extent)};
    }
    /// Those that exist: padding takes no room.
    CONVOY_PORTABLE Interval sources_of(Interval results) const {
        const std::int32_t span = (window.taps - 1) * window.dilation;
        const std::int32_t last = results.first + results.count - 1;
        const std::int32_t low =
            backward ? stride.quotient(larger(results.first + window.padding - span, 0) + window.stride - 1)
                     : larger(tap_position(window, results.first, 0), 0);
        const std::int32_t high =
            backward ? stride.quotient(last + window.padding) : tap_position(window, last, 0) + span;
        return {low, larger(smaller(high + 1, source_size()) - low, 0)};
    }
};

/// Pixels in shared memory, as a plane for each 16 bytes of their channels. A vector of zeros follows each plane of
/// sources, and stands for all that is outside the image.
struct PixelBox {
    ImageView view;
    std::int32_t offset, plane_bytes;
    std::int32_t pixels;
    Divisor columns, planes, slab_pixels;
    Divisor group_slabs;
    std::int32_t group_channels;
    bool in_vectors; ///< Whether the tensor's slabs are made of aligned vectors.
};

/// Weights in shared memory, in the tensor's own order. They move as runs of adjacent elements, each of which lies at
/// the same offset from 16 bytes in both memories, so that any shape moves in aligned vectors.
struct WeightBox {
    enum class Run { channels, columns, pixels };

    ImageView view;
    const char* end; ///< Of the tensor's last element.
    std::int32_t offset;
    std::int32_t channel_pitch, row_pitch, column_pitch;
    Run run;
    Divisor vectors;      ///< The most that a run touches.
    Divisor inner_runs;   ///< Runs lie along two axes.
    Divisor end_elements; ///< Of the two vectors at a run's ends.
};

/// The packed weights of a fused generator. Each block of groups has its filters, padded to `filters`.
struct PackedGenerator {
    const void* weights;
    const float* biases;
    std::int32_t filters, slabs;
    Divisor pixel_blocks;
};

struct TileParams {
    TileAxis rows, columns;
    std::int32_t taps;
    std::int32_t slabs;  ///< Of a block: whole groups, or a part of one.
    std::int32_t groups; ///< Of a block.
    Divisor slab_blocks;
    bool on_tensor_cores;

    PixelBox sources;
    PixelBox results; ///< For the kernel's gradient, the output's gradient.
    WeightBox weights;
    ImageView bias;

    PixelBox hidden;
    PackedGenerator generator; ///< Without weights unless the kernel is generated.

    /// In a sparse run, tiles without a dirty pixel are skipped, and the others publish their dirty pixels.
    PixelTarget sparse;
};

KernelFunction<TileParams> gather_kernel(bool generates, DType dtype);
KernelFunction<TileParams> kernel_gradient_kernel(DType dtype);

} // namespace convoy::cuda
