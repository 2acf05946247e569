#pragma once

// Growing a change mask: which of up to 32 adjacent output pixels a changed input reaches.

#include "cuda/runtime/launch.cuh"
#include "cuda/sparse/mask_changes.hpp"
#include "reference/views/image_view.hpp"

namespace convoy::cuda {

__device__ __forceinline__ std::uint32_t low_bits(std::int32_t count) { return __funnelshift_lc(~0U, 0U, count); }

/// Zero outside the row.
__device__ __forceinline__ std::uint32_t word_of(const std::uint32_t* row, std::int32_t words, std::int32_t word) {
    return static_cast<std::uint32_t>(word) < static_cast<std::uint32_t>(words) ? row[word] : 0;
}

__device__ __forceinline__ std::uint32_t even_bits(std::uint32_t bits) {
    bits &= 0x55555555U;
    bits = (bits | bits >> 1) & 0x33333333U;
    bits = (bits | bits >> 2) & 0x0f0f0f0fU;
    bits = (bits | bits >> 4) & 0x00ff00ffU;
    return (bits | bits >> 8) & 0xffffU;
}

/// Each of the low 16 bits twice.
__device__ __forceinline__ std::uint32_t doubled_bits(std::uint32_t bits) {
    bits = __byte_perm(bits, 0, 0x4140);
    bits = (bits | bits << 4) & 0x0f0f0f0fU;
    bits = (bits | bits << 2) & 0x33333333U;
    return ((bits | bits << 1) & 0x55555555U) * 3;
}

__device__ __forceinline__ std::uint32_t reached_by_doubling(const DeviceReach& reach, const std::uint32_t* image,
                                                             Pixel origin) {
    const std::uint32_t* row = image + (origin.row >> 1) * reach.input_words;
    const std::int32_t first = origin.column >> 1;
    const std::uint32_t bits =
        __funnelshift_r(row[first >> 5], word_of(row, reach.input_words, (first >> 5) + 1), first);
    return __funnelshift_r(doubled_bits(bits), bits >> 16, origin.column & 1);
}

/// Joins the window's rows, several at a time so that their loads overlap, and then slides along the result.
__device__ __forceinline__ std::uint32_t reached_by_shifts(const DeviceReach& reach, const std::uint32_t* image,
                                                           Pixel origin, std::int32_t columns) {
    constexpr int rows_at_once = 3, most_words = 4;
    const DeviceAxis& across = reach.columns;
    const std::int32_t first = across.origin + origin.column * across.stride;
    const std::int32_t last = first + (columns - 1) * across.stride + (across.taps - 1) * across.step;
    const std::int32_t words = min(reach.input_words, max((last >> 5) + 1, 0));
    std::uint32_t joined[most_words] = {};
#pragma unroll 1
    for (int done = 0; done < reach.rows.taps; done += rows_at_once) {
#pragma unroll
        for (int tap = done; tap < done + rows_at_once; ++tap) {
            const std::int32_t row = reach.rows.origin + origin.row * reach.rows.stride + tap * reach.rows.step;
            const bool inside = tap < reach.rows.taps && row >= 0 && row < reach.input_height;
#pragma unroll
            for (int i = 0; i < most_words; ++i) {
                joined[i] |= word_of(image + row * reach.input_words, inside ? words : 0, (first >> 5) + i);
            }
        }
    }
    if ((joined[0] | joined[1] | joined[2] | joined[3]) == 0) {
        return 0;
    }
#pragma unroll
    for (int i = 0; i + 1 < most_words; ++i) {
        joined[i] = __funnelshift_r(joined[i], joined[i + 1], first);
    }
    std::uint32_t low = 0, high = 0;
#pragma unroll 1
    for (int tap = 0; tap < across.taps; ++tap) {
        low |= __funnelshift_r(joined[0], joined[1], tap * across.step);
        high |= __funnelshift_r(joined[1], joined[2], tap * across.step);
    }
    return across.stride == 2 ? even_bits(low) | even_bits(high) << 16 : low;
}

__device__ __forceinline__ std::uint32_t reached_by_table(const DeviceReach& reach, const std::uint32_t* image,
                                                          Pixel origin, std::int32_t columns) {
    const IndexSpan rows = reach.rows.spans[origin.row];
    const int run = reach.columns.step == 1 ? 32 : 1;
    std::uint32_t reached = 0;
#pragma unroll 1
    for (int bit = 0; bit < columns; ++bit) {
        const IndexSpan span = reach.columns.spans[origin.column + bit];
        std::uint32_t any = 0;
#pragma unroll 1
        for (int done = 0; done < span.count && any == 0; done += run) {
            const std::int32_t first = span.first + done * reach.columns.step;
            std::uint32_t low = 0, high = 0;
#pragma unroll 1
            for (int i = 0; i < rows.count; ++i) {
                const std::uint32_t* row = image + (rows.first + i * reach.rows.step) * reach.input_words;
                low |= row[first >> 5];
                high |= word_of(row, reach.input_words, (first >> 5) + 1);
            }
            any = __funnelshift_r(low, high, first) & low_bits(min(span.count - done, run));
        }
        reached |= (any != 0 ? 1U : 0U) << bit;
    }
    return reached;
}

/// A bit for each of the `columns` pixels from `origin` on, which all lie in the output.
__device__ __forceinline__ std::uint32_t reached_bits(const MaskSource& source, Pixel origin, std::int32_t columns) {
    const DeviceReach& reach = source.reach;
    const std::uint32_t* image = source.mask + std::int64_t{origin.image} * reach.input_height * reach.input_words;
    return low_bits(columns) & (reach.form == ReachForm::doubled ? reached_by_doubling(reach, image, origin)
                                : reach.form == ReachForm::table ? reached_by_table(reach, image, origin, columns)
                                                                 : reached_by_shifts(reach, image, origin, columns));
}

__device__ __forceinline__ std::uint32_t reached_bits(const MaskChanges& changes, Pixel origin, std::int32_t columns) {
    std::uint32_t bits = 0;
#pragma unroll 1
    for (int source = 0; source < changes.source_count; ++source) {
        bits |= reached_bits(changes.sources[source], origin, columns);
    }
    return bits;
}

/// The pixels that a run computes: those that a change reaches, or all when a negative threshold asks for a refresh.
__device__ __forceinline__ std::uint32_t dirty_bits(const MaskChanges& changes, Pixel origin, std::int32_t columns,
                                                    float threshold) {
    const std::uint32_t reached = reached_bits(changes, origin, columns);
    return threshold < 0 ? low_bits(columns) : reached;
}

/// The sum over this lane and those before it.
__device__ __forceinline__ int warp_scan(int value) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const int earlier = __shfl_up_sync(all_lanes, value, distance);
        value += static_cast<int>(threadIdx.x % 32) >= distance ? earlier : 0;
    }
    return value;
}

__device__ __forceinline__ int warp_sum(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(all_lanes, value);
#else
    return across_lanes<32>(value, [](int a, int b) { return a + b; });
#endif
}

__device__ __forceinline__ void add_recomputed(std::int64_t* counters, std::int32_t image, int pixels) {
    if (pixels > 0 && counters != nullptr) {
        atomicAdd(reinterpret_cast<unsigned long long*>(counters + image), pixels);
    }
}

/// The whole warp calls it. The lanes that have the first lane's image add their pixels at once.
__device__ __forceinline__ void add_recomputed_by_warp(std::int64_t* counters, std::int32_t image, int pixels) {
    if (counters == nullptr) {
        return;
    }
    const bool with_first_lane = image == __shfl_sync(all_lanes, image, 0);
    const int sum = warp_sum(with_first_lane ? pixels : 0);
    add_recomputed(counters, image, threadIdx.x % 32 == 0 ? sum : with_first_lane ? 0 : pixels);
}

__device__ __forceinline__ void count_recomputed(std::int64_t* counters, std::int32_t image, std::uint32_t bits) {
    add_recomputed_by_warp(counters, image, __popc(bits));
}

} // namespace convoy::cuda
