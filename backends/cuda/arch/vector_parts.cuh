#pragma once

#include <cstdint>

namespace convoy::cuda {

/// The first `count` 16-bit values of a vector, fewer than 8, at an aligned address.
__device__ __forceinline__ void store_part(char* target, uint4 vector, int count) {
    if ((count & 4) != 0) {
        *reinterpret_cast<uint2*>(target) = {vector.x, vector.y};
        vector = {vector.z, vector.w};
    }
    if ((count & 2) != 0) {
        *reinterpret_cast<std::uint32_t*>(target + (count & 4) * 2) = vector.x;
        vector.x = vector.y;
    }
    if ((count & 1) != 0) {
        *reinterpret_cast<std::uint16_t*>(target + (count & 6) * 2) = static_cast<std::uint16_t>(vector.x);
    }
}

} // namespace convoy::cuda
