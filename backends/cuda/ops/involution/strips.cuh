#pragma once

// What the tensor-core paths share. A warp takes a strip of 4 by 8 results, and multiplies by 16 source columns at
// once.

#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/involution/tile_transfers.cuh"

namespace convoy::cuda {

template <class T>
inline constexpr bool has_mma = std::is_same_v<T, Float16> || (std::is_same_v<T, BFloat16> && copies_are_asynchronous);

/// A strip along one axis. Positions count from the tile's first result and first source.
struct Strip {
    /// Takes its part of a strip's number, and leaves the rest.
    __device__ Strip(const TileAxis& axis, Interval results, Interval sources, int length, std::int32_t& number) {
        std::int32_t index = axis.strips.split(number);
        const std::int32_t phase = axis.period.split(index);
        result = index * length * axis.period.value() + phase;
        source = (axis.period.quotient(results.first) + index * length) * axis.source_step - sources.first;
        first_pass = axis.first_pass[phase];
        end_pass = result < results.count ? axis.first_pass[phase + 1] : first_pass;
    }

    std::int32_t result, source, first_pass, end_pass;
};

/// `ldmatrix`, with each matrix transposed.
__device__ __forceinline__ void ldmatrix_trans(std::uint32_t (&fragment)[4], std::uint32_t row_address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(row_address)
                 : "memory");
}

__device__ __forceinline__ std::uint32_t transposed(std::uint32_t matrix) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
    return matrix;
}

template <class T> __device__ __forceinline__ std::uint32_t packed_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    std::uint32_t pair;
    if constexpr (std::is_same_v<T, Float16>) {
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    } else {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    }
    return pair;
#else
    return narrow<T>(low).bits | std::uint32_t{narrow<T>(high).bits} << 16;
#endif
}

/// The kernel that a template's instance for this type is.
template <class Choose> const void* kernel_for(DType dtype, const Choose& choose) {
    void (*kernel)(TileParams) = with_kernel_type(dtype, choose);
    return reinterpret_cast<const void*>(kernel);
}

} // namespace convoy::cuda
