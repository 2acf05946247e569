#include "cpu/sparse/dirty_pixels.hpp"

#include <algorithm>
#include <atomic>

namespace convoy::cpu {
namespace {

std::optional<simd::Shifts> find_shifts(const AxisReach& columns, std::int64_t input_width, std::int32_t stride) {
    simd::Shifts shifts{stride, INT32_MAX, INT32_MIN, columns.step};
    const auto width = static_cast<std::int32_t>(columns.spans.size());
    for (std::int32_t column = 0; column < width; ++column) {
        if (const Span span = columns.spans[column]; span.count > 0) {
            shifts.lowest = std::min(shifts.lowest, span.first - column * stride);
            shifts.highest = std::max(shifts.highest, span.first + (span.count - 1) * columns.step - column * stride);
        }
    }
    if (shifts.lowest < -simd::Shifts::farthest || shifts.highest > simd::Shifts::farthest ||
        shifts.lowest > shifts.highest || shifts.step < 1) {
        return std::nullopt;
    }
    for (std::int32_t column = 0; column < width; ++column) {
        Span shifted;
        for (std::int32_t offset = shifts.lowest; offset <= shifts.highest; offset += shifts.step) {
            const std::int32_t source = column * stride + offset;
            if (source >= 0 && source < input_width && shifted.count++ == 0) {
                shifted.first = source;
            }
        }
        if (shifted != columns.spans[column]) {
            return std::nullopt;
        }
    }
    return shifts;
}

bool reads_own_index(const AxisReach& axis) {
    std::int32_t index = 0;
    return std::ranges::all_of(axis.spans, [&](Span span) { return span == Span{index++, 1}; });
}

} // namespace

MaskGrowth::MaskGrowth(Reach reach, std::int64_t input_width)
    : rows_(std::move(reach.rows)), input_words_(portable::divide_up(static_cast<std::int32_t>(input_width), 32)),
      output_width_(static_cast<std::int32_t>(reach.columns.spans.size())),
      is_identity_(output_width_ == input_width && reads_own_index(rows_) && reads_own_index(reach.columns)) {
    for (const std::int32_t stride : {1, 2}) {
        if (kernels_ != nullptr && (shifts_ = find_shifts(reach.columns, input_width, stride))) {
            return;
        }
    }
    reached_.resize(input_width);
    for (std::int32_t column = 0; column < output_width_; ++column) {
        const Span span = reach.columns.spans[column];
        for (std::int32_t index = 0; index < span.count; ++index) {
            std::vector<Bits>& reached = reached_[span.first + index * reach.columns.step];
            if (reached.empty() || reached.back().word != column / 32) {
                reached.push_back({column / 32, 0});
            }
            reached.back().bits |= 1U << (column % 32);
        }
    }
}

void MaskGrowth::add_looked_up(const std::uint32_t* mask, Span rows, std::uint32_t* target) const {
    for (std::int32_t word = 0; word < input_words_; ++word) {
        std::uint32_t changed = 0;
        for (std::int64_t row = 0; row < rows.count; ++row) {
            changed |= mask[(rows.first + row * rows_.step) * input_words_ + word];
        }
        changed &= low_bits(std::min(static_cast<std::int32_t>(reached_.size()) - word * 32, 32));
        for_each_column(&changed, 1, [&](std::int32_t bit) {
            for (const Bits& reached : reached_[word * 32 + bit]) {
                target[reached.word] |= reached.bits;
            }
        });
    }
}

void MaskGrowth::add_reached(const std::uint32_t* mask, std::int32_t first, std::uint32_t* target,
                             std::int32_t rows) const {
    const std::int64_t words = portable::divide_up(output_width_, 32);
    if (is_identity_) {
        const std::uint32_t* source = mask + first * words;
#pragma omp simd
        for (std::int64_t word = 0; word < rows * words; ++word) {
            target[word] |= source[word];
        }
    } else if (shifts_) {
        kernels_->grow({mask, input_words_, std::span(rows_.spans).subspan(first, rows), rows_.step, *shifts_, target,
                        output_width_});
    } else {
        for (std::int32_t row = 0; row < rows; ++row) {
            add_looked_up(mask, rows_.spans[first + row], target + row * words);
        }
    }
}

void set_all(std::uint32_t* row, std::int32_t width) {
    std::fill_n(row, width / 32, ~0U);
    if (width % 32 != 0) {
        row[width / 32] = low_bits(width % 32);
    }
}

std::int32_t count_marked(const std::uint32_t* row, std::int32_t words) {
    std::int32_t count = 0;
    std::for_each(row, row + words, [&](std::uint32_t word) { count += word != 0 ? std::popcount(word) : 0; });
    return count;
}

void count_recomputed(const Changes& changes, std::int32_t image, std::int64_t pixels) {
    if (changes.recomputed && pixels != 0) {
        std::atomic_ref(changes.recomputed.data<std::int64_t>()[image]).fetch_add(pixels, std::memory_order_relaxed);
    }
}

DirtyPixels::DirtyPixels(const Problem& problem) : size_(portable::size_of_image(problem.outputs[0].shape)) {
    for (std::size_t input = 0; problem.options.sparse && input < problem.inputs.size(); ++input) {
        if (input == 0 && portable::samples_changes(problem)) {
            sampled_.emplace(problem);
            growths_.emplace_back();
            continue;
        }
        std::optional<Reach> reach = problem.op.reach(problem.inputs, input);
        growths_.push_back(reach ? MaskGrowth(std::move(*reach), problem.inputs[input].shape[3]) : MaskGrowth());
    }
}

void DirtyPixels::find(const Changes& changes, const portable::Inputs& inputs, std::int32_t image, std::int32_t first,
                       std::int32_t end, std::uint32_t* dirty) const {
    const std::int64_t words = size_.mask_words();
    if (changes.threshold.data<float>()[image] < 0) {
        for (std::int32_t row = first; row < end; ++row) {
            set_all(dirty + (row - first) * words, size_.width);
        }
        return;
    }
    std::fill_n(dirty, (end - first) * words, 0);
    for (const auto& [input, mask] : changes.inputs) {
        if (sampled_ && input == 0) {
            continue;
        }
        const std::uint32_t* changed = mask.data<std::uint32_t>() + image * mask.shape()[1] * mask.shape()[2];
        growths_[input].add_reached(changed, first, dirty, end - first);
    }
    // Last, since it skips the pixels that are dirty already.
    for (const auto& [input, mask] : changes.inputs) {
        if (sampled_ && input == 0) {
            sampled_->add(inputs, mask, image, first, end, dirty);
        }
    }
}

std::uint32_t* DirtyPixels::mark_row(const Changes& changes, const portable::Inputs& inputs, std::int32_t image,
                                     std::int32_t row) const {
    const std::int32_t words = size_.mask_words();
    std::uint32_t* dirty = changes.output.data<std::uint32_t>() + (std::int64_t{image} * size_.height + row) * words;
    find(changes, inputs, image, row, row + 1, dirty);
    count_recomputed(changes, image, count_marked(dirty, words));
    return dirty;
}

} // namespace convoy::cpu
