#pragma once

#include "cpu/dirty_pixels.hpp"

#include <algorithm>

namespace convoy::cpu {

/// Numbers the pixels that are to be computed, in the order of memory, and turns ranges of those numbers into runs.
class PixelCursor {
public:
    /// Without a mask, every pixel counts. `row_counts` has the number of bits in each of the mask's rows.
    PixelCursor(portable::ImageSize size, const std::uint32_t* mask, const std::int32_t* row_counts)
        : size_(size), mask_(mask), row_counts_(row_counts) {}

    /// Calls `action(first pixel, count)`. With a mask, each run lies within one of its words.
    /// It is quickest when each range starts at or soon after the end of the last.
    template <class Action> void for_each_run_in(std::int64_t first, std::int32_t count, Action&& action) {
        mask_ != nullptr ? visit_marked(first, count, action) : visit_all(first, count, action);
    }

private:
    portable::Pixel start_of(std::int64_t line) const {
        return {static_cast<std::int32_t>(line / size_.height), static_cast<std::int32_t>(line % size_.height), 0};
    }

    template <class Action> void visit_all(std::int64_t first, std::int32_t count, Action& action) const {
        auto column = static_cast<std::int32_t>(first % size_.width);
        for (std::int64_t line = first / size_.width; count > 0; ++line, column = 0) {
            portable::Pixel pixel = start_of(line);
            pixel.column = column;
            const std::int32_t taken = std::min(count, size_.width - column);
            action(pixel, taken);
            count -= taken;
        }
    }

    template <class Action> void visit_marked(std::int64_t first, std::int32_t count, Action& action) {
        if (first < before_line_) {
            line_ = before_line_ = 0;
        }
        const std::int32_t words = size_.mask_words();
        while (count > 0) {
            while (before_line_ + row_counts_[line_] <= first) {
                before_line_ += row_counts_[line_++];
            }
            portable::Pixel pixel = start_of(line_);
            auto to_skip = static_cast<std::int32_t>(first - before_line_);
            for (std::int32_t word = 0; word < words && count > 0; ++word) {
                for_each_run(mask_[line_ * words + word], [&](std::int32_t bit, std::int32_t length) {
                    const std::int32_t skipped = std::min(to_skip, length);
                    to_skip -= skipped;
                    if (const std::int32_t taken = std::min(length - skipped, count); taken > 0) {
                        pixel.column = word * 32 + bit + skipped;
                        action(pixel, taken);
                        first += taken;
                        count -= taken;
                    }
                });
            }
        }
    }

    portable::ImageSize size_;
    const std::uint32_t* mask_;
    const std::int32_t* row_counts_;
    std::int64_t line_ = 0;        ///< A row, counted over all images.
    std::int64_t before_line_ = 0; ///< The marked pixels in earlier lines.
};

} // namespace convoy::cpu
