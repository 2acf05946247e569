#pragma once

#include "cuda/arch/shared_memory.cuh"
#include "cuda/gemm/gemm_params.hpp"

namespace convoy::cuda {

/// A warp's sums for 16 pixels by `Filters`, as mma and wgmma both lay them out: of each 8 filters a lane holds two,
/// for the rows `lane / 4` and 8 below.
template <int Filters> struct SumFragments {
    float values[Filters / 2];

    __device__ __forceinline__ void start(const float* biases) {
#pragma unroll
        for (int block = 0; block < Filters / 8; ++block) {
            const float2 pair =
                biases != nullptr ? reinterpret_cast<const float2*>(biases)[block * 4 + threadIdx.x % 4] : float2{};
            values[block * 4] = values[block * 4 + 2] = pair.x;
            values[block * 4 + 1] = values[block * 4 + 3] = pair.y;
        }
    }

    template <int Pitch> __device__ __forceinline__ void store(float* sums) const {
        sums += threadIdx.x % 32 / 4 * Pitch + threadIdx.x % 4 * 2;
#pragma unroll
        for (int block = 0; block < Filters / 8; ++block) {
            *reinterpret_cast<float2*>(sums + block * 8) = {values[block * 4], values[block * 4 + 1]};
            *reinterpret_cast<float2*>(sums + block * 8 + 8 * Pitch) = {values[block * 4 + 2], values[block * 4 + 3]};
        }
    }
};

/// Adds half of TF32's last place. Tensor cores drop the bits below it, which alone would shrink each layer's output.
__device__ __forceinline__ std::uint32_t rounded_to_tf32(std::uint32_t bits) {
    return (bits & 0x7fffffffU) < 0x7f800000U ? bits + 0x1000U : bits | (isnan(__uint_as_float(bits)) ? 0x400000U : 0U);
}

/// A register of T as tensor cores should get it.
template <class T> __device__ __forceinline__ std::uint32_t mma_operand(std::uint32_t bits) {
    return std::is_same_v<T, float> ? rounded_to_tf32(bits) : bits;
}

__device__ __forceinline__ void round_vector_to_tf32(std::uint32_t address) {
    const uint4 bits = load_shared(address);
    store_shared(address,
                 {rounded_to_tf32(bits.x), rounded_to_tf32(bits.y), rounded_to_tf32(bits.z), rounded_to_tf32(bits.w)});
}

} // namespace convoy::cuda
