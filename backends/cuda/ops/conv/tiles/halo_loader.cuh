#pragma once

#include "cuda/arch/fragments.cuh"
#include "cuda/ops/conv/tiles/tile_queue.cuh"

namespace convoy::cuda {

/// A thread's part of copying halos to shared memory: one vector, of every `pass_pixels`th slot.
class HaloLoader {
public:
    /// `tables` is where the halo's tables lie in shared memory.
    __device__ __forceinline__ HaloLoader(const TileConvParams& p, std::uint32_t tables) : p_(p) {
        std::int32_t slot = threadIdx.x % warpgroup_threads;
        const int index = p.halo.vector_count.split(slot);
        const HaloVector& vector = p.halo.vectors[index];
        first_ = vector.first;
        pixel_bytes_ = vector.pixel_bytes;
        bytes_ = vector.bytes;
        offset_ = kept(p.halo.offset(slot, index));
        const bool works = slot < p.halo.pass_pixels;
        distances_ = kept(works && bytes_ == vector_bytes && is_aligned(first_) ? tables + slot * 16 : 0);
        coordinates_ = kept(tables + p.halo.coordinates_offset + (works ? slot : p.halo.height * p.halo.width) * 4);
    }

    /// `tile` is the address of a `QueuedTile`.
    __device__ __forceinline__ void start(std::uint32_t tile, std::uint32_t halo) const {
        const auto rows = in_shared<HaloRows>(tile + offsetof(QueuedTile, halo));
        if (rows.is_inside != 0 && distances_ != 0) {
            start_whole_vectors(rows, halo + offset_);
            return;
        }
        const auto extras = in_shared<TileExtras>(tile + offsetof(QueuedTile, extras));
        for_each_slot(halo, [&](std::int32_t coordinates, std::uint32_t target) {
            const std::int32_t row = coordinates >> 16, column = coordinates & 0xffff;
            const bool inside = is_inside(p_.window.rows, extras.halo_row + row) &
                                is_inside(p_.window.columns, extras.halo_column + column);
            const std::uint32_t number = rows.origin + row * p_.window.columns.input + column;
            const char* source = advanced(first_, inside ? number : 0, pixel_bytes_);
            if (is_aligned(first_)) {
                cp_async_cg(target, source, inside ? bytes_ : 0);
            } else {
                copy_unaligned(target, source, inside ? bytes_ : 0);
            }
        });
    }

    /// Rounds what this thread copied, once it has arrived.
    __device__ __forceinline__ void round_to_tf32(std::uint32_t halo) const {
        for_each_slot(halo, [](std::int32_t /*coordinates*/, std::uint32_t target) { round_vector_to_tf32(target); });
    }

private:
    __device__ __forceinline__ void start_whole_vectors(const HaloRows& rows, std::uint32_t target) const {
        const char* first = advanced(first_, rows.origin, pixel_bytes_);
        std::uint32_t entry = distances_;
        int rounds = p_.halo.rounds;
#pragma unroll 1
        do {
            const int4 four = in_shared<int4>(entry);
            const std::int32_t distances[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (const std::int32_t distance : distances) {
                cp_async_cg_if_below(target, advanced(first, distance, pixel_bytes_), distance - rows.skipped,
                                     rows.length);
                target += p_.halo.pass_bytes;
            }
            entry += p_.halo.pass_pixels * 16;
        } while (--rounds > 0);
    }

    template <class Action> __device__ __forceinline__ void for_each_slot(std::uint32_t halo, Action action) const {
        std::uint32_t entry = coordinates_, target = halo + offset_;
#pragma unroll 1
        for (auto coordinates = in_shared<std::int32_t>(entry); coordinates >= 0; target += p_.halo.pass_bytes) {
            entry += p_.halo.pass_pixels * 4;
            const auto next = in_shared<std::int32_t>(entry);
            action(coordinates, target);
            coordinates = next;
        }
    }

    const TileConvParams& p_;
    const char* first_;
    std::uint32_t pixel_bytes_, offset_;
    int bytes_;
    std::uint32_t distances_; ///< Zero unless this thread copies whole, aligned vectors.
    std::uint32_t coordinates_;
};

} // namespace convoy::cuda
