#include "cpu/sparse/line_list.hpp"

#include "reference/images/pixel_formulas.hpp"

namespace convoy::cpu {

using namespace portable;

void LineList::add_range(const float* first, std::int64_t floats) {
    constexpr std::uintptr_t line = simd::cache_line_floats * sizeof(float);
    constexpr std::uintptr_t group = simd::preload_lines * line;
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(first) / line * line;
    const std::uintptr_t last = reinterpret_cast<std::uintptr_t>(first + floats - 1);
    const std::int64_t count = std::min<std::int64_t>((last - start) / group + 1, capacity - count_);
    std::uintptr_t* next = addresses_.data() + count_;
    for (std::int64_t done = 0; done < count; done += together) {
#pragma GCC unroll 8
        for (std::int64_t index = 0; index < together; ++index) {
            next[done + index] = start + (done + index) * group;
        }
    }
    count_ += count;
}

inline void LineList::add(simd::Strip strip, simd::StripSize size) {
    const bool in_one = strip.stride < size.channels + simd::preload_lines * simd::cache_line_floats;
    const std::int64_t floats = (in_one ? (size.pixels - 1) * strip.stride : 0) + size.channels;
    for (std::int64_t pixel = 0; pixel < (in_one ? 1 : size.pixels); ++pixel) {
        add_range(strip[pixel], floats);
    }
}

/// The input rows of a run, but for those that were just read for the pixels above it.
inline void LineList::add_new_inputs(const Run& run, const Window& window, const FloatImage& input,
                                     const Image& image) {
    const auto& [rows, columns] = window;
    const std::int32_t first = std::max(tap_position(columns, run.first.column, 0), 0);
    const std::int32_t last =
        std::min(tap_position(columns, run.first.column + run.count - 1, columns.taps - 1), columns.input - 1);
    const std::int32_t count = run.continues_down && rows.dilation == 1 ? std::min(rows.taps, rows.stride) : rows.taps;
    for (std::int32_t tap = rows.taps - count; tap < rows.taps && first <= last; ++tap) {
        if (const std::int32_t row = tap_position(rows, run.first.row, tap); is_inside(rows, row)) {
            if (image.factors.is_identity()) {
                add(input.strip({run.first.image, row, first}), {last - first + 1, image.channels});
            } else if (row % image.factors.rows == 0 || !run.continues_down) {
                const Pixel source = image.factors.source({run.first.image, row, first});
                add(input.strip(source), {last / image.factors.columns - source.column + 1, image.channels});
            }
        }
    }
}

void LineList::add_for(const Batch& batch, const Window& window, std::span<const Image> images, bool has_residual,
                       std::int32_t filters) {
    const auto add_inputs = [&](const Run& run) {
        for (std::size_t image = 0; image < images.size(); ++image) {
            add_new_inputs(run, window, batch.inputs[image], images[image]);
        }
    };
    const auto add_outputs = [&](const Run& run) {
        if (batch.slice.count > 1) { // Other threads are writing the rest of these pixels.
            return;
        }
        add(run.published, {run.count, filters});
        // A block's residual is often its input.
        if (has_residual && batch.inputs[images.size()].data != batch.inputs[0].data) {
            add(batch.inputs[images.size()].strip(run.first), {run.count, filters});
        }
    };
    if (!batch.foreseen) {
        for (Run run : batch.runs) {
            run.continues_down &= run.first.row > batch.runs[0].first.row;
            add_inputs(run);
        }
        over(1).take_step();
        count_ = 0;
        std::ranges::for_each(batch.runs, add_outputs);
    }
    for (const Run& run : batch.next_runs) {
        add_inputs(run);
        add_outputs(run);
    }
}

} // namespace convoy::cpu
