#include "cpu/dirty_pixels.hpp"

#include <algorithm>
#include <atomic>

namespace convoy::cpu {

void add_reached(const Reach& reach, const std::uint32_t* mask, std::int64_t mask_words, std::int32_t row,
                 std::uint32_t* target) {
    const Span rows = reach.rows.spans[row];
    for (std::int32_t i = 0; i < rows.count; ++i) {
        const std::uint32_t* source = mask + (rows.first + std::int64_t{i} * reach.rows.step) * mask_words;
        for (std::size_t column = 0; column < reach.columns.spans.size(); ++column) {
            const Span columns = reach.columns.spans[column];
            for (std::int32_t j = 0; j < columns.count; ++j) {
                const std::int32_t x = columns.first + j * reach.columns.step;
                target[column / 32] |= ((source[x / 32] >> (x % 32)) & 1U) << (column % 32);
            }
        }
    }
}

void set_all(std::uint32_t* row, std::int32_t width) {
    std::fill_n(row, width / 32, ~0U);
    if (width % 32 != 0) {
        row[width / 32] = (1U << (width % 32)) - 1;
    }
}

void count_recomputed(const Changes& changes, std::int32_t image, const std::uint32_t* row, std::int32_t words) {
    if (changes.recomputed) {
        std::int64_t count = 0;
        std::for_each(row, row + words, [&](std::uint32_t word) { count += std::popcount(word); });
        std::atomic_ref(changes.recomputed.data<std::int64_t>()[image]).fetch_add(count, std::memory_order_relaxed);
    }
}

DirtyPixels::DirtyPixels(const Problem& problem) : size_(portable::size_of_image(problem.outputs[0].shape)) {
    for (std::size_t input = 0; problem.options.sparse && input < problem.inputs.size(); ++input) {
        reaches_.push_back(problem.op.reach(problem.inputs, input).value_or(Reach()));
    }
}

std::uint32_t* DirtyPixels::mark_row(const Changes& changes, std::int32_t image, std::int32_t row) const {
    const std::int32_t words = size_.mask_words();
    std::uint32_t* dirty = changes.output.data<std::uint32_t>() + (std::int64_t{image} * size_.height + row) * words;
    if (changes.threshold.data<float>()[image] < 0) {
        set_all(dirty, size_.width);
    } else {
        std::fill_n(dirty, words, 0);
        for (const auto& [input, mask] : changes.inputs) {
            const Shape& shape = mask.shape();
            add_reached(reaches_[input], mask.data<std::uint32_t>() + image * shape[1] * shape[2], shape[2], row,
                        dirty);
        }
    }
    count_recomputed(changes, image, dirty, words);
    return dirty;
}

} // namespace convoy::cpu
