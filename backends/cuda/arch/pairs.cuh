#pragma once

// Instructions on two 16-bit values in one register.

#include "cuda/arch/vectors.cuh"

#include <cuda_bf16.h>

namespace convoy::cuda {

/// Rounds both to the nearest float16 or bfloat16.
template <class T> __device__ __forceinline__ std::uint32_t cvt_rn_pair(float low, float high) {
    if constexpr (std::is_same_v<T, Float16>) {
        return bit_cast<std::uint32_t>(__floats2half2_rn(low, high));
    } else {
        return bit_cast<std::uint32_t>(__floats2bfloat162_rn(low, high));
    }
}

#if __CUDA_ARCH__ >= 800
/// The larger of each two, or NaN if either is.
template <class T> __device__ __forceinline__ std::uint32_t max_nan_pair(std::uint32_t a, std::uint32_t b) {
    using Pair = std::conditional_t<std::is_same_v<T, Float16>, __half2, __nv_bfloat162>;
    return bit_cast<std::uint32_t>(__hmax2_nan(bit_cast<Pair>(a), bit_cast<Pair>(b)));
}
#endif

/// `__byte_perm`, without its masking of the selector.
__device__ __forceinline__ std::uint32_t prmt(std::uint32_t low, std::uint32_t high, std::uint32_t selector) {
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
    return low;
}

} // namespace convoy::cuda
