#include "cpu/sparse/row_ring.hpp"

namespace convoy::cpu {

using namespace portable;

RowRing::Layout::Layout(const Window& window, std::int32_t channels, std::int32_t rows)
    : width(window.columns.input), before(window.columns.padding), after(window.columns.padding_after),
      slots((rows - 1) * window.rows.stride + window.rows.taps), words(divide_up(width, 32)),
      pixel_floats(channels < simd::cache_line_floats ? channels : round_up(channels, simd::cache_line_floats)),
      row_floats(round_up<std::int64_t>((before + width + after) * pixel_floats, simd::cache_line_floats)),
      pixels_offset(round_up(slots * (size_of(DType::int64) + words * size_of(DType::uint32)), scratch_alignment)) {}

RowRing::Row RowRing::hold(std::int64_t line) {
    const std::int64_t slot = line % layout_.slots;
    const simd::Strip padded{pixels_ + slot * layout_.row_floats, layout_.pixel_floats};
    const Row row{padded.from(layout_.before), masks_ + slot * layout_.words};
    if (lines_[slot] == unused) {
        std::fill(padded[0], row.pixels[0], 0.0F);
        std::fill(row.pixels[layout_.width], row.pixels[layout_.width + layout_.after], 0.0F);
    }
    if (lines_[slot] != line) {
        std::fill_n(row.made, layout_.words, 0);
        lines_[slot] = line;
    }
    return row;
}

} // namespace convoy::cpu
