#pragma once

#include "cuda/arch/barriers.cuh"
#include "cuda/arch/fragments.cuh"
#include "cuda/arch/registers.cuh"

namespace convoy::cuda {

/// Comes before a run of wgmmas, after other instructions have used their registers.
__device__ __forceinline__ void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ __forceinline__ void wgmma_commit_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most `Pending` of the warpgroup's groups are unfinished.
template <int Pending> __device__ __forceinline__ void wgmma_wait_group() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// wgmma names each of its sums, so each width of tile needs its own text. Operands 0 and 1 are the two descriptors.
// clang-format off
#define CONVOY_EIGHT_SUMS(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), \
                             "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define CONVOY_NAMES_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define CONVOY_NAMES_32 CONVOY_NAMES_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define CONVOY_NAMES_48 CONVOY_NAMES_32 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define CONVOY_NAMES_64 CONVOY_NAMES_48 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define CONVOY_NAMES_80 CONVOY_NAMES_64 ", %34, %35, %36, %37, %38, %39, %40, %41"
#define CONVOY_NAMES_96 CONVOY_NAMES_80 ", %42, %43, %44, %45, %46, %47, %48, %49"
#define CONVOY_NAMES_112 CONVOY_NAMES_96 ", %50, %51, %52, %53, %54, %55, %56, %57"
#define CONVOY_NAMES_128 CONVOY_NAMES_112 ", %58, %59, %60, %61, %62, %63, %64, %65"
#define CONVOY_SUMS_16 CONVOY_EIGHT_SUMS(0)
#define CONVOY_SUMS_32 CONVOY_SUMS_16, CONVOY_EIGHT_SUMS(8)
#define CONVOY_SUMS_48 CONVOY_SUMS_32, CONVOY_EIGHT_SUMS(16)
#define CONVOY_SUMS_64 CONVOY_SUMS_48, CONVOY_EIGHT_SUMS(24)
#define CONVOY_SUMS_80 CONVOY_SUMS_64, CONVOY_EIGHT_SUMS(32)
#define CONVOY_SUMS_96 CONVOY_SUMS_80, CONVOY_EIGHT_SUMS(40)
#define CONVOY_SUMS_112 CONVOY_SUMS_96, CONVOY_EIGHT_SUMS(48)
#define CONVOY_SUMS_128 CONVOY_SUMS_112, CONVOY_EIGHT_SUMS(56)
#define CONVOY_WGMMA(N, depth_and_types, transposes)                                                                   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N depth_and_types                                                \
                 " {" CONVOY_NAMES_##N "}, %0, %1, 1, 1, 1" transposes ";" : "+l"(a), "+l"(b), CONVOY_SUMS_##N)
// A float stands for TF32.
#define CONVOY_WGMMA_OF_WIDTH(N)                                                                                       \
    template <class T> __device__ __forceinline__ void wgmma(float (&d)[N / 2], std::uint64_t a, std::uint64_t b) {    \
        if constexpr (std::is_same_v<T, Float16>) { CONVOY_WGMMA(N, "k16.f32.f16.f16", ", 0, 0"); }                    \
        else if constexpr (std::is_same_v<T, BFloat16>) { CONVOY_WGMMA(N, "k16.f32.bf16.bf16", ", 0, 0"); }            \
        else { CONVOY_WGMMA(N, "k8.f32.tf32.tf32", ""); }                                                              \
    }
CONVOY_WGMMA_OF_WIDTH(16)
CONVOY_WGMMA_OF_WIDTH(32)
CONVOY_WGMMA_OF_WIDTH(48)
CONVOY_WGMMA_OF_WIDTH(64)
CONVOY_WGMMA_OF_WIDTH(80)
CONVOY_WGMMA_OF_WIDTH(96)
CONVOY_WGMMA_OF_WIDTH(112)
CONVOY_WGMMA_OF_WIDTH(128)
// clang-format on

template <class T> __device__ __forceinline__ void wgmma(float (&d)[128], std::uint64_t a, std::uint64_t b) {
    wgmma<T>(*reinterpret_cast<float(*)[64]>(d), a, b);
    wgmma<T>(*reinterpret_cast<float(*)[64]>(d + 64), a, b + 128 * step_vectors);
}

/// Each of the block's two warpgroups multiplies 64 pixels by all the filters, straight from shared memory.
template <class T, int Filters> class WarpgroupMma {
public:
    using Storage = T;
    static constexpr int filters = Filters;
    static constexpr int resident_blocks = Filters <= 64 ? 3 : Filters <= 128 ? 2 : 1;
    static constexpr bool is_asynchronous = true;

    __device__ __forceinline__ void start(const float* biases) { sums_.start(biases); }

    /// Loaders give a thread one vector of every 32nd row, and it rounds those.
    __device__ __forceinline__ static void publish_stage(std::uint32_t pixels, int rows) {
        if constexpr (std::is_same_v<T, float>) {
            for (int row = threadIdx.x / step_vectors; row < rows; row += gemm_threads / step_vectors) {
                round_vector_to_tf32(pixels + vector_offset(row, threadIdx.x % step_vectors));
            }
        }
        fence_proxy_async();
    }

    __device__ __forceinline__ void multiply(const char* pixels, const char* weights, int /*vectors*/) {
        pin_sums();
        multiply_rows<step_vectors>(first_vector(shared_address(pixels), 8), 8, shared_address(weights) / vector_bytes);
    }

    /// Where this warpgroup's pixels start, in a tile whose each eight pixels lie `pitch` rows after the last.
    __device__ __forceinline__ std::uint32_t first_vector(std::uint32_t tile, int pitch) const {
        return tile / vector_bytes + warpgroup_ * 8 * pitch * step_vectors;
    }

    /// Addresses count vectors. The swizzle follows the address, so the pixels may start at any row.
    template <int Vectors>
    __device__ __forceinline__ void multiply_rows(std::uint32_t pixels, int pitch, std::uint32_t weights) {
        wgmma_fence();
#pragma unroll
        for (int vector = 0; vector < Vectors; vector += 2) {
            wgmma<T>(sums_.values, descriptor(pixels + vector, pitch), descriptor(weights + vector, 8));
        }
        wgmma_commit_group();
    }

    __device__ __forceinline__ void pin_sums() { pin(sums_.values); }

    __device__ __forceinline__ void await() {
        wgmma_wait_group<0>();
        pin_sums();
    }

    __device__ __forceinline__ void store(float* sums) const {
        sums_.template store<sums_pitch(Filters)>(sums + threadIdx.x / 32 * 16 * sums_pitch(Filters));
    }

private:
    /// Rows of 128 bytes with the 128-byte swizzle, in groups of eight.
    __device__ __forceinline__ static std::uint64_t descriptor(std::uint32_t first, std::uint32_t pitch) {
        return std::uint64_t{1U << 30 | pitch * step_vectors} << 32 | first;
    }

    SumFragments<Filters> sums_;
    int warpgroup_ = held(threadIdx.x / 128);
};

} // namespace convoy::cuda
