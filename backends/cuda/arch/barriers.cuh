#pragma once

#include "cuda/arch/shared_memory.cuh"

namespace convoy::cuda {

/// A stage has a barrier that says when it is filled, and one that says when every warp has finished with it.
struct StageBarriers {
    std::uint64_t filled, emptied;

    __device__ __forceinline__ void start(int fillers, int users) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;\n"
                     "mbarrier.init.shared.b64 [%0 + 8], %2;\n"
                     "fence.proxy.async.shared::cta;" ::"r"(shared_address(this)),
                     "r"(fillers), "r"(users)
                     : "memory");
    }
};

__device__ __forceinline__ void mbarrier_wait(std::uint32_t barrier, std::uint32_t parity) {
    asm volatile("{ .reg .pred done;\n"
                 "again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;\n"
                 "@!done bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

__device__ __forceinline__ void mbarrier_arrive_if(std::uint32_t wanted, std::uint32_t barrier) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(barrier),
                 "r"(wanted)
                 : "memory");
}

/// mbarrier arrive with expect_tx, for a TMA load of that many bytes.
__device__ __forceinline__ void mbarrier_arrive_expect_tx(std::uint32_t barrier, std::uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// A value that the warp agrees on, which then stays in a register. The compiler would otherwise work it out, or load
/// it, anew in each step, and a lone warp waits out the latency of every instruction.
template <class T> __device__ __forceinline__ T held(T value) { return __shfl_sync(all_lanes, value, 0); }

} // namespace convoy::cuda
