#pragma once

// Steering the compiler's and the hardware's use of registers.

#include "cuda/runtime/launch.cuh"

namespace convoy::cuda {

/// Lane 0's value. The compiler then knows that the warp agrees on it, and holds it in a uniform register. It would
/// otherwise work it out, or load it, anew in each step.
template <class T> __device__ __forceinline__ T held(T value) { return __shfl_sync(all_lanes, value, 0); }

/// The lane's own value, which the compiler then keeps in a register and does not work out again.
template <class T> __device__ __forceinline__ T kept(T value) { return __shfl_xor_sync(all_lanes, value, 0); }

/// Has the compiler work these 32-bit integers out here, ahead of a wait, and not where they are first used.
template <class... Integers> __device__ __forceinline__ void work_out_now(Integers&... values) {
    const auto one = [](auto& value) { asm volatile("" : "+r"(value)); };
    (one(values), ...);
}

/// Keeps the compiler from moving uses of these registers across an asynchronous wgmma.
template <int Count> __device__ __forceinline__ void pin(float (&values)[Count]) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        asm volatile("" : "+f"(values[i])::"memory");
    }
}

template <int Count> __device__ __forceinline__ void pin(std::uint32_t (&fragments)[Count][4]) {
#pragma unroll
    for (int i = 0; i < Count * 4; ++i) {
        asm volatile("" : "+r"(fragments[i / 4][i % 4])::"memory");
    }
}

/// Raises the registers of each of a warpgroup's threads to `Count`, once another has given them up.
template <int Count> __device__ __forceinline__ void setmaxnreg_inc() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count> __device__ __forceinline__ void setmaxnreg_dec() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

} // namespace convoy::cuda
