#pragma once

#include "cuda/arch/tma.cuh"
#include "cuda/ops/conv/gather/gather_params.hpp"

namespace convoy::cuda::gather {

template <class T> __device__ __forceinline__ T* block_memory(std::int32_t offset = 0) {
    extern __shared__ __align__(128) char gather_memory[];
    return reinterpret_cast<T*>(gather_memory + offset);
}

/// The weights of the stage that starts at `round`.
__device__ __forceinline__ std::uint32_t weights_of_stage(const Params& p, int slot, int round) {
    return shared_address(block_memory<char>()) +
           (p.weights_stay() ? round : slot * p.weight_rounds) * p.weight_round_bytes;
}

/// How the copying warps bring the weights. From sm_90 on a stage's are one bulk copy, which leaves all of `cp.async`'s
/// throughput to the windows.
class WeightCopies {
public:
    using Barriers = std::uint64_t[ring_stages];

    /// For the copying warps. The block's threads meet at a barrier before the first wait.
    __device__ __forceinline__ WeightCopies(const Params& p, Barriers& barriers)
        : p_(p), barriers_(shared_address(barriers)) {
#if __CUDA_ARCH__ >= 900
        if (threadIdx.x == threads - producer_threads) {
#pragma unroll
            for (int slot = 0; slot < ring_stages; ++slot) {
                mbarrier_init(barrier(slot), 1);
            }
            fence_proxy_async();
        }
#endif
    }

    /// The weights do not depend on the pixels, so the first stages' can be on their way while those are listed.
    __device__ __forceinline__ void start_ahead() {
#pragma unroll 1
        for (int round = 0; round < p_.rounds && ahead_ < ring_stages; round += p_.weight_rounds) {
            copy(ahead_++, round);
        }
    }

    __device__ __forceinline__ void start(int slot, int round) {
        if (ahead_ == 0) {
            copy(slot, round);
            ++ahead_;
        }
        ahead_ -= p_.weights_stay() ? 0 : 1;
    }

    /// Beside the wait for the stage's `cp.async` group.
    __device__ __forceinline__ void wait([[maybe_unused]] int slot) {
#if __CUDA_ARCH__ >= 900
        if (((started_ ^ awaited_) >> slot & 1U) != 0) {
            mbarrier_wait(barrier(slot), awaited_ >> slot & 1U);
            awaited_ ^= 1U << slot;
        }
#endif
    }

    /// A block that got no pixels must not end under a copy.
    __device__ __forceinline__ void finish() {
        cp_async_commit_group();
        cp_async_wait_group<0>();
#pragma unroll 1
        for (int slot = 0; slot < ring_stages; ++slot) {
            wait(slot);
        }
    }

private:
    __device__ __forceinline__ std::uint32_t barrier(int slot) const {
        return barriers_ + slot * sizeof(std::uint64_t);
    }

    __device__ __forceinline__ void copy(int slot, int round) {
        const int thread = threadIdx.x % producer_threads;
        const int bytes = min(p_.weight_rounds, p_.rounds - round) * p_.weight_round_bytes;
        const std::uint32_t target = weights_of_stage(p_, slot, round);
        const char* source = p_.weights + round * p_.weight_round_bytes;
#if __CUDA_ARCH__ >= 900
        if (thread == 0) {
            cp_async_bulk(target, source, bytes, barrier(slot));
        }
        __syncwarp();
        started_ ^= 1U << slot;
#else
        constexpr int step = producer_threads * vector_bytes;
#pragma unroll 1
        for (int first = thread * vector_bytes; first < bytes; first += 4 * step) {
#pragma unroll
            for (int offset = first; offset < first + 4 * step; offset += step) {
                if (offset < bytes) {
                    cp_async_cg(target + offset, source + offset);
                }
            }
        }
#endif
    }

    const Params& p_;
    std::uint32_t barriers_;
    int ahead_ = 0;                           ///< Copies that no stage has asked for yet.
    std::uint32_t started_ = 0, awaited_ = 0; ///< The parity of each slot's count.
};

} // namespace convoy::cuda::gather
