#pragma once

#include "cuda/runtime/launch.cuh"
#include "cuda/sparse/pixel_target.hpp"

namespace convoy::cuda {

template <class T> inline constexpr int vector_values = vector_bytes / sizeof(T);

template <class T> struct alignas(vector_bytes) Vector { T values[vector_values<T>]; };

/// Zeroes all but the first `bytes`, an even number.
__device__ __forceinline__ uint4 first_bytes(uint4 vector, int bytes) {
    const auto kept = [&](int word) { return __funnelshift_lc(~0U, 0U, max(bytes - word * 4, 0) * 8); };
    return {vector.x & kept(0), vector.y & kept(1), vector.z & kept(2), vector.w & kept(3)};
}

/// The first `bytes` of a vector, followed by zeros, from an address that need only be even. Slow, and small.
__device__ __forceinline__ uint4 load_unaligned(const char* source, int bytes) {
    uint4 vector{};
#pragma unroll 1
    for (int offset = bytes - 2; offset >= 0; offset -= 2) {
        const std::uint32_t half = *reinterpret_cast<const std::uint16_t*>(source + offset);
        vector = {vector.x << 16 | half, __funnelshift_l(vector.x, vector.y, 16),
                  __funnelshift_l(vector.y, vector.z, 16), __funnelshift_l(vector.z, vector.w, 16)};
    }
    return vector;
}

/// A whole aligned vector, or zeros when `sign` is negative.
__device__ __forceinline__ uint4 load_vector_unless_negative(std::int32_t sign, const char* source) {
    uint4 vector{};
    asm volatile("{ .reg .pred p; setp.ge.s32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(vector.x), "+r"(vector.y), "+r"(vector.z), "+r"(vector.w)
                 : "l"(source), "r"(sign));
    return vector;
}

__device__ __forceinline__ uint4 load_vector_if(bool wanted, const char* source) {
    return load_vector_unless_negative(wanted ? 0 : -1, source);
}

__device__ __forceinline__ void prefetch_l1(const void* address) {
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

__device__ __forceinline__ void prefetch_l2(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// `first + count * stride` as one instruction: unsigned, and with `first` hidden so that its own sum is not taken
/// apart.
__device__ __forceinline__ const char* advanced(const char* first, std::uint32_t count, std::uint32_t stride) {
    asm("" : "+l"(first));
    return first + std::uint64_t{count} * stride;
}

__device__ __forceinline__ bool is_aligned(const void* address) {
    return reinterpret_cast<std::uintptr_t>(address) % vector_bytes == 0;
}

/// A vector's values in float32.
template <class T> struct Widened {
    float values[vector_values<T>];

    __device__ __forceinline__ static Widened of(uint4 vector) {
        Widened result;
        const std::uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
        for (int word = 0; word < 4; ++word) {
            if constexpr (std::is_same_v<T, float>) {
                result.values[word] = __uint_as_float(words[word]);
            } else {
                const float2 pair = std::is_same_v<T, Float16> ? __half22float2(bit_cast<__half2>(words[word]))
                                                               : float2{__uint_as_float(words[word] << 16),
                                                                        __uint_as_float(words[word] & 0xffff0000U)};
                result.values[word * 2] = pair.x;
                result.values[word * 2 + 1] = pair.y;
            }
        }
        return result;
    }

    __device__ __forceinline__ void add(uint4 vector, float weight) {
        const Widened other = of(vector);
#pragma unroll
        for (int i = 0; i < vector_values<T>; ++i) {
            values[i] = fused(other.values[i], weight, values[i]);
        }
    }

    __device__ __forceinline__ uint4 rounded() const { return {word(0), word(1), word(2), word(3)}; }

private:
    __device__ __forceinline__ std::uint32_t word(int index) const {
        if constexpr (std::is_same_v<T, float>) {
            return __float_as_uint(values[index]);
        } else if constexpr (std::is_same_v<T, Float16>) {
            return bit_cast<std::uint32_t>(__floats2half2_rn(values[index * 2], values[index * 2 + 1]));
        } else {
            return narrow<T>(values[index * 2]).bits | std::uint32_t{narrow<T>(values[index * 2 + 1]).bits} << 16;
        }
    }
};

/// Calls `action` with a value of the storage type of float16 or bfloat16. Any other type is an error.
template <class Action> decltype(auto) with_16_bit_type(DType dtype, Action action) {
    if (dtype == DType::float16) {
        return action(Float16{});
    }
    require_kernel_type(dtype == DType::bfloat16, dtype);
    return action(BFloat16{});
}

/// The same for float32 too.
template <class Action> decltype(auto) with_kernel_type(DType dtype, Action action) {
    return dtype == DType::float32 ? action(float{}) : with_16_bit_type(dtype, action);
}

} // namespace convoy::cuda
