#pragma once

#include "cuda/arch/barriers.cuh"
#include "cuda/ops/conv/tma/tma_params.hpp"

namespace convoy::cuda {

/// Arrives once this thread's `cp.async` copies have landed.
__device__ __forceinline__ void cp_async_mbarrier_arrive(std::uint32_t barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

/// For a count above zero.
template <class Action> __device__ __forceinline__ void repeat(std::int32_t count, Action action) {
#pragma unroll 1
    do {
        action();
    } while (--count != 0);
}

/// True in one lane of the warp.
__device__ __forceinline__ bool elect_sync() {
    std::uint32_t elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
}

/// A warp's place in a `StageRing`.
class RingPlace {
public:
    /// `memory` counts vectors, as wgmma does.
    __device__ __forceinline__ RingPlace(const StageRing& ring, std::uint32_t memory, const StageBarriers* barriers)
        : ring_(ring), memory_(held(memory)), barriers_(held(shared_address(barriers))) {}

    __device__ __forceinline__ std::uint32_t first_vector() const { return memory_ + stage_ * ring_.stage_vectors; }
    __device__ __forceinline__ std::uint32_t address() const { return first_vector() * vector_bytes; }
    __device__ __forceinline__ std::uint32_t filled() const { return barriers_ + stage_ * sizeof(StageBarriers); }
    __device__ __forceinline__ std::uint32_t emptied() const { return filled() + 8; }
    __device__ __forceinline__ void await_filled() const { mbarrier_wait(filled(), parity_); }
    /// Returns at once in the first round.
    __device__ __forceinline__ void await_emptied() const { mbarrier_wait(emptied(), parity_ ^ 1); }

    __device__ __forceinline__ void advance() {
        if (++stage_ == ring_.stages.value()) {
            stage_ = 0;
            parity_ ^= 1;
        }
    }
    __device__ __forceinline__ void skip(std::int32_t count) {
        count += stage_;
        stage_ = ring_.stages.split(count);
        parity_ ^= count & 1;
    }
    __device__ __forceinline__ void rewind() { stage_ = parity_ = 0; }

private:
    const StageRing& ring_;
    std::uint32_t memory_, barriers_;
    std::int32_t stage_ = 0, parity_ = 0;
};

} // namespace convoy::cuda
