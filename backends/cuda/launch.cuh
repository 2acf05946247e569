#pragma once

#include "cuda/runtime.hpp"

#include <cuda_runtime.h>

namespace convoy::cuda {

inline constexpr unsigned all_lanes = 0xffffffffU;

/// A number that a generic lambda can use at compile time.
template <int Value> using Constant = std::integral_constant<int, Value>;

/// Every kernel calls this before it touches memory or returns: on Hopper and later, `start` lets a kernel begin while
/// the one before it still runs. Do not read a predecessor's results through `__ldg` or `__restrict__`, which may be
/// moved above it.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\n"
                 "griddepcontrol.launch_dependents;" ::
                     : "memory");
#endif
}

struct Grid {
    dim3 blocks;
    dim3 threads;
    int shared_bytes = 0;
};

/// Starts a kernel that takes one struct.
template <class Params>
void start(const Launch& launch, void (*kernel)(Params), const Grid& grid, const Params& params) {
    start_kernel(launch, reinterpret_cast<const void*>(kernel), grid.blocks, grid.threads, grid.shared_bytes, &params);
}

/// Blocks for a kernel that strides over `count` items.
inline unsigned blocks_for(std::int64_t count, int per_block) {
    return static_cast<unsigned>(
        larger<std::int64_t>(smaller<std::int64_t>(divide_up<std::int64_t>(count, per_block), 1 << 22), 1));
}

} // namespace convoy::cuda
