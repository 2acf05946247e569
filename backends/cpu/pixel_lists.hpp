#pragma once

#include "cpu/simd/kernels.hpp"

#include <cstring>

namespace convoy::cpu {

/// `list_pixels` may write this many pointers past the last.
inline constexpr std::int32_t list_slack = 8;

/// Writes a pointer to each pixel. Writing several at once spares short runs a branch that nothing could predict.
template <class Pointer> void list_pixels(simd::Strip pixels, std::int32_t count, Pointer* pointers) {
    using Pair = std::uintptr_t __attribute__((vector_size(2 * sizeof(std::uintptr_t))));
    const std::uintptr_t step = pixels.stride * sizeof(float);
    Pair addresses = Pair{0, step} + reinterpret_cast<std::uintptr_t>(pixels.data);
    for (const Pointer* end = pointers + count; pointers < end; pointers += list_slack) {
#pragma GCC unroll 4
        for (std::int32_t pixel = 0; pixel < list_slack; pixel += 2, addresses += 2 * step) {
            std::memcpy(static_cast<void*>(pointers + pixel), &addresses, sizeof(Pair));
        }
    }
}

/// A last tile that is short computes its last pixel several times.
template <class Pointer> void fill_last_tile(Pointer* pointers, std::int32_t count) {
    std::fill(pointers + count, pointers + portable::round_up(count, simd::tile_pixels), pointers[count - 1]);
}

} // namespace convoy::cpu
