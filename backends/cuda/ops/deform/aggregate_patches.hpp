#pragma once

// Dense aggregation from shared memory. A block takes a patch of pixels and a slab of one group's channels, and first
// copies the box of input that most of its samples fall in. Each thread then sums the whole slab for one pixel, so no
// two place the same sample. A sample that leaves the box is read from global memory.

#include "cuda/ops/deform/deform_params.hpp"

namespace convoy::cuda {

/// Patches and boxes along rows or columns.
struct PatchAxis {
    Divisor patches, extent, box_extent;
    std::int32_t margin;         ///< Of a box, around its patch's plain windows.
    float box_last;              ///< The last index of a box.
    std::int32_t last_box_start; ///< Such a box ends with the zeros just past the image.

    /// A box may hold the zeros at -1 and just past the image, and never lies further out.
    CONVOY_PORTABLE std::int32_t box_start(const WindowAxis& axis, std::int32_t first_output) const {
        return larger(smaller(tap_position(axis, first_output, 0) - margin, last_box_start), -1);
    }
};

struct AggregatePatches {
    static constexpr int max_threads = 256, slab_vectors = 4, slab_bytes = slab_vectors * vector_bytes;
    /// A warp brings the displacements of this many taps at a time to shared memory, as three words each.
    static constexpr int round_taps = 9, warp_bytes = 32 * round_taps * 12 + 128;

    PatchAxis rows, columns; ///< A box has an even count of columns.
    Divisor slabs, group_slabs;
    ImageSize size; ///< Of the output.
    /// Offsets and masks have the image's type and are channels-last, with their pixels evenly spaced.
    bool has_pixel_runs;
    std::int32_t box_pitch; ///< Bytes from row to row.

    CONVOY_PORTABLE int pixels() const { return rows.extent.value() * columns.extent.value(); }
    CONVOY_PORTABLE int box_pixels() const { return rows.box_extent.value() * columns.box_extent.value(); }
    int threads() const { return round_up(pixels(), 32); }
    int shared_bytes() const { return box_pixels() * slab_bytes + threads() / 32 * warp_bytes; }
    std::int64_t blocks() const {
        return std::int64_t{size.images} * rows.patches.value() * columns.patches.value() * slabs.value();
    }
};

struct AggregatePatchParams {
    SampledImage sampled;
    AggregatePatches patches;
    ImageView output;
};

KernelFunction<AggregatePatchParams> aggregate_patch_kernel(DType dtype);

} // namespace convoy::cuda
