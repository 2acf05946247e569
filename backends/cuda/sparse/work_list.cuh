#pragma once

// How a kernel reads a list of tiles.

#include "cuda/sparse/reach.cuh"
#include "cuda/sparse/work_list.hpp"

namespace convoy::cuda {

/// Where each sublist would start if they were joined. A block keeps it in shared memory.
class SublistStarts {
public:
    /// For the block's first warp.
    template <int Side> __device__ __forceinline__ void scan(const TileList<Side>& list) {
        constexpr int lane_sublists = max_sublists / 32;
        std::int32_t lengths[lane_sublists], sum = 0;
#pragma unroll
        for (int i = 0; i < lane_sublists; ++i) {
            const int sublist = threadIdx.x * lane_sublists + i;
            lengths[i] = sublist < list.sublists ? list.lengths[sublist] : 0;
            sum += lengths[i];
        }
        std::int32_t start = warp_scan(sum) - sum;
#pragma unroll
        for (int i = 0; i < lane_sublists; ++i) {
            starts_[threadIdx.x * lane_sublists + i] = start;
            start += lengths[i];
        }
        if (threadIdx.x == 31) {
            starts_[max_sublists] = start;
        }
    }

    __device__ __forceinline__ std::int32_t total() const { return starts_[max_sublists]; }

    template <int Side>
    __device__ __forceinline__ DirtyTile<Side> find(const TileList<Side>& list, std::int32_t position) const {
        int sublist = 0;
#pragma unroll
        for (int step = max_sublists / 2; step > 0; step /= 2) {
            sublist += starts_[sublist + step] <= position ? step : 0;
        }
        return list.tiles[std::int64_t{sublist} * list.sublist_capacity + position - starts_[sublist]];
    }

private:
    std::int32_t starts_[max_sublists + 1];
};

} // namespace convoy::cuda
