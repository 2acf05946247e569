#pragma once

// From a segment's pixels to stages of shared memory that hold their windows and the weights.

#include "cuda/arch/barriers.cuh"
#include "cuda/ops/conv/gather/weight_copies.cuh"

namespace convoy::cuda::gather {

template <class T> __device__ __forceinline__ T* block_memory(std::int32_t offset = 0) {
    extern __shared__ __align__(128) char gather_memory[];
    return reinterpret_cast<T*>(gather_memory + offset);
}

__device__ __forceinline__ WindowPlace place_window(const Window& window, const Source& source, Pixel pixel) {
    const auto& [down, across] = window;
    // Only a window of one tap with no padding is upsampled.
    const std::int32_t top = source.row_repeats.quotient(pixel.row * down.stride) - down.padding;
    const std::int32_t left = source.column_repeats.quotient(pixel.column * across.stride) - across.padding;
    std::uint32_t row_taps = 0, taps = 0;
#pragma unroll 1
    for (int tap = 0; tap < across.taps; ++tap) {
        row_taps |= unsigned(left + tap * across.dilation) < unsigned(source.width) ? 1U << tap : 0;
    }
#pragma unroll 1
    for (int tap = 0; tap < down.taps; ++tap) {
        taps |= unsigned(top + tap * down.dilation) < unsigned(source.height) ? row_taps << tap * across.taps : 0;
    }
    const std::int32_t first = (pixel.image * source.height + top) * source.width + left;
    return {source.rows.data + std::int64_t{first} * source.rows.pixel_bytes, taps};
}

/// Where a pixel's vector lies in a round. The vectors are permuted so that `ldmatrix` meets no bank twice.
__device__ __forceinline__ int window_offset(int pixel, int vector) {
    return pixel * round_bytes + (vector ^ (pixel >> 1 & 3)) * vector_bytes;
}

/// How a segment passes through the ring. A stage holds some rounds of one batch: first their weights, and then their
/// windows. The fewer pixels a segment has, the more rounds a stage takes, so that a few pixels wait for memory once.
struct Segment {
    int pixels; ///< A multiple of `warp_pixels`.
    int batch_pixels, stage_rounds;

    __device__ __forceinline__ static Segment of(const Params& p, int count) {
        const int pixels = round_up(count, warp_pixels), batch_pixels = min(pixels, p.batch_pixels);
        return {pixels, batch_pixels, p.stage_rounds[batch_pixels / warp_pixels]};
    }
    __device__ __forceinline__ int window_round_bytes() const { return batch_pixels * round_bytes; }
};

struct Stage {
    std::uint32_t weights, windows;

    __device__ __forceinline__ static Stage in_slot(const Params& p, const Segment& segment, int slot) {
        const std::uint32_t first = shared_address(block_memory<char>()) + slot * p.stage_bytes;
        return {first, first + segment.stage_rounds * p.weight_round_bytes};
    }
};

__device__ __forceinline__ int next_slot(int slot) { return slot == ring_stages - 1 ? 0 : slot + 1; }

/// Once all threads have come here, the next stage is full and the one before it is free.
__device__ __forceinline__ void exchange_stage() { bar_sync<threads>(1); }

/// The copying warps' work on a segment. Their copies run on from batch to batch.
class Producer {
public:
    __device__ __forceinline__ Producer(const Params& p, const Segment& segment, WeightCopies& weights)
        : p_(p), segment_(segment), weights_(weights) {}

    __device__ __forceinline__ void run() const {
        int slot = 0, oldest = 0, under_way = 0;
        const auto commit = [&] {
            cp_async_commit_group();
            if (++under_way == ring_stages - 1) {
                cp_async_wait_group<ring_stages - 2>();
                weights_.wait(oldest);
                exchange_stage();
                oldest = next_slot(oldest);
                --under_way;
            }
        };
#pragma unroll 1
        for (int pixel = 0; pixel < segment_.pixels; pixel += segment_.batch_pixels) {
#pragma unroll 1
            for (int round = 0; round < p_.rounds; round += segment_.stage_rounds, slot = next_slot(slot)) {
                const Stage stage = Stage::in_slot(p_, segment_, slot);
                const int rounds = min(segment_.stage_rounds, p_.rounds - round);
                weights_.start(slot, stage.weights, p_.weights + round * p_.weight_round_bytes,
                               rounds * p_.weight_round_bytes);
                copy_stage(stage, pixel, round, round + rounds);
                commit();
            }
        }
#pragma unroll 1
        for (int left = ring_stages - 2; left > 0; --left) {
            commit();
        }
    }

private:
    static constexpr int quads = producer_threads / 4;
    static_assert(quads == warp_pixels);

    /// This thread's next round.
    struct Cursor {
        const WindowPlace* places;
        const DepthEntry* entries;
        std::uint32_t target;
    };

    __device__ __forceinline__ static int thread() { return threadIdx.x % producer_threads; }

    __device__ __forceinline__ void copy_stage(Stage stage, int first_pixel, int first_round, int end_round) const {
        const int pixels = min(segment_.batch_pixels, segment_.pixels - first_pixel);
        Cursor at{block_memory<const WindowPlace>(p_.places_at) + first_pixel + thread() / 4,
                  block_memory<const DepthEntry>(p_.depth_at) + first_round * round_vectors + thread() % 4,
                  stage.windows + window_offset(thread() / 4, thread() % 4)};
#pragma unroll 1
        for (int index = 0; index < p_.source_count; ++index, at.places += p_.segment_pixels) {
            const Source& source = p_.sources[index];
            int rounds = min(end_round, source.end_round) - max(first_round, source.first_round);
            const auto copy = [&](auto count, auto copy_vector) {
#pragma unroll 1
                for (; rounds >= count; rounds -= count) {
                    copy_windows<count>(at, pixels, copy_vector);
                }
            };
            const auto whole = [](std::uint32_t to, const char* from, bool is_inside, int /*bytes*/) {
                if constexpr (copies_are_asynchronous) {
                    cp_async_cg_or_zeros(to, from, is_inside);
                } else {
                    store_shared(to, load_vector_if(is_inside, from));
                }
            };
            if (source.has_whole_vectors) {
                copy(Constant<4>(), whole);
                copy(Constant<2>(), whole);
                copy(Constant<1>(), whole);
            } else if (is_aligned(source.rows.data)) {
                copy(Constant<1>(), [&](std::uint32_t to, const char* from, bool is_inside, int bytes) {
                    cp_async_cg(to, is_inside ? from : source.rows.data, is_inside ? bytes : 0);
                });
            } else {
                copy(Constant<1>(), [](std::uint32_t to, const char* from, bool is_inside, int bytes) {
                    copy_unaligned(to, from, is_inside ? bytes : 0);
                });
            }
        }
    }

    /// A quad takes a pixel at a time. Its place is read a turn ahead, for which the table has room.
    template <int Rounds, class CopyVector>
    __device__ __forceinline__ void copy_windows(Cursor& at, int pixels, CopyVector copy_vector) const {
        DepthEntry entries[Rounds];
#pragma unroll
        for (int i = 0; i < Rounds; ++i) {
            entries[i] = at.entries[i * round_vectors];
        }
        WindowPlace next = at.places[0];
#pragma unroll 1
        for (int pixel = 0; pixel < pixels; pixel += quads) {
            const WindowPlace place = next;
            next = at.places[pixel + quads];
#pragma unroll
            for (int i = 0; i < Rounds; ++i) {
                copy_vector(at.target + pixel * round_bytes + i * segment_.window_round_bytes(),
                            place.first + entries[i].offset, (place.taps & entries[i].tap_bit) != 0, entries[i].bytes);
            }
        }
        at.entries += Rounds * round_vectors;
        at.target += Rounds * segment_.window_round_bytes();
    }

    const Params& p_;
    Segment segment_;
    WeightCopies& weights_;
};

} // namespace convoy::cuda::gather
