#pragma once

// Named barriers, mbarriers and fences. An mbarrier is given by its address in shared memory.

#include "cuda/arch/shared_memory.cuh"

namespace convoy::cuda {

/// Waits until `Threads` threads have reached a named barrier. Barrier 0 is that of `__syncthreads`.
template <int Threads> __device__ __forceinline__ void bar_sync(int barrier) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(Threads) : "memory");
}

/// The same for a number of threads that is known only when the kernel runs.
__device__ __forceinline__ void bar_sync(int barrier, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// Counts towards a `bar_sync`, and does not wait.
template <int Threads> __device__ __forceinline__ void bar_arrive(int barrier) {
    asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(Threads) : "memory");
}

/// Makes this thread's writes to shared memory visible to wgmma and the TMA unit.
__device__ __forceinline__ void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ __forceinline__ void mbarrier_init(std::uint32_t barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Waits until the phase of that parity is complete.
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

__device__ __forceinline__ void mbarrier_arrive(std::uint32_t barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives, and makes the phase also wait for TMA loads of that many bytes.
__device__ __forceinline__ void mbarrier_arrive_expect_tx(std::uint32_t barrier, std::uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// Arrives once this thread's `cp.async` copies have landed.
__device__ __forceinline__ void cp_async_mbarrier_arrive(std::uint32_t barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

/// A stage has a barrier that says when it is filled, and one that says when every warp has finished with it.
struct StageBarriers {
    std::uint64_t filled, emptied;

    __device__ __forceinline__ void start(int fillers, int users) {
        mbarrier_init(shared_address(this), fillers);
        mbarrier_init(shared_address(this) + 8, users);
        fence_proxy_async();
    }
};

} // namespace convoy::cuda
