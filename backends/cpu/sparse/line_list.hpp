#pragma once

#include "cpu/sparse/batch_plan.hpp"
#include "reference/conv/upsampled_formula.hpp"

#include <convoy/ops/window.hpp>

#include <algorithm>
#include <array>

namespace convoy::cpu {

/// Cache lines that will soon be needed, for a kernel to request a few at a time while it computes. The hardware cannot
/// foresee scattered runs, and asking for all their lines at once would only wait for them.
class LineList {
public:
    struct Image {
        std::int32_t channels;
        portable::Upsampling factors;
    };

    /// Adds what the batch after this one reads and writes. If no batch did that for this one, its inputs are requested
    /// at once, and its outputs are listed first. The batch's inputs are those images, and then any residual.
    void add_for(const Batch& batch, const Window& window, std::span<const Image> images, bool has_residual,
                 std::int32_t filters);

    void add_range(const float* first, std::int64_t floats);

    /// Spread evenly over that many steps.
    simd::Preloads over(std::int64_t steps) const {
        return {addresses_.data(), addresses_.data() + count_, portable::divide_up(count_, steps)};
    }

private:
    void add(simd::Strip strip, simd::StripSize size);
    void add_new_inputs(const Run& run, const Window& window, const FloatImage& input, const Image& image);

    /// Lines beyond it are left out.
    static constexpr std::int64_t capacity = 2048;
    /// Writing this many at once, needed or not, spares most ranges a branch that nothing could predict.
    static constexpr std::int64_t together = 8;

    std::array<std::uintptr_t, capacity + together> addresses_;
    std::int64_t count_ = 0;
};

} // namespace convoy::cpu
