#pragma once

#include "cuda/arch/barriers.cuh"
#include "cuda/sparse/pixel_shares.hpp"
#include "cuda/sparse/word_reach.cuh"

namespace convoy::cuda {

/// The position of the set bit that has `rank` set bits below it. Each step's counts do not wait for each other.
__device__ __forceinline__ int nth_set_bit(std::uint32_t bits, int rank) {
    int position = 0;
    const auto is_past = [&](int width) { return __popc(bits & low_bits(position + width)) <= rank ? 1 : 0; };
    position += 8 * (is_past(8) + is_past(16) + is_past(24));
    position += 2 * (is_past(2) + is_past(4) + is_past(6));
    return position + is_past(1);
}

/// One block's view of `PixelShares`. The dirty pixels of its group have *positions*, a word's in a row. The
/// block's first `PixelShares::threads` list them, and meet at the named barrier `barrier`.
///
/// Several blocks may publish pixels of one word, so each bit of the output's mask is written by an atomic operation of
/// its own owner: that of a dirty pixel in `mark`, and the others in `settle_words`.
class BlockShare {
public:
    static constexpr int barrier = 2, warps = PixelShares::threads / 32;

    struct alignas(8) Range {
        std::int32_t begin, end;
    };
    struct alignas(8) Word {
        std::uint32_t bits;
        std::int32_t start; ///< The position of its first dirty pixel.
    };
    struct alignas(16) Memory {
        Word words[PixelShares::group_words];
        std::int32_t warp_totals[warps];
    };
    using Signpost = PixelShares::Signpost;

    /// What a listing thread works out ahead of the wait for earlier kernels.
    struct OwnWords {
        WordReach first, second;
    };

    __device__ __forceinline__ BlockShare(const PixelShares& shares, const MaskChanges& changes, Memory& memory)
        : p_(shares), changes_(changes), memory_(memory), member_(shares.groups.quotient(blockIdx.x)) {}

    __device__ __forceinline__ bool is_sparse() const { return changes_.output != nullptr; }

    __device__ __forceinline__ OwnWords own_words() const {
        return {{changes_, word_of(own_index(0))}, {changes_, word_of(own_index(1))}};
    }

    /// Returns the block's positions.
    __device__ __forceinline__ Range list(const OwnWords& own) const {
        if (!is_sparse()) {
            return own_range(static_cast<std::int32_t>(p_.size.pixels()));
        }
        const WordReach::Loaded loaded[] = {own.first.load(changes_), own.second.load(changes_)};
        const std::uint32_t first = own.first.dirty_bits(changes_, loaded[0]);
        const std::uint32_t second = own.second.dirty_bits(changes_, loaded[1]);
        const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        const int through = warp_scan(__popc(first) + __popc(second));
        if (lane == 31) {
            memory_.warp_totals[warp] = through;
        }
        bar_sync<PixelShares::threads>(barrier);
        const int warp_total = lane < warps ? memory_.warp_totals[lane] : 0;
        const int middle = warp_sum(lane < warp ? warp_total : 0) + through - __popc(second);
        memory_.words[own_index(0)] = {first, middle - __popc(first)};
        memory_.words[own_index(1)] = {second, middle};
        return own_range(warp_sum(warp_total));
    }

    /// Prepares `at` for the segment of `count` positions from `first` on. A word signs the place of its first pixel,
    /// and that where it reaches into the next warp's.
    __device__ __forceinline__ void begin_segment(std::int32_t first, int count, Signpost* signposts) const {
#pragma unroll
        for (int turn = 0; turn < PixelShares::thread_words; ++turn) {
            const std::uint32_t index = own_index(turn);
            const Word word = is_sparse() ? memory_.words[index] : Word{};
            const int begin = max(word.start - first, 0), end = min(word.start - first + __popc(word.bits), count);
            if (begin < end) {
                signposts[begin] = signposts[max(begin, (end - 1) & ~31)] = static_cast<Signpost>(index + 1);
            }
        }
        bar_sync<PixelShares::threads>(barrier);
    }

    /// A warp calls it once for each 32 places of the segment. Past the segment's end it gives any column.
    __device__ __forceinline__ Pixel at(std::int32_t first, int place, int count, Signpost* signposts) const {
        if (!is_sparse()) {
            return p_.pixels.pixel(first + min(place, count - 1));
        }
        const std::uint32_t own = signposts[place];
        signposts[place] = 0;
        const std::uint32_t signed_lanes = __ballot_sync(all_lanes, own != 0) << (31 - threadIdx.x % 32);
        const std::uint32_t index = __shfl_up_sync(all_lanes, own, __clz(signed_lanes)) - 1;
        const Word word = memory_.words[index];
        Pixel pixel = word_of(index).origin;
        pixel.column += nth_set_bit(word.bits, first + place - word.start);
        return pixel;
    }

    /// Does this block's part of clearing the bits of the pixels that are not dirty, and of counting those that are.
    /// Each of `parts` warps calls it once after `list`.
    __device__ __forceinline__ void settle_words(int part, int parts) const {
        // The last members have the fewest pixels.
#pragma unroll 1
        for (int turn = (part + 1) * p_.members - 1 - member_; turn < PixelShares::group_words / 32 && is_sparse();
             turn += parts * p_.members) {
            const int index = turn * 32 + threadIdx.x % 32;
            const MaskWord word = word_of(index);
            const std::uint32_t bits = memory_.words[index].bits;
            if (word.columns > 0 && bits == 0) {
                changes_.output[word.index] = 0;
            } else if (word.columns > 0) {
                atomicAnd(changes_.output + word.index, bits);
            }
            count_recomputed(changes_.recomputed, word.origin.image, bits);
        }
    }

    /// Once for each dirty pixel.
    __device__ __forceinline__ void mark(std::int32_t number, bool is_published) const {
        const std::int32_t column = p_.pixels.width.split(number);
        std::uint32_t* word = changes_.output + (number * p_.words.width.value() + (column >> 5));
        const std::uint32_t bit = 1U << (column & 31);
        is_published ? atomicOr(word, bit) : atomicAnd(word, ~bit);
    }

private:
    static_assert(PixelShares::thread_words == 2);

    __device__ __forceinline__ static std::uint32_t own_index(int turn) {
        return threadIdx.x + (threadIdx.x & ~31U) + turn * 32;
    }

    /// Past the mask's end it gives the last word, without columns.
    __device__ __forceinline__ MaskWord word_of(std::uint32_t index) const {
        constexpr std::uint32_t chunk_words = PixelShares::chunk_words;
        const std::uint32_t chunk = (index / chunk_words - member_) * p_.groups.value() + blockIdx.x;
        const std::uint32_t wanted = chunk * chunk_words + index % chunk_words, word = min(wanted, p_.word_count - 1U);
        Pixel origin = p_.words.pixel(word);
        origin.column *= 32;
        return {static_cast<std::int32_t>(word), origin, word == wanted ? min(p_.size.width - origin.column, 32) : 0};
    }

    __device__ __forceinline__ Range own_range(std::int32_t total) const {
        const std::int32_t share =
            p_.group_multiple.quotient(total + p_.group_multiple.value() - 1) * PixelShares::multiple;
        return {member_ * share, min(total, (member_ + 1) * share)};
    }

    const PixelShares& p_;
    const MaskChanges& changes_;
    Memory& memory_;
    std::int32_t member_;
};

} // namespace convoy::cuda
