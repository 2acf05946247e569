#include "cpu/dirty_pixels.hpp"

#include <algorithm>
#include <atomic>

namespace convoy::cpu {
namespace {

/// Bits 0, 2, 4 and so on, moved together.
std::uint32_t even_bits(std::uint64_t bits) {
    bits &= 0x5555555555555555U;
    bits = (bits | bits >> 1) & 0x3333333333333333U;
    bits = (bits | bits >> 2) & 0x0f0f0f0f0f0f0f0fU;
    bits = (bits | bits >> 4) & 0x00ff00ff00ff00ffU;
    bits = (bits | bits >> 8) & 0x0000ffff0000ffffU;
    return static_cast<std::uint32_t>(bits | bits >> 16);
}

} // namespace

/// The union of the mask rows that one output row reads.
class MaskGrowth::SourceRows {
public:
    SourceRows(const std::uint32_t* mask, std::int64_t words, Span rows, std::int32_t step)
        : first_(mask + rows.first * words), words_(words), step_(step * words), count_(rows.count) {}

    std::uint32_t word(std::int64_t index) const {
        std::uint32_t bits = 0;
        for (std::int32_t row = 0; index < words_ && row < count_; ++row) {
            bits |= first_[row * step_ + index];
        }
        return bits;
    }

private:
    const std::uint32_t* first_;
    std::int64_t words_, step_;
    std::int32_t count_;
};

MaskGrowth::MaskGrowth(Reach reach, std::int64_t input_width)
    : rows_(std::move(reach.rows)), input_words_(portable::divide_up(static_cast<std::int32_t>(input_width), 32)),
      output_width_(static_cast<std::int32_t>(reach.columns.spans.size())) {
    for (const std::int32_t stride : {1, 2}) {
        if ((shifts_ = find_shifts(reach.columns, input_width, stride))) {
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

std::optional<MaskGrowth::Shifts> MaskGrowth::find_shifts(const AxisReach& columns, std::int64_t input_width,
                                                          std::int32_t stride) {
    Shifts shifts{stride, INT32_MAX, INT32_MIN, columns.step};
    const auto width = static_cast<std::int32_t>(columns.spans.size());
    for (std::int32_t column = 0; column < width; ++column) {
        if (const Span span = columns.spans[column]; span.count > 0) {
            shifts.lowest = std::min(shifts.lowest, span.first - column * stride);
            shifts.highest = std::max(shifts.highest, span.first + (span.count - 1) * columns.step - column * stride);
        }
    }
    if (shifts.lowest < -32 || shifts.highest > 32 || shifts.lowest > shifts.highest || shifts.step < 1) {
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

void MaskGrowth::add_shifted(const SourceRows& source, const Shifts& shifts, std::uint32_t* target) const {
    std::int64_t position = 0;
    std::uint64_t behind = std::uint64_t{source.word(0)} << 32;
    const auto next_grown_word = [&] {
        const std::uint64_t ahead = behind >> 32 | std::uint64_t{source.word(++position)} << 32;
        std::uint64_t grown = 0;
        for (std::int32_t offset = shifts.lowest; offset <= shifts.highest; offset += shifts.step) {
            grown |= offset < 0 ? behind >> (32 + offset) : ahead >> offset;
        }
        behind = ahead;
        return static_cast<std::uint32_t>(grown);
    };
    for (std::int32_t column = 0; column < output_width_; column += 32) {
        std::uint32_t bits = next_grown_word();
        if (shifts.stride == 2) {
            bits = even_bits(bits | std::uint64_t{next_grown_word()} << 32);
        }
        target[column / 32] |= bits & low_bits(std::min(output_width_ - column, 32));
    }
}

void MaskGrowth::add_reached(const std::uint32_t* mask, std::int32_t row, std::uint32_t* target) const {
    const SourceRows source(mask, input_words_, rows_.spans[row], rows_.step);
    if (shifts_) {
        add_shifted(source, *shifts_, target);
        return;
    }
    for (std::int32_t word = 0; word < input_words_; ++word) {
        const auto columns = static_cast<std::int32_t>(reached_.size()) - word * 32;
        const std::uint32_t changed = source.word(word) & low_bits(std::min(columns, 32));
        for_each_column(&changed, 1, [&](std::int32_t bit) {
            for (const Bits& reached : reached_[word * 32 + bit]) {
                target[reached.word] |= reached.bits;
            }
        });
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
        std::optional<Reach> reach = problem.op.reach(problem.inputs, input);
        growths_.push_back(reach ? MaskGrowth(std::move(*reach), problem.inputs[input].shape[3]) : MaskGrowth());
    }
}

void DirtyPixels::find(const Changes& changes, std::int32_t image, std::int32_t first, std::int32_t end,
                       std::uint32_t* dirty) const {
    const std::int64_t words = size_.mask_words();
    if (changes.threshold.data<float>()[image] < 0) {
        for (std::int32_t row = first; row < end; ++row) {
            set_all(dirty + (row - first) * words, size_.width);
        }
        return;
    }
    std::fill_n(dirty, (end - first) * words, 0);
    for (const auto& [input, mask] : changes.inputs) {
        const std::uint32_t* changed = mask.data<std::uint32_t>() + image * mask.shape()[1] * mask.shape()[2];
        for (std::int32_t row = first; row < end; ++row) {
            growths_[input].add_reached(changed, row, dirty + (row - first) * words);
        }
    }
}

std::uint32_t* DirtyPixels::mark_row(const Changes& changes, std::int32_t image, std::int32_t row) const {
    const std::int32_t words = size_.mask_words();
    std::uint32_t* dirty = changes.output.data<std::uint32_t>() + (std::int64_t{image} * size_.height + row) * words;
    find(changes, image, row, row + 1, dirty);
    count_recomputed(changes, image, count_marked(dirty, words));
    return dirty;
}

} // namespace convoy::cpu
