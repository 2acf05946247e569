#pragma once

#include "cuda/arch/fragments.cuh"
#include "cuda/ops/conv/tiles/tile_queue.cuh"

namespace convoy::cuda {

/// A thread's share of copying patches to shared memory: one vector, of every `pass_pixels`th slot.
class PatchLoader {
public:
    /// `tables` is where the patch's tables lie in shared memory.
    __device__ __forceinline__ PatchLoader(const TileConvParams& p, std::uint32_t tables) : p_(p) {
        std::int32_t slot = threadIdx.x % warpgroup_threads;
        const int index = p.patch.vector_count.split(slot);
        const PatchVector& vector = p.patch.vectors[index];
        first_ = vector.first;
        pixel_bytes_ = vector.pixel_bytes;
        bytes_ = vector.bytes;
        offset_ = kept(p.patch.offset(slot, index));
        const bool works = slot < p.patch.pass_pixels;
        distances_ = kept(works && bytes_ == vector_bytes && is_aligned(first_) ? tables + slot * 16 : 0);
        places_ = kept(tables + p.patch.places_offset + (works ? slot : p.patch.height * p.patch.width) * 4);
    }

    /// `tile` is the address of a `QueuedTile`.
    __device__ __forceinline__ void start(std::uint32_t tile, std::uint32_t patch) const {
        const auto rows = in_shared<PatchRows>(tile + offsetof(QueuedTile, patch));
        if (rows.is_inside != 0 && distances_ != 0) {
            start_whole_vectors(rows, patch + offset_);
            return;
        }
        const auto extras = in_shared<TileExtras>(tile + offsetof(QueuedTile, extras));
        for_each_slot(patch, [&](std::int32_t place, std::uint32_t target) {
            const std::int32_t row = place >> 16, column = place & 0xffff;
            const bool inside = is_inside(p_.window.rows, extras.patch_row + row) &
                                is_inside(p_.window.columns, extras.patch_column + column);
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
    __device__ __forceinline__ void round_to_tf32(std::uint32_t patch) const {
        for_each_slot(patch, [](std::int32_t /*place*/, std::uint32_t target) { round_vector_to_tf32(target); });
    }

private:
    __device__ __forceinline__ void start_whole_vectors(const PatchRows& rows, std::uint32_t target) const {
        const char* first = advanced(first_, rows.origin, pixel_bytes_);
        std::uint32_t entry = distances_;
        int rounds = p_.patch.rounds;
#pragma unroll 1
        do {
            const int4 four = in_shared<int4>(entry);
            const std::int32_t distances[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (const std::int32_t distance : distances) {
                cp_async_cg_if_below(target, advanced(first, distance, pixel_bytes_), distance - rows.skipped,
                                     rows.length);
                target += p_.patch.pass_bytes;
            }
            entry += p_.patch.pass_pixels * 16;
        } while (--rounds > 0);
    }

    template <class Action> __device__ __forceinline__ void for_each_slot(std::uint32_t patch, Action action) const {
        std::uint32_t entry = places_, target = patch + offset_;
#pragma unroll 1
        for (auto place = in_shared<std::int32_t>(entry); place >= 0; target += p_.patch.pass_bytes) {
            entry += p_.patch.pass_pixels * 4;
            const auto next = in_shared<std::int32_t>(entry);
            action(place, target);
            place = next;
        }
    }

    const TileConvParams& p_;
    const char* first_;
    std::uint32_t pixel_bytes_, offset_;
    int bytes_;
    std::uint32_t distances_; ///< Zero unless this thread copies whole, aligned vectors.
    std::uint32_t places_;
};

} // namespace convoy::cuda
