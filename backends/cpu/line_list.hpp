#pragma once

#include "cpu/simd/kernels.hpp"

#include <algorithm>
#include <array>

namespace convoy::cpu {

/// Cache lines that will soon be needed, for a kernel to request a few at a time while it computes. The hardware cannot
/// foresee scattered runs, and asking for all their lines at once would only wait for them.
class LineList {
public:
    /// Lines beyond the capacity are left out.
    void add(simd::Strip strip, simd::StripSize size) {
        if (strip.stride < size.channels + simd::cache_line_floats) {
            add_range(strip.data, (size.pixels - 1) * strip.stride + size.channels);
            return;
        }
        for (std::int64_t pixel = 0; pixel < size.pixels; ++pixel) {
            add_range(strip[pixel], size.channels);
        }
    }

    /// Spread evenly over that many steps.
    simd::Preloads over(std::int64_t steps) const {
        return {lines_.data(), lines_.data() + count_, portable::divide_up(count_, steps)};
    }

private:
    void add_range(const float* first, std::int64_t floats) {
        constexpr std::uintptr_t line = simd::cache_line_floats * sizeof(float);
        const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(first) / line;
        const std::uintptr_t last = reinterpret_cast<std::uintptr_t>(first + floats - 1) / line;
        const std::int64_t count = std::min<std::int64_t>(last - start + 1, std::ssize(lines_) - count_);
        std::uintptr_t* next = lines_.data() + count_;
        for (std::int64_t index = 0; index < count; ++index) {
            next[index] = (start + index) * line;
        }
        count_ += count;
    }

    std::array<std::uintptr_t, 2048> lines_;
    std::int64_t count_ = 0;
};

} // namespace convoy::cpu
