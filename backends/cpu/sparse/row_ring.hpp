#pragma once

#include "cpu/sparse/dirty_pixels.hpp"

#include <convoy/ops/window.hpp>

namespace convoy::cpu {

/// The last few rows of an image that is made only where windows read it, in one thread's scratch. The rows have zeros
/// for their padding, and a bit for each pixel that has been made.
class RowRing {
public:
    struct Layout {
        /// It has room for the windows of `rows` output rows.
        Layout(const Window& window, std::int32_t channels, std::int32_t rows);
        std::int64_t bytes() const { return pixels_offset + slots * row_floats * size_of(DType::float32); }

        std::int32_t width, before, after, slots, words;
        std::int64_t pixel_floats, row_floats, pixels_offset;
    };

    RowRing(const Layout& layout, std::byte* scratch)
        : layout_(layout), lines_(reinterpret_cast<std::int64_t*>(scratch)),
          masks_(reinterpret_cast<std::uint32_t*>(lines_ + layout.slots)),
          pixels_(reinterpret_cast<float*>(scratch + layout.pixels_offset)) {}

    /// Needed before its first use of the scratch.
    void forget() { std::fill_n(lines_, layout_.slots, unused); }

    /// A row's pixels from column 0 on, and the mask of those that have been made.
    struct Row {
        simd::Strip pixels;
        std::uint32_t* made;
    };
    /// `line` counts rows over all images. The row that had its place is lost.
    Row hold(std::int64_t line);

private:
    static constexpr std::int64_t unused = -1;

    const Layout& layout_;
    std::int64_t* lines_;
    std::uint32_t* masks_;
    float* pixels_;
};

} // namespace convoy::cpu
