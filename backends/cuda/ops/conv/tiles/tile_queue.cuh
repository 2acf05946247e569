#pragma once

#include "cuda/arch/registers.cuh"
#include "cuda/arch/shared_memory.cuh"
#include "cuda/ops/conv/tiles/tile_params.hpp"
#include "cuda/sparse/work_list.cuh"

namespace convoy::cuda {

/// A halo's rows from the first to the last that a dirty pixel reads. The others may hold anything.
struct alignas(16) HaloRows {
    std::uint32_t origin;          ///< The number of the halo's first pixel. It wraps around in the padding.
    std::uint32_t skipped, length; ///< In the image's pixels.
    std::int32_t is_inside;        ///< The whole halo is.
};

struct alignas(16) QueuedOutput {
    char* first;
    float threshold;
    std::uint32_t mask_byte;
};

/// What only some tiles need.
struct alignas(16) TileExtras {
    const char* residual;
    std::int32_t halo_row, halo_column;
};

struct QueuedTile {
    HaloRows halo;
    QueuedOutput output;
    std::uint32_t pixels[4]; ///< Two rows for each warp.
    TileExtras extras;
};

struct PlacedTile {
    Pixel corner;
    std::uint64_t pixels; ///< Those to compute, with a byte for each row.
    float threshold;      ///< Negative in a dense run.
};

/// Finds the tiles of a target by their position among all that are to be computed.
class TileFinder {
public:
    /// The whole block calls it.
    __device__ __forceinline__ explicit TileFinder(const TileTarget& target) : target_(target) {
        if (!target.is_sparse()) {
            return;
        }
        if (threadIdx.x < 32) {
            starts().scan(target);
        }
        __syncthreads();
    }

    __device__ __forceinline__ std::int32_t count() const {
        return target_.is_sparse() ? starts().total() : target_.count;
    }

    __device__ __forceinline__ PlacedTile at(std::int32_t position) const {
        DirtyTile<tile_side> tile =
            target_.is_sparse() ? starts().find(target_, position) : DirtyTile<tile_side>{0, position, refresh};
        const Pixel cell = target_.numbering.pixel(tile.number);
        const Pixel corner{cell.image, cell.row * tile_side, cell.column * tile_side};
        const ImageSize& size = target_.size;
        if (!target_.is_sparse()) {
            tile.pixels = low_bits(min(size.width - corner.column, tile_side)) * 0x0101010101010101U >>
                          max(corner.row + tile_side - size.height, 0) * 8;
        }
        return {corner, tile.pixels, tile.threshold};
    }

    template <class T>
    __device__ __forceinline__ QueuedTile find(const TileConvParams& p, std::int32_t position) const {
        const PlacedTile tile = at(position);
        const Pixel corner = tile.corner;
        const auto address = [&](const ImageView& view) {
            return reinterpret_cast<char*>(static_cast<T*>(view.data) + view.offset(corner));
        };
        const auto rows = [&](int warp) { return static_cast<std::uint32_t>(tile.pixels >> warp * 16 & 0xffff); };
        const Pixel origin{corner.image, tap_position(p.window.rows, corner.row, 0),
                           tap_position(p.window.columns, corner.column, 0)};
        return {halo_rows(p, origin, tile.pixels),
                {address(target_.view), tile.threshold, target_.mask_byte(corner)},
                {rows(0), rows(1), rows(2), rows(3)},
                {address(p.epilogue.residual), origin.row, origin.column}};
    }

private:
    static constexpr float refresh = -1;

    __device__ __forceinline__ static SublistStarts& starts() {
        __shared__ SublistStarts one;
        return one;
    }

    __device__ __forceinline__ static HaloRows halo_rows(const TileConvParams& p, Pixel origin, std::uint64_t pixels) {
        const WindowAxis& rows = p.window.rows;
        const std::uint32_t width = p.window.columns.input;
        const int above = (__ffsll(pixels) - 1) / tile_side * rows.stride,
                  below = __clzll(pixels) / tile_side * rows.stride;
        return {(static_cast<std::uint32_t>(origin.image) * rows.input + origin.row) * width + origin.column,
                above * width, (p.halo.height - above - below) * width,
                origin.row >= 0 && origin.row <= rows.input - p.halo.height && origin.column >= 0 &&
                    origin.column <= p.window.columns.input - p.halo.width};
    }

    const TileTarget& target_;
};

} // namespace convoy::cuda
