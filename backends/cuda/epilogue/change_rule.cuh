#pragma once

// How far a thread's channels of a pixel moved, in the steps of `ChangeMeter`. Kernels add up the steps of a pixel's
// threads, and publish it when they pass the meter's limit. A negative threshold, which asks for a refresh, passes it.

#include "cuda/epilogue/packed_values.cuh"
#include "reference/changes/change_meter.hpp"

namespace convoy::cuda {

/// `steps_moved` where a difference is NaN, as that of two NaNs or two infinities is, which are no change. The loop
/// stays rolled, so that this rare path needs few registers and shares no value with the usual one.
template <class T, int Count>
__device__ __forceinline__ std::uint32_t steps_with_nans(const PackedValues<T, Count>& fresh,
                                                         const PackedValues<T, Count>& published,
                                                         const ChangeMeter& meter) {
    using Values = PackedValues<T, Count>;
    std::uint32_t steps = 0;
#pragma unroll 1
    for (int word = 0; word < Values::word_count; ++word) {
        PackedValues<T, Values::word_values> a{}, b{};
#pragma unroll
        for (int each = 0; each < Values::word_count; ++each) {
            a.words[0] = each == word ? fresh.words[each] : a.words[0];
            b.words[0] = each == word ? published.words[each] : b.words[0];
        }
#pragma unroll
        for (int i = 0; i < Values::word_values; ++i) {
            steps = ChangeMeter::add(steps, meter.steps(a[i], b[i]));
        }
    }
    return steps;
}

/// A subtraction and a multiply-add for each value settle nearly all cases, with a single branch.
template <class T, int Count>
__device__ __forceinline__ std::uint32_t steps_moved(const PackedValues<T, Count>& fresh,
                                                     const PackedValues<T, Count>& published, float threshold) {
    const ChangeMeter meter(threshold);
    float sum = meter.origin();
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        const float apart = fresh[i] - published[i];
        sum = fused(apart, apart, sum);
    }
    if (__builtin_expect(!meter.compares_bits() && !isnan(sum), true)) {
        return meter.steps_in(sum);
    }
    const bool is_same = !(threshold < 0) && fresh.has_same_bits(published);
    if (is_same || threshold < 0 || !isnan(sum)) {
        return is_same ? 0 : ChangeMeter::most_steps;
    }
    return steps_with_nans(fresh, published, meter);
}

/// The sum over the four lanes that share a row of an MMA fragment. The whole warp calls it.
__device__ __forceinline__ std::uint32_t quad_steps(std::uint32_t steps) {
    steps += __shfl_xor_sync(all_lanes, steps, 1);
    return steps + __shfl_xor_sync(all_lanes, steps, 2);
}

/// Adds to a pixel's sum in shared memory, and says whether that took it over the limit. A sum that later wraps around
/// may say so again.
__device__ __forceinline__ bool crosses_limit(std::uint32_t* sum, std::uint32_t steps, std::uint32_t limit) {
    if (steps == 0) {
        return false;
    }
    const std::uint32_t before = atomicAdd(sum, steps);
    return before <= limit && before + steps > limit;
}

} // namespace convoy::cuda
