#pragma once

// The convolution for thin layers, whose weights stay in shared memory. A warpgroup takes a tile at a time: it copies
// the halo, which is the input pixels under the windows, once, and each tap is then another start address for wgmma.

#include "cuda/sparse/work_list.hpp"
#include "reference/images/pixel_formulas.hpp"

namespace convoy::cuda {

inline constexpr int warpgroup_threads = 128;

/// A tile is a square of output pixels, and each of its rows is one byte of a mask.
inline constexpr int tile_side = 8;

/// An output image, and which of its tiles a kernel computes: all of them, or those on the list.
struct TileTarget : TileList<tile_side> {
    ImageView view;
    std::uint32_t* mask = nullptr; ///< Starts cleared. Null in a dense run.

    CONVOY_PORTABLE bool is_sparse() const { return mask != nullptr; }
    CONVOY_PORTABLE std::uint32_t mask_byte(Pixel pixel) const {
        return (pixel.image * size.height + pixel.row) * 4U * size.mask_words() + unsigned(pixel.column) / tile_side;
    }
};

/// Up to 16 bytes of each pixel of a halo: adjacent channels of one image. The rest of it is zero.
struct HaloVector {
    const char* first; ///< In pixel 0.
    std::int32_t pixel_bytes, bytes;
};

struct HaloParams {
    static constexpr int max_vectors = 16;

    HaloVector vectors[max_vectors];
    Divisor vector_count;
    std::int32_t height, width;
    std::int32_t pass_pixels; ///< A warpgroup copies this many at once, with a thread for each vector.
    std::int32_t rounds;      ///< Of four passes.
    std::int32_t pass_bytes;
    /// Two tables of the slots' pixels, in which unused entries are negative. The first has their distances from the
    /// halo's first pixel, as [round][slot of the pass][pass]. The second has their row times 65536 plus their column.
    const std::int32_t* tables;
    std::int32_t coordinates_offset, table_bytes;
    std::int32_t slot_vectors, plane_bytes, bytes;
    bool needs_zeros; ///< wgmma reads vectors that no thread copies.

    /// Where a vector lies in the halo. The rotation by slot is wgmma's swizzle for rows of that length.
    CONVOY_PORTABLE std::int32_t offset(std::int32_t slot, std::int32_t vector) const {
        const std::int32_t rotated = (vector ^ (slot * slot_vectors / 8)) & (slot_vectors - 1);
        return vector / slot_vectors * plane_bytes + (slot * slot_vectors + rotated) * vector_bytes;
    }
};

struct TileConvParams {
    static constexpr int max_steps = 256;
    /// A block works out the addresses of this many tiles at once.
    static constexpr int queue_capacity = 2 * warpgroup_threads;

    TileTarget target;
    Window window;
    ConvEpilogue epilogue;
    HaloParams halo;
    bool has_whole_pixels; ///< The output is aligned, and has as many channels as the kernel has filters.
    std::int32_t stages;   ///< Halos for each warpgroup.

    Divisor blocks;
    const char* weights; ///< With the biases, as they lie in shared memory.
    std::int32_t weight_bytes;
    bool weights_are_constant;

    /// A step is one wgmma, over two vectors. The low word of its descriptor, for a halo at address 0, is listed here.
    std::int32_t steps;
    std::uint32_t high_descriptor;
    std::uint32_t low_descriptors[max_steps];
};

/// Whether a block leaves the registers for one that lists the next layer's tiles, which can then start early.
CONVOY_PORTABLE constexpr bool leaves_room(int filters, int element_bytes) {
    return filters <= 32 && element_bytes == 2;
}

CONVOY_PORTABLE constexpr int max_warpgroups(int filters, int element_bytes) {
    return leaves_room(filters, element_bytes) ? 5 : filters <= 32 ? 6 : 4;
}

/// How many adjacent filters a lane ends with, so that it stores them at once.
CONVOY_PORTABLE constexpr int run_filters(int filters, int element_bytes) {
    return filters / 4 < vector_bytes / element_bytes ? filters / 4 : vector_bytes / element_bytes;
}

/// For 16, 32 or 64 filters. A float32 stands for TF32.
KernelFunction<TileConvParams> tile_conv_kernel(DType dtype, int filters);

} // namespace convoy::cuda
