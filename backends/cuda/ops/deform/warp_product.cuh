#pragma once

// A warp's product of two tiles in shared memory, by mma or by multiply-adds. A tile has swizzled rows of 128 bytes.
// A slice is 32 bytes of depth, and a block is 16 rows or columns of the product. For `MmaKind::split` the right tile
// is already split, and its brackets follow it.

#include "cuda/arch/split_floats.cuh"
#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/deform/slabs.hpp"

namespace convoy::cuda {

/// Tiles whose rows run along the depth. The addresses are those of the warp's first rows.
struct DepthInRows {
    static constexpr bool right_is_rounded = true; ///< It holds packed weights.
    std::uint32_t left, right;

    __device__ __forceinline__ void load_left(std::uint32_t (&fragment)[4], int block, int slice) const {
        const int lane = threadIdx.x % 32;
        ldmatrix(fragment, (left + vector_offset(lane % 16, lane / 16) ^ slice * 32) + block * 16 * step_bytes);
    }
    __device__ __forceinline__ void load_right(std::uint32_t (&fragment)[4], int block, int slice) const {
        const int lane = threadIdx.x % 32;
        ldmatrix(fragment, (right + vector_offset(lane / 16 * 8 + lane % 8, lane / 8 % 2) ^ slice * 32) +
                               block * 16 * step_bytes);
    }

    template <int Blocks, int Columns>
    __device__ __forceinline__ void add_in_order(SumFragments<Columns> (&sums)[Blocks], int slice) const {
        const int lane = threadIdx.x % 32;
#pragma unroll 1
        for (int vector = slice * 2; vector < slice * 2 + 2; ++vector) {
            Widened<float> rows[Blocks * 2];
#pragma unroll
            for (int i = 0; i < Blocks * 2; ++i) {
                rows[i] = in_shared<Widened<float>>(left + vector_offset(lane / 4, vector) + i * 8 * step_bytes);
            }
#pragma unroll
            for (int j = 0; j < Columns / 4; ++j) {
                const auto column = in_shared<Widened<float>>(right + vector_offset(lane % 4 * 2 + j % 2, vector) +
                                                              j / 2 * 8 * step_bytes);
#pragma unroll
                for (int k = 0; k < 4 * Blocks * 2; ++k) {
                    const int i = k % (Blocks * 2), value = k / (Blocks * 2);
                    float& sum = sums[i / 2].values[j / 2 * 4 + i % 2 * 2 + j % 2];
                    sum = fused(rows[i].values[value], column.values[value], sum);
                }
            }
        }
    }
};

/// Tiles with a row for each index of the depth. After `Depth` rows come those of the next 128 bytes of columns.
template <class T, int Depth> struct DepthInColumns {
    static constexpr bool right_is_rounded = false;
    static constexpr int slices = Depth * sizeof(T) / 32;
    std::uint32_t left, right;
    int left_block, right_block; ///< The warp's first.

    /// The tile's column behind a row or a column of the product. A lane reads two adjacent float32 at once.
    __device__ __forceinline__ static int column_of(int index) {
        return sizeof(T) == 2 ? index : index / 16 * 16 + index % 8 * 2 + index / 8 % 2;
    }

    __device__ __forceinline__ void load_left(std::uint32_t (&fragment)[4], int block, int slice) const {
        const int lane = threadIdx.x % 32;
        if constexpr (sizeof(T) == 2) {
            ldmatrix_trans(fragment, at(left, left_block + block, lane / 16 * 8 + lane % 8, lane / 8 % 2) +
                                         slice * 16 * step_bytes);
        } else {
            load_pair(fragment[0], fragment[1], left, left_block + block, lane % 4 * 2, slice);
            load_pair(fragment[2], fragment[3], left, left_block + block, lane % 4 * 2 + 1, slice);
        }
    }
    __device__ __forceinline__ void load_right(std::uint32_t (&fragment)[4], int block, int slice) const {
        const int lane = threadIdx.x % 32;
        if constexpr (sizeof(T) == 2) {
            ldmatrix_trans(fragment, at(right, right_block + block, lane % 16, lane / 16) + slice * 16 * step_bytes);
        } else {
            load_pair(fragment[0], fragment[2], right, right_block + block, lane % 4 * 2, slice);
            load_pair(fragment[1], fragment[3], right, right_block + block, lane % 4 * 2 + 1, slice);
        }
    }

    template <int Blocks, int Columns>
    __device__ __forceinline__ void add_in_order(SumFragments<Columns> (&sums)[Blocks], int slice) const {
#pragma unroll 2
        for (int row = 0; row < 8; ++row) {
            std::uint32_t rows[Blocks * 2];
#pragma unroll
            for (int i = 0; i < Blocks; ++i) {
                load_pair(rows[i * 2], rows[i * 2 + 1], left, left_block + i, row, slice);
            }
#pragma unroll
            for (int block = 0; block < Columns / 16; ++block) {
                const auto columns = in_shared<Widened<float>>(at(right, right_block + block, row, threadIdx.x % 4) +
                                                               slice * 8 * step_bytes);
#pragma unroll
                for (int k = 0; k < 4 * Blocks * 2; ++k) {
                    const int i = k / 4, j = k % 4;
                    float& sum = sums[i / 2].values[block * 8 + j % 2 * 4 + i % 2 * 2 + j / 2];
                    sum = fused(__uint_as_float(rows[i]), columns.values[j], sum);
                }
            }
        }
    }

private:
    __device__ __forceinline__ static std::uint32_t at(std::uint32_t tile, unsigned block, int row, int vector) {
        const unsigned first = block * sizeof(T);
        return tile + first / step_vectors * Depth * step_bytes + vector_offset(row, first % step_vectors + vector);
    }

    __device__ __forceinline__ static void load_pair(std::uint32_t& first, std::uint32_t& second, std::uint32_t tile,
                                                     int block, int row, int slice) {
        const int pair = threadIdx.x % 32 / 4;
        const uint2 both = *static_cast<const uint2*>(
            __cvta_shared_to_generic(at(tile, block, row, pair / 2) + pair % 2 * 8 + slice * 8 * step_bytes));
        first = both.x;
        second = both.y;
    }
};

/// The left tile as in `DepthInColumns`, and the right one as in `DepthInRows`.
template <int Depth> struct LeftInColumns : DepthInColumns<float, Depth> {
    __device__ __forceinline__ void load_right(std::uint32_t (&fragment)[4], int block, int slice) const {
        DepthInRows{0, this->right}.load_right(fragment, this->right_block + block, slice);
    }
};

template <class T> __device__ __forceinline__ void round_fragment(std::uint32_t (&fragment)[4]) {
#pragma unroll
    for (std::uint32_t& bits : fragment) {
        bits = mma_operand<T>(bits);
    }
}

/// Leaves the leading parts of a left fragment in its place.
__device__ __forceinline__ void split_left(std::uint32_t (&fragment)[4], std::uint32_t (&brackets)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const SplitFloat split = SplitFloat::of<true>(fragment[i]);
        fragment[i] = split.leading;
        brackets[i] = split.bracket;
    }
}

/// For a product that takes its left tile through registers, where it can round or split it.
struct PlainLeftTile {
    static constexpr int left_tiles = 1;

    __device__ __forceinline__ static void store(std::uint32_t address, uint4 vector) { store_shared(address, vector); }
};

/// `Blocks` of 16 rows by `Columns`, of the right tile's `TileColumns`.
template <class T, MmaKind Kind, int Blocks, int Columns, int TileColumns> struct WarpProduct : PlainLeftTile {
    static constexpr bool is_asynchronous = false;
    static constexpr int blocks = Blocks, columns = Columns;

    SumFragments<Columns> sums[Blocks];

    /// Each thread calls this between its writes to the tiles and the barrier.
    __device__ __forceinline__ static void publish() {}

    /// Adds the first `slices`, or the next even number. As a loop, it keeps earlier loads from being moved past it.
    template <class Tiles> __device__ __forceinline__ void add(const Tiles& tiles, int slices) {
        int slice = 0;
#pragma unroll 1
        do {
            if constexpr (Kind == MmaKind::fma) {
                tiles.add_in_order(sums, slice++);
            } else if constexpr (Kind == MmaKind::split) {
                add_split(tiles, slice);
                slice += split_slices;
            } else {
                add_slice(tiles, slice++);
                add_slice(tiles, slice++);
            }
        } while (slice < slices);
    }

private:
    /// Tensor cores round sums towards zero, which would shrink a long one, so they get only so many slices at a time.
    static constexpr int split_slices = Blocks == 1 || Columns >= 64 ? 2 : 1;

    template <class Tiles> __device__ __forceinline__ void add_slice(const Tiles& tiles, int slice) {
        std::uint32_t left[Blocks][4];
#pragma unroll
        for (int i = 0; i < Blocks; ++i) {
            tiles.load_left(left[i], i, slice);
            round_fragment<T>(left[i]);
        }
#pragma unroll
        for (int j = 0; j < Columns / 16; ++j) {
            std::uint32_t right[4];
            tiles.load_right(right, j, slice);
            if constexpr (!Tiles::right_is_rounded) {
                round_fragment<T>(right);
            }
#pragma unroll
            for (int i = 0; i < Blocks * 2; ++i) {
                mma<T>(sums[i / 2].values + j * 8 + i % 2 * 4, left[i / 2], right[i % 2 * 2], right[i % 2 * 2 + 1]);
            }
        }
    }

    template <class Tiles> __device__ __forceinline__ void add_split(const Tiles& tiles, int first_slice) {
        std::uint32_t left[split_slices * Blocks][4], brackets[split_slices * Blocks][4];
#pragma unroll
        for (int i = 0; i < split_slices * Blocks; ++i) {
            tiles.load_left(left[i], i % Blocks, first_slice + i / Blocks);
            split_left(left[i], brackets[i]);
        }
#pragma unroll
        for (int j = 0; j < Columns / 16; ++j) {
            float recent[Blocks * 2][4] = {};
#pragma unroll
            for (int slice = 0; slice < split_slices; ++slice) {
                std::uint32_t right[4];
                tiles.load_right(right, TileColumns / 16 + j, first_slice + slice);
#pragma unroll
                for (int i = 0; i < Blocks * 2; ++i) {
                    mma<BFloat16>(recent[i], brackets[slice * Blocks + i / 2], right[i % 2 * 2], right[i % 2 * 2 + 1]);
                }
                tiles.load_right(right, j, first_slice + slice);
#pragma unroll
                for (int i = 0; i < Blocks * 2; ++i) {
                    mma<float>(recent[i], left[slice * Blocks + i / 2], right[i % 2 * 2], right[i % 2 * 2 + 1]);
                }
            }
#pragma unroll
            for (int i = 0; i < Blocks * 8; ++i) {
                sums[i / 8].values[j * 8 + i % 8] += recent[i / 4][i % 4];
            }
        }
    }
};

/// A block's product of 128 rows by `Columns`, in which each warp takes 32 rows by half of the columns.
template <class T, MmaKind Kind, int Columns> using BlockOfWarps = WarpProduct<T, Kind, 2, Columns / 2, Columns>;

/// Where a warp's sums start in a block's product of 128 rows.
template <class Product> __device__ __forceinline__ int first_row_of() {
    return threadIdx.x / 32 * 16 * Product::blocks % tile_pixels;
}
template <class Product> __device__ __forceinline__ int first_column_of() {
    return Product::blocks == 1 ? 0 : threadIdx.x / 128 * Product::columns;
}

} // namespace convoy::cuda
