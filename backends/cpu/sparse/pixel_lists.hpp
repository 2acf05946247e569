#pragma once

#include "cpu/sparse/batch_plan.hpp"

#include <convoy/ops/window.hpp>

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

/// `simd::ConvWork::slides` for some runs' pixels.
class SlidingTiles {
public:
    SlidingTiles(std::span<const Run> runs, const WindowAxis& columns) {
        std::int32_t first = 0;
        for (const Run& run : columns.stride == columns.dilation ? runs : std::span<const Run>()) {
            const std::int32_t end = first + run.count;
            for (auto tile = portable::divide_up(first, simd::tile_pixels); tile < end / simd::tile_pixels; ++tile) {
                slides_[tile] = true;
            }
            first = end;
        }
    }

    const bool* from(std::int32_t pixel) const { return slides_.data() + pixel / simd::tile_pixels; }

private:
    std::array<bool, BatchPlan::most_batch_pixels / simd::tile_pixels> slides_{};
};

} // namespace convoy::cpu
