#pragma once

#include "cuda/epilogue/outputs.cuh"
#include "cuda/ops/conv/tiles/tile_params.hpp"

#include <cuda_bf16.h>

namespace convoy::cuda {

/// The quarter of a pixel's channels that a lane holds, in their storage type: a run in each `4 * run` channels.
/// Functions take the address of the lane's first channel, and the pixel's count of channels from there on.
template <class T, int Filters> struct LaneChannels {
    static constexpr int values = Filters / 4, run = run_filters(Filters, sizeof(T)), runs = values / run;
    static constexpr int word_values = 4 / sizeof(T), run_words = run / word_values, word_count = runs * run_words;
    using Run = std::conditional_t<run_words == 4, uint4, uint2>;

    std::uint32_t words[word_count];

    __device__ __forceinline__ float get(int index) const {
        const std::uint32_t word = words[index / word_values];
        if constexpr (word_values == 1) {
            return __uint_as_float(word);
        } else {
            return widen(T{static_cast<std::uint16_t>(word >> index % 2 * 16)});
        }
    }

    /// From one of the two rows of a product's fragment.
    __device__ __forceinline__ static LaneChannels rounded(const float (&sums)[Filters / 2], int row) {
        LaneChannels result;
#pragma unroll
        for (int pair = 0; pair < values / 2; ++pair) {
            const float low = sums[pair * 4 + row * 2], high = sums[pair * 4 + row * 2 + 1];
            if constexpr (std::is_same_v<T, float>) {
                result.words[pair * 2] = __float_as_uint(low);
                result.words[pair * 2 + 1] = __float_as_uint(high);
            } else if constexpr (std::is_same_v<T, Float16>) {
                result.words[pair] = bit_cast<std::uint32_t>(__floats2half2_rn(low, high));
            } else {
                result.words[pair] = bit_cast<std::uint32_t>(__floats2bfloat162_rn(low, high));
            }
        }
        return result;
    }

    // These two need an aligned image that has all `Filters` channels.

    __device__ __forceinline__ void load_whole(const char* first) {
#pragma unroll
        for (int index = 0; index < runs; ++index) {
            load_run(index, first);
        }
    }

    __device__ __forceinline__ void store_whole(char* first) const {
#pragma unroll
        for (int index = 0; index < runs; ++index) {
            store_run(index, first);
        }
    }

    /// Values past the last channel may be anything.
    __device__ __forceinline__ void load(const ImageView& view, const char* first, int channels) {
#pragma unroll
        for (int index = 0; index < runs; ++index) {
            const int channel = index * 4 * run;
            if (!view.aligned) {
                load_one_by_one(index, reinterpret_cast<const T*>(first) + channel * view.channel_stride,
                                view.channel_stride, min(channels - channel, run));
            } else if (channel < channels) {
                load_run(index, first);
            }
        }
    }

    __device__ __forceinline__ void store(const ImageView& view, char* first, int channels) const {
#pragma unroll
        for (int index = 0; index < runs; ++index) {
            const int channel = index * 4 * run;
            if (view.aligned && channel + run <= channels) {
                store_run(index, first);
            } else if (view.aligned) {
                store_start_of_run(index, first + index * 4 * sizeof(Run), channels - channel);
            } else {
                store_one_by_one(index, reinterpret_cast<T*>(first) + channel * view.channel_stride,
                                 view.channel_stride, min(channels - channel, run));
            }
        }
    }

    /// Takes the values past the last channel from `other`.
    __device__ __forceinline__ void pad_with(const LaneChannels& other, int channels) {
#pragma unroll
        for (int word = 0; word < word_count; ++word) {
            const int channel = word / run_words * 4 * run + word % run_words * word_values;
            const std::uint32_t kept = __funnelshift_lc(~0U, 0U, max(channels - channel, 0) * (32 / word_values));
            words[word] = (words[word] & kept) | (other.words[word] & ~kept);
        }
    }

    /// `moved`, for any of the values. The largest difference, taken in the storage type, settles nearly all cases.
    __device__ __forceinline__ bool moved_from(const LaneChannels& published, float threshold) const {
        constexpr float rounding = std::is_same_v<T, float> ? 0 : std::is_same_v<T, Float16> ? 0x1p-10F : 0x1p-7F;
        const float largest = largest_difference(published);
        if (largest < threshold * (1 - rounding)) {
            return false;
        }
        if (largest > threshold * (1 + rounding) && largest < INFINITY) {
            return true;
        }
        std::uint32_t differing = 0;
#pragma unroll
        for (int word = 0; word < word_count; ++word) {
            differing |= words[word] ^ published.words[word];
        }
        bool any = false;
        if (differing != 0) {
#pragma unroll
            for (int index = 0; index < values; ++index) {
                any |= moved(get(index), published.get(index), threshold);
            }
        }
        return any;
    }

private:
    __device__ __forceinline__ void load_run(int index, const char* first) {
        std::uint32_t* to = words + index * run_words;
        first += index * 4 * sizeof(Run);

        if constexpr (run_words == 4) {
            asm volatile("ld.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
                         : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                         : "l"(first));
        } else {
            asm volatile("ld.global.L1::no_allocate.v2.b32 {%0, %1}, [%2];" : "=r"(to[0]), "=r"(to[1]) : "l"(first));
        }
    }

    __device__ __forceinline__ void store_run(int index, char* first) const {
        const std::uint32_t* from = words + index * run_words;
        first += index * 4 * sizeof(Run);
        if constexpr (run_words == 4) {
            asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(first), "r"(from[0]), "r"(from[1]),
                         "r"(from[2]), "r"(from[3]));
        } else {
            asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(first), "r"(from[0]), "r"(from[1]));
        }
    }

    __device__ __forceinline__ void store_start_of_run(int index, char* first, int count) const {
#pragma unroll
        for (int word = 0; word < run_words; ++word) {
            const std::uint32_t bits = words[index * run_words + word];
            if (count >= (word + 1) * word_values) {
                reinterpret_cast<std::uint32_t*>(first)[word] = bits;
            } else if (count > word * word_values) {
                reinterpret_cast<std::uint16_t*>(first)[word * 2] = static_cast<std::uint16_t>(bits);
            }
        }
    }

    __device__ __forceinline__ float largest_difference(const LaneChannels& other) const {
        if constexpr (std::is_same_v<T, float>) {
            float largest = 0;
#pragma unroll
            for (int index = 0; index < values; ++index) {
                largest = larger_or_nan(largest, fabsf(get(index) - other.get(index)));
            }
            return largest;
        } else {
            using Pair = std::conditional_t<std::is_same_v<T, Float16>, __half2, __nv_bfloat162>;
            const auto pair_of = [](const std::uint32_t& word) { return reinterpret_cast<const Pair&>(word); };
            const auto difference = [&](int word) {
                return __habs2(__hsub2(pair_of(words[word]), pair_of(other.words[word])));
            };
            Pair largest = difference(0);
#pragma unroll
            for (int word = 1; word < word_count; ++word) {
                largest = __hmax2_nan(largest, difference(word));
            }
            return larger_or_nan(__low2float(largest), __high2float(largest));
        }
    }

    // These two shift the run past one value at a time, which keeps the rare path short.

    __device__ __forceinline__ void load_one_by_one(int index, const T* first, std::int64_t stride, int count) {
        std::uint32_t gathered[run_words + 1] = {};
#pragma unroll 1
        for (int value = 0; value < run; ++value, first += stride) {
            gathered[run_words] = value < count ? *reinterpret_cast<const Bits*>(first) : 0;
            shift_out(gathered);
        }
        memcpy(words + index * run_words, gathered, sizeof(Run));
    }

    __device__ __forceinline__ void store_one_by_one(int index, T* first, std::int64_t stride, int count) const {
        std::uint32_t rest[run_words + 1] = {};
        memcpy(rest, words + index * run_words, sizeof(Run));
#pragma unroll 1
        for (; count > 0; --count, first += stride) {
            *reinterpret_cast<Bits*>(first) = static_cast<Bits>(rest[0]);
            shift_out(rest);
        }
    }

    __device__ __forceinline__ static void shift_out(std::uint32_t (&bits)[run_words + 1]) {
#pragma unroll
        for (int word = 0; word < run_words; ++word) {
            bits[word] = __funnelshift_rc(bits[word], bits[word + 1], value_bits);
        }
    }

    using Bits = std::conditional_t<word_values == 1, std::uint32_t, std::uint16_t>;
    static constexpr int value_bits = 32 / word_values;
};

} // namespace convoy::cuda
