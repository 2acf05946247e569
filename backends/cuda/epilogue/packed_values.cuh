#pragma once

#include "cuda/arch/pairs.cuh"
#include "cuda/arch/vectors.cuh"

#include <cuda_bf16.h>

namespace convoy::cuda {

/// Some channels of one pixel in their storage type, held in 32-bit registers.
template <class T, int Count> struct PackedValues {
    static constexpr int word_values = 4 / sizeof(T), word_count = Count / word_values;
    std::uint32_t words[word_count];

    /// The first values of `vectors`.
    __device__ __forceinline__ static PackedValues of(const uint4* vectors) {
        PackedValues values;
#pragma unroll
        for (int word = 0; word < word_count; ++word) {
            const uint4 vector = vectors[word / 4];
            const std::uint32_t four[] = {vector.x, vector.y, vector.z, vector.w};
            values.words[word] = four[word % 4];
        }
        return values;
    }

    __device__ __forceinline__ float operator[](int index) const {
        const std::uint32_t word = words[index / word_values];
        if constexpr (std::is_same_v<T, float>) {
            return __uint_as_float(word);
        } else {
            return widen(T{static_cast<std::uint16_t>(word >> index % 2 * 16)});
        }
    }

    /// Rounds two values, and puts them at an even index and the next.
    __device__ __forceinline__ void set_pair(int index, float low, float high) {
        if constexpr (std::is_same_v<T, float>) {
            words[index] = __float_as_uint(low);
            words[index + 1] = __float_as_uint(high);
        } else {
            words[index / 2] = cvt_rn_pair<T>(low, high);
        }
    }

    /// Takes the values past the pixel's last channel from `other`, so that the two compare as equal there. The values
    /// lie in runs of `Run` adjacent channels, which start `Pitch` channels apart.
    template <int Run = Count, int Pitch = Run>
    __device__ __forceinline__ void pad_with(const PackedValues& other, int channels) {
#pragma unroll
        for (int word = 0; word < word_count; ++word) {
            const int index = word * word_values, left = channels - (index / Run * Pitch + index % Run);
            if constexpr (word_values == 1) {
                words[word] = left > 0 ? words[word] : other.words[word];
            } else {
                const std::uint32_t own_bits = __funnelshift_lc(~0U, 0U, max(left, 0) * 16);
                words[word] = (words[word] & own_bits) | (other.words[word] & ~own_bits);
            }
        }
    }

    __device__ __forceinline__ bool has_same_bits(const PackedValues& other) const {
        std::uint32_t differing = 0;
#pragma unroll
        for (int word = 0; word < word_count; ++word) {
            differing |= words[word] ^ other.words[word];
        }
        return differing == 0;
    }
};

} // namespace convoy::cuda
