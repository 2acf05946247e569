#pragma once

#include "cuda/sparse/mask_changes.hpp"
#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

/// A mask of the output's own size.
inline MaskSource same_pixels(const std::uint32_t* mask, const ImageSize& size) {
    return {mask, {{}, {}, size.height, size.mask_words()}};
}

/// An output image, and in a sparse run the masks that say which of its pixels to compute.
struct MaskedTarget {
    MaskedTarget(const ImageView& output, const ImageSize& output_size, const MaskChanges& masks)
        : view(output), size(output_size), changes(masks) {}
    /// The same pixels as the list's.
    MaskedTarget(const PixelTarget& listed);

    CONVOY_PORTABLE bool is_sparse() const { return changes.output != nullptr; }

    ImageView view;
    ImageSize size;
    MaskChanges changes;
};

/// The most shared memory for values that wait to be published.
inline constexpr int held_value_bytes = 24 << 10;

/// The most shared memory that a block needs beside its constants.
constexpr int most_partition_bytes(int threads) { return threads * (16 + 4 + 32 * 2) + held_value_bytes + 1024; }

/// The block of the kernels for channels-last images.
inline constexpr int packed_threads = 512;

/// What a kernel asks of `partition_pixels`.
struct PartitionRequest {
    int threads;
    int value_bytes;         ///< Of a chunk that waits to be published.
    int constant_bytes = 0;  ///< At the start of the shared memory.
    int pixel_multiple = 1;  ///< Of a batch.
    bool prefetches = false; ///< Fetch the published values into L2 early. The target must be a `numbered_view`.
};

/// How the blocks of a kernel divide an image's pixels, which each then takes in batches.
///
/// In a sparse run a thread owns a *segment* of a mask's row. A few segments above each other make a *cell*, and the
/// cells are dealt to the blocks in turn, so that each gets a part of every changed region.
struct PixelPartition {
    /// A block sums the recomputed pixels of this many images before it adds them to the counters.
    static constexpr int counted_images = 64;

    MaskedTarget target;
    PixelNumbering numbering;
    Divisor chunks;
    std::int32_t batch_pixels = 0;
    std::int32_t first_image = 0; ///< Of the images, which a dense run may take in slabs.

    Divisor blocks, row_segments, bands;
    std::int32_t segment_shift = 0, cell_shift = 0; ///< Logarithms of a segment's columns and of a cell's rows.
    std::uint32_t cells = 0;
    std::int32_t owners = 0, passes = 1;
    /// Whether a batch's values fit in shared memory until they are published. If not, they are computed again.
    bool holds_values = false;
    /// The output's rows, and the bytes of each dirty pixel to fetch into L2 before its comparison. Zero fetches none.
    PixelRows fetched = {};
    std::int32_t fetched_bytes = 0;

    // Offsets in the shared memory, and its size.
    std::int32_t segments_at = 0, marks_at = 0, list_at = 0, steps_at = 0, values_at = 0, shared_bytes = 0;

    Grid grid(int threads) const { return {dim3(blocks.value()), dim3(threads), shared_bytes}; }
};

PixelPartition partition_pixels(const Hardware& hardware, const MaskedTarget& target, const PartitionRequest& request);

/// A plan's constants, which its kernel copies to shared memory.
struct StagedConstants {
    const void* data;
    std::int32_t bytes;
    bool written_by_this_run;
};

} // namespace convoy::cuda
