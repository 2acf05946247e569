#pragma once

// From a segment's pixels to stages of shared memory that hold their windows. A warp that runs alone takes several
// clocks for each instruction, so this code is kept short.

#include "cuda/arch/barriers.cuh"
#include "cuda/arch/registers.cuh"
#include "cuda/ops/conv/gather/weight_copies.cuh"
#include "cuda/sparse/reach.cuh"

namespace convoy::cuda::gather {

/// The bits, `TapAxis::bits` for each, of the taps that lie inside the image when the first lies at `position`.
__device__ __forceinline__ std::uint32_t taps_inside(const TapAxis& axis, std::int32_t position) {
    const auto before = [&](std::int32_t limit) {
        return low_bits(min(axis.dilation.quotient(max(limit - position + axis.dilation.value() - 1, 0)), axis.taps) *
                        axis.bits);
    };
    return before(axis.input) & ~before(0);
}

__device__ __forceinline__ const char* window_in(const Source& source, Pixel corner) {
    // Only a window of one tap with no padding is upsampled.
    const std::int32_t row = corner.row < 0 ? corner.row : source.row_repeats.quotient(corner.row);
    const std::int32_t column = corner.column < 0 ? corner.column : source.column_repeats.quotient(corner.column);
    return source.rows.data +
           std::int64_t{(corner.image * source.height + row) * source.width + column} * source.rows.pixel_bytes;
}

/// Where a pixel's vector lies in a round. The vectors are permuted so that `ldmatrix` meets no bank twice.
__device__ __forceinline__ int window_offset(int pixel, int vector) {
    return pixel * round_bytes + (vector ^ (pixel >> 1 & 3)) * vector_bytes;
}

/// How a segment passes through the ring. A stage holds some rounds of one batch. Where the weights stay, the fewer
/// pixels a segment has, the more rounds a stage takes, so that a few pixels wait for memory once.
struct Segment {
    int pixels; ///< A multiple of `warp_pixels`.
    int batch_pixels, stage_rounds;

    __device__ __forceinline__ static Segment of(const Params& p, int count) {
        const int pixels = (count + warp_pixels - 1) & -warp_pixels, batch_pixels = min(pixels, p.batch_pixels);
        return {pixels, batch_pixels, p.stage_rounds[unsigned(batch_pixels) / warp_pixels]};
    }
    __device__ __forceinline__ int window_round_bytes() const { return batch_pixels * round_bytes; }
};

__device__ __forceinline__ std::uint32_t windows_of_stage(const Params& p, int slot) {
    return shared_address(block_memory<char>(p.ring_at)) + slot * p.stage_bytes;
}

__device__ __forceinline__ int next_slot(int slot) { return slot == ring_stages - 1 ? 0 : slot + 1; }

/// Once all threads have come here, the next stage is full and the one before it is free.
__device__ __forceinline__ void exchange_stage() { bar_sync<threads>(1); }

/// The copying warps' work. A quad of lanes takes a pixel, and each lane a vector of each round.
class Producer {
public:
    __device__ __forceinline__ Producer(const Params& p, WeightCopies& weights)
        : p_(p), weights_(weights), places_(shared_address(block_memory<WindowPlace>(p.places_at) + thread() / 4)),
          entries_(shared_address(block_memory<DepthEntry>(p.depth_at) + thread() % 4)),
          targets_(windows_of_stage(p, 0) + window_offset(thread() / 4, thread() % 4)) {
        work_out_now(places_, entries_, targets_);
    }

    /// The copies run on from batch to batch.
    __device__ __forceinline__ void run(const Segment& segment) const {
        static_assert(ring_stages == 3, "one stage is under way while the one before it is awaited");
        int slot = 0, earlier = -1;
#pragma unroll 1
        for (int pixel = 0, round = 0; pixel < segment.pixels;) {
            copy_stage(segment, slot, pixel, round);
            weights_.start(slot, round);
            cp_async_commit_group();
            if (earlier >= 0) {
                cp_async_wait_group<1>();
                weights_.wait(earlier);
                exchange_stage();
            }
            earlier = slot;
            slot = next_slot(slot);
            round += segment.stage_rounds;
            if (round >= p_.rounds) {
                round = 0;
                pixel += segment.batch_pixels;
            }
        }
        cp_async_wait_group<0>();
        weights_.wait(earlier);
        exchange_stage();
    }

private:
    static_assert(producer_threads / 4 == warp_pixels);
    static constexpr int round_entry_bytes = round_vectors * sizeof(DepthEntry);

    __device__ __forceinline__ static unsigned thread() { return threadIdx.x % producer_threads; }

    __device__ __forceinline__ void copy_stage(const Segment& segment, int slot, int first_pixel,
                                               int first_round) const {
        const int pixels = min(segment.batch_pixels, segment.pixels - first_pixel);
        const int pitch = segment.window_round_bytes();
        const std::uint32_t places = places_ + first_pixel * sizeof(WindowPlace);
        std::uint32_t entries = entries_ + first_round * round_entry_bytes, target = targets_ + slot * p_.stage_bytes;
        int rounds = min(segment.stage_rounds, p_.rounds - first_round);
        if (p_.copies == Copies::plain) {
#pragma unroll 1
            for (; rounds > 0; rounds -= rounds_at_once) {
                copy_rounds(entries, places, target, pitch, rounds, pixels);
                entries += rounds_at_once * round_entry_bytes;
                target += rounds_at_once * pitch;
            }
            return;
        }
#pragma unroll 1
        for (; rounds > 0; --rounds, entries += round_entry_bytes, target += pitch) {
            const auto entry = in_shared<DepthEntry>(entries);
#pragma unroll 1
            for (int pixel = 0; pixel < pixels; pixel += warp_pixels) {
                const auto place =
                    in_shared<WindowPlace>(places + (entry.source * p_.segment_pixels + pixel) * sizeof(WindowPlace));
                const int bytes = (place.taps & entry.tap_bit) != 0 ? entry.bytes : 0;
                const char* from = bytes > 0 ? place.first + entry.offset : p_.weights;
                p_.copies == Copies::aligned ? cp_async_cg(target + pixel * round_bytes, from, bytes)
                                             : copy_unaligned(target + pixel * round_bytes, from, bytes);
            }
        }
    }

    /// Up to `rounds_at_once`. It reads entries and places ahead, for which the tables have room.
    __device__ __forceinline__ static void copy_rounds(std::uint32_t entries, std::uint32_t places,
                                                       std::uint32_t target, int pitch, int rounds, int pixels) {
        WindowPlace place = in_shared<WindowPlace>(places);
        DepthEntry own[rounds_at_once];
#pragma unroll
        for (int i = 0; i < rounds_at_once; ++i) {
            own[i] = in_shared<DepthEntry>(entries + i * round_entry_bytes);
        }
#pragma unroll 1
        do {
            places += warp_pixels * sizeof(WindowPlace);
            const WindowPlace next = in_shared<WindowPlace>(places);
            if constexpr (copies_are_asynchronous) {
#pragma unroll
                for (int i = 0; i < rounds_at_once; ++i) {
                    if (i < rounds) {
                        cp_async_cg_or_zeros(target + i * pitch, place.first + own[i].offset,
                                             (place.taps & own[i].tap_bit) != 0);
                    }
                }
            } else {
                uint4 vectors[rounds_at_once];
#pragma unroll
                for (int i = 0; i < rounds_at_once; ++i) {
                    vectors[i] =
                        load_vector_if(i < rounds && (place.taps & own[i].tap_bit) != 0, place.first + own[i].offset);
                }
#pragma unroll
                for (int i = 0; i < rounds_at_once && i < rounds; ++i) {
                    store_shared(target + i * pitch, vectors[i]);
                }
            }
            place = next;
            target += warp_pixels * round_bytes;
        } while ((pixels -= warp_pixels) > 0);
    }

    const Params& p_;
    WeightCopies& weights_;
    std::uint32_t places_, entries_, targets_; ///< This thread's first of each, in shared memory.
};

} // namespace convoy::cuda::gather
