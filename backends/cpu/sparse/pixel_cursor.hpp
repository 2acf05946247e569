#pragma once

#include "cpu/sparse/dirty_pixels.hpp"

#include <algorithm>

namespace convoy::cpu {

/// Numbers the pixels that are to be computed, in the order of memory, and turns ranges of those numbers into runs.
class PixelCursor {
public:
    /// Without a mask, every pixel counts. `row_counts` has the number of bits in each of the mask's rows.
    PixelCursor(portable::ImageSize size, const std::uint32_t* mask, const std::int32_t* row_counts)
        : size_(size), mask_(mask), row_counts_(row_counts) {}

    /// Calls `action(first pixel, count)` for each run. It is quickest when a range starts where the last one ended.
    template <class Action> void for_each_run_in(std::int64_t first, std::int32_t count, Action&& action) {
        if (first != next_) {
            seek(first);
        }
        next_ = first + count;
        mask_ != nullptr ? visit_marked(count, action) : visit_all(count, action);
    }

private:
    void seek(std::int64_t first) {
        line_ = mask_ != nullptr ? 0 : first / size_.width;
        for (; mask_ != nullptr && row_counts_[line_] <= first; ++line_) {
            first -= row_counts_[line_];
        }
        pixel_ = {static_cast<std::int32_t>(line_ / size_.height), static_cast<std::int32_t>(line_ % size_.height), 0};
        if (mask_ == nullptr) {
            pixel_.column = static_cast<std::int32_t>(first % size_.width);
            return;
        }
        left_in_row_ = row_counts_[line_];
        visit_marked(static_cast<std::int32_t>(first), [](portable::Pixel /*first*/, std::int32_t /*count*/) {});
    }

    void next_line() {
        ++line_;
        pixel_.column = 0;
        if (++pixel_.row == size_.height) {
            pixel_ = {pixel_.image + 1, 0, 0};
        }
    }

    template <class Action> void visit_all(std::int32_t count, Action& action) {
        while (count > 0) {
            const std::int32_t taken = std::min(count, size_.width - pixel_.column);
            action(pixel_, taken);
            count -= taken;
            if ((pixel_.column += taken) == size_.width) {
                next_line();
            }
        }
    }

    template <class Action> void visit_marked(std::int32_t count, const Action& action) {
        while (count > 0) {
            while (left_in_row_ == 0) {
                next_line();
                left_in_row_ = row_counts_[line_];
            }
            const std::uint32_t* row = mask_ + line_ * size_.mask_words();
            auto word = static_cast<std::uint32_t>(pixel_.column) / 32;
            std::uint32_t bits = row[word] & ~low_bits(pixel_.column % 32);
            while (bits == 0) {
                bits = row[++word];
            }
            const int bit = std::countr_zero(bits);
            pixel_.column = static_cast<std::int32_t>(word * 32) + bit;
            const std::int32_t most = std::min(count, left_in_row_);
            std::int32_t length = std::countr_one(bits >> bit);
            for (bool reaches_end = bit + length == 32; reaches_end && length < most;) {
                const int more = std::countr_one(row[++word]);
                length += more;
                reaches_end = more == 32;
            }
            length = std::min(length, most);
            action(pixel_, length);
            pixel_.column += length;
            left_in_row_ -= length;
            count -= length;
        }
    }

    portable::ImageSize size_;
    const std::uint32_t* mask_;
    const std::int32_t* row_counts_;
    std::int64_t next_ = -1; ///< The number of the first pixel at or after `pixel_`.
    portable::Pixel pixel_{};
    std::int64_t line_ = 0;        ///< Its row, counted over all images.
    std::int32_t left_in_row_ = 0; ///< The marked pixels from it on.
};

} // namespace convoy::cpu
