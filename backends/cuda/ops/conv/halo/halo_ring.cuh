#pragma once

// From tiles to stages of shared memory that hold their halos and the weights.

#include "cuda/arch/barriers.cuh"
#include "cuda/ops/conv/halo/halo_params.hpp"
#include "cuda/ops/conv/tiles/tile_queue.cuh"

namespace convoy::cuda::halo {

template <class T = char> __device__ __forceinline__ T* block_memory(std::int32_t offset = 0) {
    extern __shared__ __align__(128) char halo_memory[];
    return reinterpret_cast<T*>(halo_memory + offset);
}

__device__ __forceinline__ std::uint32_t block_address(std::int32_t offset) {
    return shared_address(block_memory()) + offset;
}

/// A warp's place in the grid.
struct Role {
    __device__ __forceinline__ explicit Role(const Params& p) : tile_block(blockIdx.x), team(held(threadIdx.x / 32)) {
        filter_block = p.filter_blocks.split(tile_block);
        const int multiplying_warps = p.teams * p.team_warps.value();
        multiplies = team < multiplying_warps;
        team -= multiplies ? 0 : multiplying_warps;
        member = multiplies ? p.team_warps.split(team) : p.copying_warps.split(team);
        split = member;
        part = p.parts.split(split);
        // Every fourth warp has the same tensor core. The parts rotate, so that each gets its share of the narrow ones.
        if (p.parts.value() % 2 == 0) {
            std::int32_t rotated = part + (team * p.splits + split) * p.parts.value() / 4;
            part = p.parts.split(rotated);
        }
    }

    /// The blocks take tiles in turn, so that a last round with few of them is spread over the GPU.
    __device__ __forceinline__ std::int32_t position(const Params& p, int round) const {
        return (round * p.teams + team) * p.tile_blocks + tile_block;
    }

    /// For the warps that multiply.
    __device__ __forceinline__ void sync_team(const Params& p) const {
        p.team_warps.value() == 1 ? __syncwarp() : bar_sync(1 + team, p.team_warps.value() * 32);
    }

    std::int32_t tile_block, filter_block, team;
    std::int32_t member; ///< Among the team's warps that multiply, or among its copiers.
    std::int32_t part, split;
    bool multiplies;
};

/// Where a pixel's first vector lies in its row. The others lie at this XOR their own offset, so that 8 adjacent pixels
/// meet no bank twice.
__device__ __forceinline__ std::uint32_t column_offset(const Params& p, int place) {
    const int shift = min(p.chunk_shift, 3);
    return ((place << p.chunk_shift) + (place >> (3 - shift) & ((1 << shift) - 1))) * vector_bytes;
}

/// The block works out where each vector of the depth, each pixel of a halo and each unit of a chunk lies.
__device__ __forceinline__ void fill_tables(const Params& p) {
#pragma unroll 1
    for (int vector = threadIdx.x; vector < p.vectors; vector += blockDim.x) {
        int index = p.source_count - 1;
        while (p.sources[index].first_vector > vector) {
            --index;
        }
        const Source& source = p.sources[index];
        const int before = (vector - source.first_vector) * vector_bytes;
        const int bytes = min(source.channel_bytes - before, vector_bytes);
        block_memory<HaloVector>(p.vectors_at)[vector] = {source.rows.data + (bytes > 0 ? before : 0),
                                                          source.rows.pixel_bytes, max(bytes, 0)};
    }
#pragma unroll 1
    for (int slot = threadIdx.x; slot < p.slots; slot += blockDim.x) {
        std::int32_t row = slot;
        const std::uint32_t column = p.halo_width.split(row);
        const std::uint32_t offset = row * p.row_bytes + column_offset(p, p.column_places[column]);
        block_memory<Slot>(p.slots_at)[slot] = {row * p.window.columns.input + column,
                                                row + column * Slot::column_factor + (offset << 12)};
    }
    const WindowAxis& across = p.window.columns;
#pragma unroll 1
    for (int index = threadIdx.x; index < p.chunk_units * tile_side; index += blockDim.x) {
        const int unit = index / tile_side, pair = unit / across.taps, tap = unit - pair * across.taps;
        block_memory<std::uint32_t>(p.units_at)[index] =
            column_offset(p, p.column_places[tap * across.dilation] + index % tile_side) ^ pair * 2 * vector_bytes;
    }
}

struct VectorCopy {
    std::uint32_t target;
    const char* source;
    bool exists;
    bool is_inside; ///< Otherwise it writes zeros.
};

using WholeVector = Constant<vector_bytes>;
inline constexpr int copies_at_once = 4;

/// Starts aligned copies of `bytes`, followed by zeros. Where they are not asynchronous, their loads are under way
/// together.
template <class Bytes>
__device__ __forceinline__ void start_copies(const VectorCopy (&copies)[copies_at_once], Bytes bytes) {
    [[maybe_unused]] uint4 vectors[copies_at_once];
    if constexpr (!copies_are_asynchronous) {
#pragma unroll
        for (int i = 0; i < copies_at_once; ++i) {
            vectors[i] = load_vector_if(copies[i].exists && copies[i].is_inside, copies[i].source);
        }
    }
#pragma unroll
    for (int i = 0; i < copies_at_once; ++i) {
        const auto [target, source, exists, is_inside] = copies[i];
        if (!exists) {
            continue;
        }
        if constexpr (!copies_are_asynchronous) {
            store_shared(target, first_bytes(vectors[i], bytes));
        } else if constexpr (std::is_same_v<Bytes, WholeVector>) {
            cp_async_cg_or_zeros(target, source, is_inside);
        } else {
            cp_async_cg(target, source, is_inside ? bytes : 0);
        }
    }
}

/// One of so many `warps` starts to copy some units of the block's weights.
__device__ __forceinline__ void copy_weights(const Params& p, const Role& role, int first_unit, int units,
                                             std::uint32_t target, int warp, int warps) {
    constexpr int line = 32 * vector_bytes, piece = copies_at_once * line;
    const char* source = advanced(p.weights, role.filter_block * p.units + first_unit, p.unit_bytes);
    const int end = units * p.unit_bytes;
#pragma unroll 1
    for (int offset = warp * piece + threadIdx.x % 32 * vector_bytes; offset < end; offset += warps * piece) {
        const char* first = advanced(source, offset, 1);
        const auto copy = [&](int i) {
            return VectorCopy{target + offset + i * line, first + i * line, i == 0 || end - offset > i * line, true};
        };
        start_copies({copy(0), copy(1), copy(2), copy(3)}, WholeVector());
    }
}

/// A thread's part of filling the stages. Its copies run on from tile to tile.
template <class T> class Loader {
public:
    __device__ __forceinline__ Loader(const Params& p, const Role& role, const TileFinder& finder, int rounds)
        : p_(p), role_(role), finder_(finder), rounds_(rounds) {}

    /// Starts to fill the next stage, as one group of copies. The first stages have their weights already.
    __device__ __forceinline__ void request() {
        if (round_ < rounds_) {
            if (const std::int32_t position = role_.position(p_, round_); position < finder_.count()) {
                if (chunk_ == 0) {
                    begin(finder_.at(position));
                }
                copy_halo(block_address((stage_ * p_.teams + role_.team) * p_.halo_bytes));
            }
            if (!p_.keeps_weights && (round_ > 0 || chunk_ >= p_.stages - 1)) {
                const int first = chunk_ * p_.chunk_units;
                copy_weights(p_, role_, first, min(p_.chunk_units, p_.units - first),
                             block_address(p_.weights_at + stage_ * p_.chunk_units * p_.unit_bytes),
                             role_.team * p_.copying_warps.value() + role_.member, p_.teams * p_.copying_warps.value());
            }
            stage_ = stage_ + 1 < p_.stages ? stage_ + 1 : 0;
            if (++chunk_ == p_.chunks) {
                chunk_ = 0;
                ++round_;
            }
        }
        cp_async_commit_group();
    }

private:
    __device__ __forceinline__ int team_threads() const { return p_.copying_warps.value() * 32; }
    __device__ __forceinline__ int thread() const { return role_.member * 32 + threadIdx.x % 32; }

    __device__ __forceinline__ void begin(const PlacedTile& tile) {
        const auto& [down, across] = p_.window;
        const std::int32_t top = tap_position(down, tile.corner.row, 0);
        const std::int32_t left = tap_position(across, tile.corner.column, 0);
        origin_ = (static_cast<std::uint32_t>(tile.corner.image) * down.input + top) * across.input + left;
        const auto place = [](std::int32_t row, std::int32_t column, int least) {
            return min(max(row, least), max_side) + min(max(column, least), max_side) * Slot::column_factor;
        };
        first_inside_ = place(-top, -left, 0);
        last_inside_ = place(down.input - 1 - top, across.input - 1 - left, -1);
        if (!(tile.threshold < 0)) {
            prefetch(p_.target.view, tile);
        }
        if (p_.epilogue.residual.data != nullptr) {
            prefetch(p_.epilogue.residual, tile);
        }
    }

    /// Starts to bring what the epilogue reads into the L2 cache.
    __device__ __forceinline__ void prefetch(const ImageView& view, const PlacedTile& tile) const {
        const int filters = p_.tap_bytes / (2 * vector_bytes), first = role_.filter_block * filters;
        const int end = view.aligned ? min(first + filters, p_.target.size.channels) : 0;
#pragma unroll 1
        for (int index = thread(); index < tile_area; index += team_threads()) {
            const Pixel pixel{tile.corner.image, tile.corner.row + index / tile_side,
                              tile.corner.column + index % tile_side};
            const T* values = static_cast<const T*>(view.data) + view.offset(pixel);
#pragma unroll 1
            for (int channel = first; channel < end && (tile.pixels >> index & 1U) != 0; channel += 64 / sizeof(T)) {
                prefetch_l2(values + channel);
            }
        }
    }

    /// A thread takes the same vector of each of its pixels.
    __device__ __forceinline__ void copy_halo(std::uint32_t halo) const {
        const int own = thread() & ((1 << p_.chunk_shift) - 1), index = (chunk_ << p_.chunk_shift) + own;
        const auto vector =
            in_shared<HaloVector>(block_address(p_.vectors_at + min(index, p_.vectors - 1) * sizeof(HaloVector)));
        const std::uint32_t last_inside = vector.bytes > 0 ? last_inside_ : ~0U;
        const int first = thread() >> p_.chunk_shift, step = team_threads() >> p_.chunk_shift;
        const int end = index < p_.vectors ? p_.slots : 0;
        const auto copy = [&](int number, bool exists) {
            const Slot slot = block_memory<const Slot>(p_.slots_at)[exists ? number : 0];
            return VectorCopy{halo + (slot.place >> 16 ^ own) * vector_bytes,
                              advanced(vector.first, origin_ + slot.distance, vector.pixel_bytes), exists,
                              (((slot.place - first_inside_) | (last_inside - slot.place)) & Slot::signs) == 0};
        };
        const auto copy_aligned = [&](auto bytes) {
#pragma unroll 1
            for (int number = first; number < end; number += copies_at_once * step) {
                const auto next = [&](int i) { return copy(number + i * step, number + i * step < end); };
                start_copies({copy(number, true), next(1), next(2), next(3)}, bytes);
            }
        };
        if (__all_sync(all_lanes, is_aligned(vector.first) && vector.bytes % vector_bytes == 0)) {
            copy_aligned(WholeVector());
        } else if (is_aligned(vector.first)) {
            copy_aligned(vector.bytes);
        } else {
#pragma unroll 1
            for (int number = first; number < end; number += step) {
                const VectorCopy one = copy(number, true);
                copy_unaligned(one.target, one.source, one.is_inside ? vector.bytes : 0);
            }
        }
    }

    const Params& p_;
    const Role& role_;
    const TileFinder& finder_;
    int rounds_, round_ = 0, chunk_ = 0, stage_ = 0;
    std::uint32_t origin_ = 0; ///< The number of the halo's first pixel. It wraps around in the padding.
    std::uint32_t first_inside_ = 0, last_inside_ = 0; ///< The corners of its part inside the image, as places.
};

} // namespace convoy::cuda::halo
