#pragma once

// Single instructions that CUDA C++ has no function for.

#include <cmath>

namespace convoy::cuda {

/// The special function unit's result, within two units of the last place.
__device__ __forceinline__ float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ __forceinline__ float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/// The larger, or NaN when either is.
__device__ __forceinline__ float larger_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return b > a || isnan(b) ? b : a;
#endif
}

__device__ __forceinline__ float smaller_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return b < a || isnan(b) ? b : a;
#endif
}

} // namespace convoy::cuda
