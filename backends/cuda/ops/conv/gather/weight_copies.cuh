#pragma once

#include "cuda/arch/tma.cuh"
#include "cuda/ops/conv/gather/gather_params.hpp"

namespace convoy::cuda::gather {

/// How the copying warps bring a stage's weights. From sm_90 on that is one bulk copy, which leaves all of `cp.async`'s
/// throughput to the windows.
class WeightCopies {
public:
    using Barriers = std::uint64_t[ring_stages];

    /// The block's threads meet at a barrier before the first copy.
    __device__ __forceinline__ explicit WeightCopies(Barriers& barriers) : barriers_(shared_address(barriers)) {
#if __CUDA_ARCH__ >= 900
        if (threadIdx.x < ring_stages) {
            mbarrier_init(barrier(threadIdx.x), 1);
            fence_proxy_async();
        }
#endif
    }

    /// Every thread calls it before the barrier that ends a segment, since the next may lay out its stages otherwise.
    __device__ __forceinline__ static void end_segment() {
#if __CUDA_ARCH__ >= 900
        fence_proxy_async();
#endif
    }

    __device__ __forceinline__ void start([[maybe_unused]] int slot, std::uint32_t target, const char* source,
                                          int bytes) const {
        const int thread = threadIdx.x % producer_threads;
#if __CUDA_ARCH__ >= 900
        if (thread == 0) {
            cp_async_bulk(target, source, bytes, barrier(slot));
        }
        __syncwarp();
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

    /// Once for each `start`, beside the wait for the stage's `cp.async` group.
    __device__ __forceinline__ void wait([[maybe_unused]] int slot) {
#if __CUDA_ARCH__ >= 900
        mbarrier_wait(barrier(slot), parities_ >> slot & 1U);
        parities_ ^= 1U << slot;
#endif
    }

private:
    __device__ __forceinline__ std::uint32_t barrier(int slot) const {
        return barriers_ + slot * sizeof(std::uint64_t);
    }

    std::uint32_t barriers_;
    std::uint32_t parities_ = 0;
};

} // namespace convoy::cuda::gather
