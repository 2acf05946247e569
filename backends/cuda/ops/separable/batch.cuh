#pragma once

// A block's batch of tiles: finding them, loading their halos, and marking what they publish.

#include "cuda/arch/warp_mma.cuh"
#include "cuda/epilogue/outputs.cuh"
#include "cuda/ops/separable/separable_params.hpp"
#include "cuda/sparse/work_list.cuh"

namespace convoy::cuda::separable {

struct alignas(16) TileInput {
    std::uint32_t number;        ///< Of the halo's first pixel. It wraps around where that does not exist.
    std::uint32_t rows, columns; ///< A bit for each of the halo's that lies in the image.
};

struct alignas(16) TileOutput {
    std::int32_t number; ///< Of its first pixel.
    std::uint32_t pixels;
    float threshold;
    std::uint32_t mask_nibble;
};

struct TileBatch {
    static constexpr int capacity = SeparableParams::max_quads * quad_tiles;

    TileInput inputs[capacity];
    TileOutput outputs[capacity];
    std::uint32_t marks[capacity / 2];
    SublistStarts starts;

    /// For whole warps: a thread finds a tile, and says whether it has work. Those from `end` on are empty.
    __device__ __forceinline__ bool find(const SeparableParams& p, TileHalo halo, std::int32_t first,
                                         std::int32_t end) {
        const ImageSize& size = p.list.size;
        const std::int32_t position = min(first + static_cast<int>(threadIdx.x), end - 1);
        const ListedTile tile = p.list.tiles != nullptr ? starts.find(p.list, position)
                                : p.is_sparse()         ? grown(p, first, end)
                                                        : whole(p.list, position);
        const Pixel cell = p.list.numbering.pixel(tile.number);
        const std::int32_t row = cell.row * tile_side, column = cell.column * tile_side;
        const bool exists = first + static_cast<int>(threadIdx.x) < end;
        const auto inside = [&](std::int32_t from, std::int32_t inputs) {
            return exists ? low_bits(max(min(inputs - from, halo.side()), 0)) & ~low_bits(max(-from, 0)) : 0;
        };
        const auto& [rows, columns] = p.window;
        const std::int32_t top = tap_position(rows, row, 0), left = tap_position(columns, column, 0);
        inputs[threadIdx.x] = {(static_cast<std::uint32_t>(cell.image) * rows.input + top) * columns.input + left,
                               inside(top, rows.input), inside(left, columns.input)};
        const std::int32_t image_row = cell.image * size.height + row;
        outputs[threadIdx.x] = {image_row * size.width + column, exists ? tile.pixels : 0, tile.threshold,
                                static_cast<std::uint32_t>(image_row) * size.mask_words() * 8 + cell.column};
        if (threadIdx.x % 2 == 0) {
            marks[threadIdx.x / 2] = 0;
        }
        return exists && tile.pixels != 0;
    }

    /// Halos lie as [quad][step][pair][8 channels of the 16][tile][pixel of the pair], which ldmatrix reads in order.
    template <int Taps, int Stride>
    __device__ __forceinline__ void load_halos(const SeparableParams& p, int quads) const {
        constexpr TileHalo halo{Taps, Stride};
        const int slot = threadIdx.x % 16, first_channel = slot / 8 * 8;
#pragma unroll 1
        for (unsigned index = threadIdx.x / 16; index < quads * halo.pairs(); index += blockDim.x / 16) {
            const unsigned quad = index / halo.pairs(), pair = index % halo.pairs();
            const unsigned row = pair / halo.row_pairs(), column = pair % halo.row_pairs() * 2 + slot % 2;
            const TileInput tile = inputs[quad * quad_tiles + slot / 2 % 4];
            const bool inside = (tile.rows >> row & tile.columns >> column & 1U) != 0;
            const std::uint32_t number = inside ? tile.number + row * p.window.columns.input + column : 0;
            const char* source = advanced(p.input.data + first_channel * 2, number, p.input.pixel_bytes);
            std::uint32_t target = shared_address(BlockPixels::shared<char>()) + quad * p.steps * halo.step_bytes() +
                                   pair * 256 + slot * vector_bytes;
#pragma unroll 1
            for (int channel = first_channel; channel < p.steps * 16; channel += 16, source += 32) {
                const bool exists = channel < p.shape.channels;
                cp_async_ca(target, exists ? source : p.input.data, inside && exists ? vector_bytes : 0);
                target += halo.step_bytes();
            }
        }
        cp_async_commit_group();
    }

    /// Brings the published values into the L2 cache, ahead of their comparison.
    __device__ __forceinline__ void fetch_published(const SeparableParams& p, int quads) const {
#pragma unroll 1
        for (unsigned index = threadIdx.x; index < quads * quad_tiles * 16; index += blockDim.x) {
            const TileOutput tile = outputs[index / 16];
            if ((tile.pixels >> index % 16 & 1U) != 0 && tile.threshold >= 0) {
                const std::int32_t number = tile.number + index / 4 % 4 * p.list.size.width + index % 4;
                const char* first = advanced(p.output.data, number, p.output.pixel_bytes);
#pragma unroll 1
                for (int offset = 0; offset < p.shape.filters * 2; offset += 32) {
                    prefetch_l2(first + offset);
                }
            }
        }
    }

    __device__ __forceinline__ void write_marks(const SeparableParams& p, int quads) const {
        if (threadIdx.x < quads * quad_tiles * tile_side) {
            const std::uint32_t bits = marks[threadIdx.x / 8] >> threadIdx.x % 8 * 4 & 0xf;
            const std::uint32_t nibble = outputs[threadIdx.x / 4].mask_nibble;
            if (bits != 0) {
                atomicOr(p.changes.output + nibble / 8 + threadIdx.x % 4 * p.list.size.mask_words(),
                         bits << nibble % 8 * 4);
            }
        }
    }

private:
    __device__ __forceinline__ static ListedTile whole(const Tiles& list, std::int32_t number) {
        const Pixel cell = list.numbering.pixel(number);
        const std::uint32_t columns = low_bits(min(list.size.width - cell.column * tile_side, tile_side));
        const std::uint32_t rows = low_bits(min(list.size.height - cell.row * tile_side, tile_side) * tile_side);
        return {columns * 0x1111 & rows, number, -1};
    }

    /// A lane grows the masks for one row of one of a quad's tiles, and clears that part of the output's mask.
    __device__ __forceinline__ static ListedTile grown(const SeparableParams& p, std::int32_t first, std::int32_t end) {
        const ImageSize& size = p.list.size;
        const std::int32_t own = first + threadIdx.x / tile_side, number = min(own, end - 1);
        const Pixel cell = p.list.numbering.pixel(number);
        const Pixel origin{cell.image, cell.row * tile_side + static_cast<int>(threadIdx.x % tile_side),
                           cell.column * tile_side};
        const float threshold = p.changes.thresholds[cell.image];
        std::uint32_t bits = 0;
        if (own < end && origin.row < size.height) {
            const std::int32_t columns = min(size.width - origin.column, tile_side);
            bits = dirty_bits(p.changes, origin, columns, threshold);
            const std::uint32_t owned = origin.column + tile_side < size.width ? 0xf : ~0U;
            atomicAnd(p.changes.output + (origin.image * size.height + origin.row) * size.mask_words() +
                          origin.column / 32,
                      ~(owned << origin.column % 32));
        }
        count_recomputed(p.changes.recomputed, origin.image, bits);
        bits <<= threadIdx.x % tile_side * tile_side;
        bits |= __shfl_xor_sync(all_lanes, bits, 1);
        bits |= __shfl_xor_sync(all_lanes, bits, 2);
        const int owner = threadIdx.x % quad_tiles * tile_side;
        return {__shfl_sync(all_lanes, bits, owner), __shfl_sync(all_lanes, number, owner),
                __shfl_sync(all_lanes, threshold, owner)};
    }
};

} // namespace convoy::cuda::separable
