#pragma once

#include "cuda/arch/griddepcontrol.cuh"
#include "cuda/runtime/runtime.hpp"

#include <cuda_runtime.h>

namespace convoy::cuda {

inline constexpr unsigned all_lanes = 0xffffffffU;

/// A number that a generic lambda can use at compile time.
template <int Value> using Constant = std::integral_constant<int, Value>;

/// Combines the values of each `Lanes` neighbouring lanes, nearest first. The whole warp calls it.
template <int Lanes, class T, class Combine> __device__ __forceinline__ T across_lanes(T value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < Lanes; distance *= 2) {
        value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
    }
    return value;
}

template <int Lanes> __device__ __forceinline__ float highest_of_lanes(float value) {
    return across_lanes<Lanes>(value, [](float a, float b) { return fmaxf(a, b); });
}

template <int Lanes> __device__ __forceinline__ float sum_of_lanes(float value) {
    return across_lanes<Lanes>(value, [](float a, float b) { return a + b; });
}

/// A kernel's parameters come from memory, a line at a time and as they are first read. This has each warp read another
/// line, so that they all arrive at once, and before the wait for earlier kernels.
template <class Params> __device__ __forceinline__ void fetch_parameters(const Params& params) {
    constexpr unsigned line_words = 16, words = sizeof(Params) / 4;
    std::uint32_t any = 0;
#pragma unroll 1
    for (unsigned word = threadIdx.x / 32 * line_words; word < words; word += blockDim.x / 32 * line_words) {
        any ^= reinterpret_cast<const std::uint32_t*>(&params)[word];
    }
    if (any == 0x5bd1e995U) { // Only so that the reads stay.
        __nanosleep(1);
    }
}

} // namespace convoy::cuda
