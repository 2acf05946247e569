#pragma once

// The comparison of `DetectChanges`, which judges each value by itself.

#include "cuda/arch/float_math.cuh"
#include "cuda/epilogue/packed_values.cuh"

namespace convoy::cuda {

/// The largest absolute difference. It is NaN if any difference is, and infinite after an overflow.
struct LargestDifference {
    float value;
    float tolerance; ///< Twice the relative error that `value` may have.
};

template <class T, int Count>
__device__ __forceinline__ LargestDifference largest_difference(const PackedValues<T, Count>& a,
                                                                const PackedValues<T, Count>& b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) == 2) { // Two values at a time, in the storage type.
        constexpr bool is_half = std::is_same_v<T, Float16>;
        using Pair = std::conditional_t<is_half, __half2, __nv_bfloat162>;
        const auto pair_of = [](const std::uint32_t& word) { return reinterpret_cast<const Pair&>(word); };
        const auto difference = [&](int word) {
            return __habs2(__hsub2(pair_of(a.words[word]), pair_of(b.words[word])));
        };
        Pair largest = difference(0);
#pragma unroll
        for (int word = 1; word < Count / 2; ++word) {
            largest = __hmax2_nan(largest, difference(word));
        }
        return {larger_or_nan(__low2float(largest), __high2float(largest)), is_half ? 0x1p-10F : 0x1p-7F};
    } else
#endif
    {
        float largest = fabsf(a[0] - b[0]);
#pragma unroll
        for (int i = 1; i < Count; ++i) {
            largest = larger_or_nan(largest, fabsf(a[i] - b[i]));
        }
        return {largest, 0};
    }
}

/// Whether the pixel is to be published: one of the values moved, or the threshold is negative, which asks for a
/// refresh. The largest difference settles nearly all cases, with a single branch.
template <class T, int Count>
__device__ __forceinline__ bool exceeds_threshold(const PackedValues<T, Count>& fresh,
                                                  const PackedValues<T, Count>& published, float threshold) {
    // This order is the reverse of the rare path's, so that the compiler keeps no difference in a register for that.
    const auto [largest, tolerance] = largest_difference(published, fresh);
    const bool is_below = largest < threshold * (1 - tolerance);
    const bool is_above = (threshold < 0) | ((largest > threshold * (1 + tolerance)) & (largest < INFINITY));
    if (__builtin_expect(is_below | is_above, true)) {
        return is_above;
    }
    if (fresh.has_same_bits(published)) {
        return false;
    }
    bool any = false;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        any |= moved(fresh[i], published[i], threshold);
    }
    return any;
}

} // namespace convoy::cuda
