#pragma once

#include "cuda/sparse/reach.cuh"

namespace convoy::cuda {

struct Scan {
    int before, total;
};

/// Sums a value over the earlier threads of a block, and over all. A barrier must come before `warp_totals` is used
/// again.
template <int Warps> __device__ __forceinline__ Scan block_scan(int value, int (&warp_totals)[Warps]) {
    const int through = warp_scan(value), lane = threadIdx.x % 32;
    if (lane == 31) {
        warp_totals[threadIdx.x / 32] = through;
    }
    __syncthreads();
    const int own = lane < Warps ? warp_totals[lane] : 0;
    const int totals = warp_scan(own);
    return {__shfl_sync(all_lanes, totals - own, threadIdx.x / 32) + through - value,
            __shfl_sync(all_lanes, totals, 31)};
}

} // namespace convoy::cuda
