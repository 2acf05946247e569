#pragma once

#include "cuda/arch/griddepcontrol.cuh"
#include "cuda/runtime/runtime.hpp"

#include <cuda_runtime.h>

namespace convoy::cuda {

inline constexpr unsigned all_lanes = 0xffffffffU;

/// A number that a generic lambda can use at compile time.
template <int Value> using Constant = std::integral_constant<int, Value>;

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

struct Grid {
    dim3 blocks;
    dim3 threads;
    int shared_bytes = 0;
};

/// Starts a kernel that takes one struct.
template <class Params>
void start(const Launch& launch, void (*kernel)(Params), const Grid& grid, const Params& params) {
    static_assert(sizeof(Params) <= 4096, "CUDA 12.0 gives a kernel no more");
    start_kernel(launch, reinterpret_cast<const void*>(kernel), grid.blocks, grid.threads, grid.shared_bytes, &params);
}

/// Blocks for a kernel that strides over `count` items.
inline unsigned blocks_for(std::int64_t count, int per_block) {
    return static_cast<unsigned>(
        larger<std::int64_t>(smaller<std::int64_t>(divide_up<std::int64_t>(count, per_block), 1 << 22), 1));
}

} // namespace convoy::cuda
