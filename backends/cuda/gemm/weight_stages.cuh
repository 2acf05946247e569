#pragma once

#include "cuda/arch/tma.cuh"
#include "cuda/gemm/gemm_params.hpp"

namespace convoy::cuda {

/// The TMA unit brings each step's weights to one of two stages, at the request of thread 0.
template <int Bytes> class WeightStages {
public:
    __device__ __forceinline__ WeightStages(char* shared, const char* weights, int steps)
        : first_(shared_address(shared)) {
        if (threadIdx.x == 0) {
            state().weights = weights;
            state().steps = steps;
            for (StageBarriers& stage : state().barriers) {
                stage.start(1, gemm_threads / 32);
            }
        }
        request(0);
    }

    __device__ __forceinline__ std::uint32_t await(std::uint32_t step) const {
        mbarrier_wait(filled(step), step / 2 % 2);
        return first_ + step % 2 * Bytes;
    }

    __device__ __forceinline__ void request(std::uint32_t step) const {
        if (threadIdx.x == 0 && step < state().steps) {
            mbarrier_wait(filled(step) + 8, step / 2 % 2 ^ 1);
            cp_async_bulk(first_ + step % 2 * Bytes, advanced(state().weights, step, Bytes), Bytes, filled(step));
        }
        __syncwarp();
    }

    __device__ __forceinline__ static void release(std::uint32_t step) {
        mbarrier_arrive_if(threadIdx.x % 32 == 0, filled(step) + 8);
    }

private:
    /// In shared memory, since the sums leave no registers for it.
    struct State {
        StageBarriers barriers[2];
        const char* weights;
        std::uint32_t steps;
    };

    __device__ __forceinline__ static State& state() {
        __shared__ State one;
        return one;
    }
    __device__ __forceinline__ static std::uint32_t filled(std::uint32_t step) {
        return shared_address(&state().barriers[step % 2]);
    }

    std::uint32_t first_;
};

} // namespace convoy::cuda
