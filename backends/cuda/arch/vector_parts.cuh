#pragma once

// Loads and stores of a whole, a half or the start of a 16-byte vector in global memory.

#include <cstdint>

namespace convoy::cuda {

__device__ __forceinline__ uint2 load_half_vector_if(bool wanted, const char* source) {
    uint2 half{};
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p ld.global.v2.b32 {%0, %1}, [%2]; }"
                 : "+r"(half.x), "+r"(half.y)
                 : "l"(source), "r"(std::uint32_t{wanted}));
    return half;
}

/// A whole vector, or zeros when no bit is set.
__device__ __forceinline__ uint4 load_vector_if_any(std::uint32_t bits, const char* source) {
    uint4 vector{};
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(vector.x), "+r"(vector.y), "+r"(vector.z), "+r"(vector.w)
                 : "l"(source), "r"(bits));
    return vector;
}

/// Loads `Bytes`, 8 or 16, without a place in the L1 cache.
template <int Bytes> __device__ __forceinline__ uint4 load_past_l1(const char* source) {
    uint4 vector{};
    if constexpr (Bytes == 16) {
        asm volatile("ld.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(vector.x), "=r"(vector.y), "=r"(vector.z), "=r"(vector.w)
                     : "l"(source));
    } else {
        asm volatile("ld.global.L1::no_allocate.v2.b32 {%0, %1}, [%2];" : "=r"(vector.x), "=r"(vector.y) : "l"(source));
    }
    return vector;
}

/// Stores the first `Bytes`, 8 or 16, without a branch.
template <int Bytes> __device__ __forceinline__ void store_if(bool wanted, char* target, uint4 vector) {
    if constexpr (Bytes == 16) {
        asm volatile(
            "{ .reg .pred p; setp.ne.u32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(target),
            "r"(vector.x), "r"(vector.y), "r"(vector.z), "r"(vector.w), "r"(std::uint32_t{wanted}));
    } else {
        asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p st.global.v2.b32 [%0], {%1, %2}; }" ::"l"(target),
                     "r"(vector.x), "r"(vector.y), "r"(std::uint32_t{wanted}));
    }
}

/// The first `count` 16-bit values of a vector, fewer than 8, at an aligned address.
__device__ __forceinline__ void store_part(char* target, uint4 vector, int count) {
    if ((count & 4) != 0) {
        *reinterpret_cast<uint2*>(target) = {vector.x, vector.y};
        vector = {vector.z, vector.w};
    }
    if ((count & 2) != 0) {
        *reinterpret_cast<std::uint32_t*>(target + (count & 4) * 2) = vector.x;
        vector.x = vector.y;
    }
    if ((count & 1) != 0) {
        *reinterpret_cast<std::uint16_t*>(target + (count & 6) * 2) = static_cast<std::uint16_t>(vector.x);
    }
}

} // namespace convoy::cuda
