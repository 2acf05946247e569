#pragma once

#include "cuda/arch/registers.cuh"
#include "cuda/arch/tma.cuh"
#include "cuda/ops/conv/tma/tma_params.hpp"

namespace convoy::cuda {

/// For a count above zero.
template <class Action> __device__ __forceinline__ void repeat(std::int32_t count, Action action) {
#pragma unroll 1
    do {
        action();
    } while (--count != 0);
}

/// A warp's position in a `StageRing`.
class RingCursor {
public:
    /// `memory` counts vectors, as wgmma does.
    __device__ __forceinline__ RingCursor(const StageRing& ring, std::uint32_t memory, const StageBarriers* barriers)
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
