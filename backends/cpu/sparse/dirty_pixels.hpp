#pragma once

#include "cpu/simd/kernels.hpp"
#include "cpu/sparse/sampled_readers.hpp"
#include "reference/views/views.hpp"

#include <bit>

namespace convoy::cpu {

/// A `Reach`, prepared to work on whole words of a mask.
class MaskGrowth {
public:
    MaskGrowth() = default;
    MaskGrowth(Reach reach, std::int64_t input_width);

    /// Sets the bits of `target`, `rows` rows of an output mask from `first` on, that changes in `mask`, the mask of
    /// one input image, reach.
    void add_reached(const std::uint32_t* mask, std::int32_t first, std::uint32_t* target, std::int32_t rows = 1) const;

private:
    struct Bits {
        std::int32_t word;
        std::uint32_t bits;
    };

    void add_looked_up(const std::uint32_t* mask, Span rows, std::uint32_t* target) const;

    AxisReach rows_;
    std::int32_t input_words_ = 0, output_width_ = 0;
    bool is_identity_ = false;
    const simd::Kernels* kernels_ = simd::kernels();
    std::optional<simd::Shifts> shifts_;
    std::vector<std::vector<Bits>> reached_; ///< From each input column, where shifts cannot say it.
};

inline bool is_marked(const std::uint32_t* row, std::int32_t column) {
    return (row[column / 32] >> (column % 32) & 1U) != 0;
}

/// Sets the first `width` bits of a mask row.
void set_all(std::uint32_t* row, std::int32_t width);

std::int32_t count_marked(const std::uint32_t* row, std::int32_t words);

/// Works out which output pixels a sparse run recomputes.
class DirtyPixels {
public:
    explicit DirtyPixels(const Problem& problem);

    /// Whether finding them follows each pixel's samples, which takes far longer than growing masks.
    bool follows_samples() const { return sampled_.has_value(); }
    /// Writes one row's dirty pixels to the output's mask, counts them, and returns that row of the mask.
    /// The kernel then clears the bits of the pixels that it does not publish.
    std::uint32_t* mark_row(const Changes& changes, const portable::Inputs& inputs, std::int32_t image,
                            std::int32_t row) const;
    /// Writes the dirty pixels of the rows from `first` up to `end` to `dirty`, which starts at the first of them.
    void find(const Changes& changes, const portable::Inputs& inputs, std::int32_t image, std::int32_t first,
              std::int32_t end, std::uint32_t* dirty) const;

private:
    portable::ImageSize size_;
    std::vector<MaskGrowth> growths_;
    std::optional<SampledReaders> sampled_; ///< Stands in for the growth of input 0.
};

/// Adds to the count of an image's pixels that were recomputed.
void count_recomputed(const Changes& changes, std::int32_t image, std::int64_t pixels);

template <class Action> void for_each_column(const std::uint32_t* row, std::int32_t words, Action&& action) {
    for (std::int32_t word = 0; word < words; ++word) {
        for (std::uint32_t bits = row[word]; bits != 0; bits &= bits - 1) {
            action(word * 32 + std::countr_zero(bits));
        }
    }
}

/// The lowest `count` bits, up to all 32.
inline std::uint32_t low_bits(std::int32_t count) {
    return static_cast<std::uint32_t>((std::uint64_t{1} << count) - 1);
}

/// Calls `action(first, count)` for each run of set bits.
template <class Action> void for_each_run(std::uint32_t bits, Action&& action) {
    while (bits != 0) {
        const int first = std::countr_zero(bits);
        const int count = std::countr_one(bits >> first);
        action(first, count);
        bits &= ~low_bits(first + count);
    }
}

} // namespace convoy::cpu
