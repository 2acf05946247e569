#pragma once

// wgmma with each warp's 16 pixels in registers, laid out as for mma, over 32 bytes of depth. A float stands for TF32.

#include "cuda/arch/warpgroup_mma.cuh"

namespace convoy::cuda {

// The sums' names start at operand 2, and the pixels' follow them.
// clang-format off
#define CONVOY_FROM_REGISTERS(N, kind, pixels, flags)                                                                  \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N kind " {" CONVOY_NAMES_##N "}, {" pixels "}, %1, " flags ";"   \
                 : "+l"(unused), "+l"(b), CONVOY_SUMS_##N : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
#define CONVOY_FROM_REGISTERS_OF_WIDTH(N, pixels)                                                                      \
    template <class T>                                                                                                 \
    __device__ __forceinline__ void wgmma(float (&d)[N / 2], const std::uint32_t (&a)[4], std::uint64_t b) {           \
        std::uint64_t unused = 0;                                                                                      \
        if constexpr (std::is_same_v<T, float>) { CONVOY_FROM_REGISTERS(N, "k8.f32.tf32.tf32", pixels, "1, 1, 1"); }   \
        else if constexpr (std::is_same_v<T, Float16>) {                                                               \
            CONVOY_FROM_REGISTERS(N, "k16.f32.f16.f16", pixels, "1, 1, 1, 0");                                         \
        } else { CONVOY_FROM_REGISTERS(N, "k16.f32.bf16.bf16", pixels, "1, 1, 1, 0"); }                                \
    }
CONVOY_FROM_REGISTERS_OF_WIDTH(32, "%18, %19, %20, %21")
CONVOY_FROM_REGISTERS_OF_WIDTH(48, "%26, %27, %28, %29")
CONVOY_FROM_REGISTERS_OF_WIDTH(64, "%34, %35, %36, %37")
CONVOY_FROM_REGISTERS_OF_WIDTH(80, "%42, %43, %44, %45")
CONVOY_FROM_REGISTERS_OF_WIDTH(128, "%66, %67, %68, %69")
// clang-format on

template <class T>
__device__ __forceinline__ void wgmma(float (&d)[128], const std::uint32_t (&a)[4], std::uint64_t b) {
    wgmma<T>(*reinterpret_cast<float(*)[64]>(d), a, b);
    wgmma<T>(*reinterpret_cast<float(*)[64]>(d + 64), a, b + 128 * step_vectors);
}

/// Of a step's weights in shared memory. Adding to it moves on by vectors.
__device__ __forceinline__ std::uint64_t weights_descriptor(std::uint32_t address) {
    return std::uint64_t{1U << 30 | 8 * step_vectors} << 32 | address / vector_bytes;
}

} // namespace convoy::cuda
