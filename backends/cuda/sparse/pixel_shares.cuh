#pragma once

#include "cuda/sparse/pixel_shares.hpp"
#include "cuda/sparse/reach.cuh"

namespace convoy::cuda {

/// The position of the set bit that has `rank` set bits below it.
__device__ __forceinline__ int nth_set_bit(std::uint32_t bits, int rank) {
    int position = 0;
#pragma unroll
    for (int width = 16; width > 0; width /= 2) {
        position += __popc(bits & low_bits(position + width)) <= rank ? width : 0;
    }
    return position;
}

/// One block's view of `PixelShares`. The dirty pixels of its group have *positions*, in the order of their words.
///
/// Several blocks may publish pixels of one word, so each bit of the output's mask is written by an atomic operation of
/// its own owner: that of a dirty pixel in `mark`, and the others in `settle_words`.
class BlockShare {
public:
    struct Memory {
        static constexpr int words = PixelShares::chunks * 32;

        std::uint32_t bits[words];
        std::uint16_t starts[words]; ///< The position of each word's first dirty pixel.
        std::int32_t chunk_totals[PixelShares::chunks];
    };
    struct Range {
        std::int32_t begin, end;
    };

    __device__ __forceinline__ BlockShare(const PixelShares& shares, const MaskChanges& changes, Memory& memory)
        : p_(shares), changes_(changes), memory_(memory) {}

    __device__ __forceinline__ bool is_sparse() const { return changes_.output != nullptr; }

    /// Waits for earlier kernels, and returns the block's positions. All threads call it.
    __device__ __forceinline__ Range list(int pass) const {
        if (!is_sparse()) {
            await_earlier_kernels();
            return own_range(static_cast<std::int32_t>(p_.size.pixels()));
        }
        const int lane = threadIdx.x % 32;
        const MaskWord words[] = {word_of(pass, own_index(0)), word_of(pass, own_index(1))};
        std::uint32_t bits[count];
        await_earlier_kernels();
        find_dirty_bits(changes_, words, bits);

        // The two counts share a scan, since a chunk has 1,024 pixels at most.
        static_assert(count == 2);
        const int both = warp_scan(__popc(bits[0]) | __popc(bits[1]) << 16);
        const int through[] = {both & 0xffff, both >> 16};
        if (pass > 0) {
            __syncthreads();
        }
#pragma unroll
        for (int i = 0; i < count; ++i) {
            memory_.bits[own_index(i)] = bits[i];
            if (lane == 31) {
                memory_.chunk_totals[own_index(i) / 32] = through[i];
            }
        }
        __syncthreads();
        const int chunk_total = memory_.chunk_totals[lane], chunks_through = warp_scan(chunk_total);
#pragma unroll
        for (int i = 0; i < count; ++i) {
            const int before = __shfl_sync(all_lanes, chunks_through - chunk_total, own_index(i) / 32);
            memory_.starts[own_index(i)] = static_cast<std::uint16_t>(before + through[i] - __popc(bits[i]));
        }
        const Range range = own_range(__shfl_sync(all_lanes, chunks_through, 31));
        __syncthreads();
        return range;
    }

    /// Does this block's part of clearing the bits of the pixels that are not dirty, and of counting those that are.
    /// Each of `parts` warps calls it once after `list`.
    __device__ __forceinline__ void settle_words(int pass, int part, int parts) const {
        const std::int32_t members = p_.members.value();
        // The last members have the fewest pixels.
#pragma unroll 1
        for (int chunk = (part + 1) * members - 1 - member(); chunk < PixelShares::chunks && is_sparse();
             chunk += parts * members) {
            const int index = chunk * 32 + threadIdx.x % 32;
            const MaskWord word = word_of(pass, index);
            const std::uint32_t bits = memory_.bits[index];
            if (word.columns > 0 && bits == 0) {
                changes_.output[word.index] = 0;
            } else if (word.columns > 0) {
                atomicAnd(changes_.output + word.index, bits);
            }
            count_recomputed(changes_.recomputed, word.origin.image, bits);
        }
    }

    __device__ __forceinline__ Pixel at(int pass, std::int32_t position) const {
        if (!is_sparse()) {
            return p_.pixels.pixel(position);
        }
        int index = 0;
#pragma unroll
        for (int step = Memory::words / 4; step > 0; step /= 4) {
            const std::uint16_t* starts = memory_.starts + index;
            index += step * ((starts[step] <= position ? 1 : 0) + (starts[2 * step] <= position ? 1 : 0) +
                             (starts[3 * step] <= position ? 1 : 0));
        }
        Pixel pixel = word_of(pass, index).origin;
        pixel.column += nth_set_bit(memory_.bits[index], position - memory_.starts[index]);
        return pixel;
    }

    /// Once for each dirty pixel.
    __device__ __forceinline__ void mark(Pixel pixel, bool is_published) const {
        std::uint32_t* word = changes_.output + p_.words.number({pixel.image, pixel.row, pixel.column >> 5});
        const std::uint32_t bit = 1U << (pixel.column & 31);
        is_published ? atomicOr(word, bit) : atomicAnd(word, ~bit);
    }

private:
    static constexpr int count = PixelShares::thread_words;

    __device__ __forceinline__ static int own_index(int turn) { return turn * PixelShares::threads + threadIdx.x; }
    __device__ __forceinline__ std::int32_t member() const { return p_.groups.quotient(blockIdx.x); }

    /// Past the mask's end it gives the last word, without columns.
    __device__ __forceinline__ MaskWord word_of(int pass, int index) const {
        const std::uint32_t group = blockIdx.x - member() * p_.groups.value();
        const std::uint32_t chunk = (pass * PixelShares::chunks + index / 32) * p_.groups.value() + group;
        const std::uint32_t wanted = chunk * 32 + index % 32, word = min(wanted, p_.word_count - 1U);
        Pixel origin = p_.words.pixel(word);
        origin.column *= 32;
        return {static_cast<std::int32_t>(word), origin, word == wanted ? min(p_.size.width - origin.column, 32) : 0};
    }

    __device__ __forceinline__ Range own_range(std::int32_t total) const {
        const auto divided_up = [](std::int32_t count, const Divisor& by) {
            return by.quotient(count + by.value() - 1);
        };
        const std::int32_t share =
            divided_up(divided_up(total, p_.members), p_.share_multiple) * p_.share_multiple.value();
        return {member() * share, min(total, (member() + 1) * share)};
    }

    const PixelShares& p_;
    const MaskChanges& changes_;
    Memory& memory_;
};

} // namespace convoy::cuda
