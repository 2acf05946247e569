#pragma once

#include "cuda/runtime/launch.cuh"
#include "reference/elementwise/elementwise_formulas.hpp"

namespace convoy::cuda {

/// A thread group, as `SingleThread` is, of neighbouring lanes. The whole warp calls `reduce` together.
template <int Size> struct LaneGroup {
    static constexpr int size = Size;
    int rank;

    __device__ float reduce(BinaryKind kind, float value) const {
#pragma unroll
        for (int distance = size / 2; distance > 0; distance /= 2) {
            value = combined(kind, value, __shfl_xor_sync(all_lanes, value, distance));
        }
        return value;
    }
};

} // namespace convoy::cuda
