#pragma once

// Programmatic dependent launch. Before Hopper, a kernel begins only when the one before it has ended.

namespace convoy::cuda {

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

/// Lets the next kernel begin even before this one's wait. That kernel's own wait still covers every earlier one.
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

} // namespace convoy::cuda
