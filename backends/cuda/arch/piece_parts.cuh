#pragma once

#include <cstdint>

namespace convoy::cuda {

/// The first `count` 16-bit values of a piece, fewer than 8, at an aligned address.
__device__ __forceinline__ void store_part(char* target, uint4 piece, int count) {
    if ((count & 4) != 0) {
        *reinterpret_cast<uint2*>(target) = {piece.x, piece.y};
        piece = {piece.z, piece.w};
    }
    if ((count & 2) != 0) {
        *reinterpret_cast<std::uint32_t*>(target + (count & 4) * 2) = piece.x;
        piece.x = piece.y;
    }
    if ((count & 1) != 0) {
        *reinterpret_cast<std::uint16_t*>(target + (count & 6) * 2) = static_cast<std::uint16_t>(piece.x);
    }
}

} // namespace convoy::cuda
