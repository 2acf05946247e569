#pragma once

// What the tensor-core paths share. A warp takes a strip of 4 by 8 results, and multiplies by 16 source columns at
// once.

#include "cuda/arch/pairs.cuh"
#include "cuda/arch/warp_mma.cuh"
#include "cuda/ops/involution/tile_transfers.cuh"

namespace convoy::cuda {

template <class T>
inline constexpr bool has_mma = std::is_same_v<T, Float16> || (std::is_same_v<T, BFloat16> && copies_are_asynchronous);

/// A strip along one axis. Positions count from the tile's first result and first source.
struct Strip {
    /// Takes its part of a strip's number, and leaves the rest.
    __device__ Strip(const TileAxis& axis, Interval results, Interval sources, int length, std::int32_t& number) {
        std::int32_t index = axis.strips.split(number);
        const std::int32_t phase = axis.period.split(index);
        result = index * length * axis.period.value() + phase;
        source = (axis.period.quotient(results.first) + index * length) * axis.source_step - sources.first;
        first_pass = axis.first_pass[phase];
        end_pass = result < results.count ? axis.first_pass[phase + 1] : first_pass;
    }

    std::int32_t result, source, first_pass, end_pass;
};

} // namespace convoy::cuda
