#pragma once

#include "common/views.hpp"

#include <bit>

namespace convoy::cpu {

/// Sets the bits of `target`, a row of an output mask, that changes in `mask`, the mask of one input image, reach.
void add_reached(const Reach& reach, const std::uint32_t* mask, std::int64_t mask_words, std::int32_t row,
                 std::uint32_t* target);

/// Sets the first `width` bits of a mask row.
void set_all(std::uint32_t* row, std::int32_t width);

/// Works out which output pixels a sparse run recomputes.
class DirtyPixels {
public:
    explicit DirtyPixels(const Problem& problem);

    /// Writes one row's dirty pixels to the output's mask, counts them, and returns that row of the mask.
    /// The kernel then clears the bits of the pixels that it does not publish.
    std::uint32_t* mark_row(const Changes& changes, std::int32_t image, std::int32_t row) const;

private:
    portable::ImageSize size_;
    std::vector<Reach> reaches_;
};

/// Adds a mask row's pixels to the count of those recomputed.
void count_recomputed(const Changes& changes, std::int32_t image, const std::uint32_t* row, std::int32_t words);

template <class Action> void for_each_column(const std::uint32_t* row, std::int32_t words, Action&& action) {
    for (std::int32_t word = 0; word < words; ++word) {
        for (std::uint32_t bits = row[word]; bits != 0; bits &= bits - 1) {
            action(word * 32 + std::countr_zero(bits));
        }
    }
}

} // namespace convoy::cpu
