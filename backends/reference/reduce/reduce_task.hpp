#pragma once

#include "reference/elementwise/elementwise_formulas.hpp"
#include "reference/views/thread_group.hpp"

namespace convoy::portable {

/// One round of `Reduce`: a task for each block of each line.
struct ReduceTask {
    static constexpr std::int64_t block = 256;

    StridedIndex<2> lines; ///< Over the output and the input.
    StridedIndex<1> along; ///< Over one line of the input.
    TypedData output, input;
    std::int64_t line_count, length;
    BinaryKind kind;
    float neutral;
    bool squares = false;
    /// What the last round does with a total: it divides by `divisor`, and may take the root of that plus `epsilon`.
    std::int64_t divisor = 1;
    bool takes_root = false;
    float epsilon = 0;

    /// Block b of a line lands `b * line_count` elements after block 0.
    template <class Real, class ThreadGroup = SingleThread>
    CONVOY_PORTABLE void run(std::int64_t index, ThreadGroup threads = {}) const {
        const std::int64_t part = index / line_count;
        const auto start = lines.offsets(index - part * line_count);
        Real total = neutral;
        for (std::int64_t i = part * block + threads.rank, end = smaller((part + 1) * block, length); i < end;
             i += threads.size) {
            const Real value = input.at<Real>(start.of[1] + along.offsets(i).of[0]);
            total = combined(kind, total, squares ? value * value : value);
        }
        total = threads.reduce(kind, total) / static_cast<Real>(divisor);
        if (threads.rank == 0) {
            output.set(start.of[0] + part * line_count, takes_root ? std::sqrt(total + epsilon) : total);
        }
    }
};

} // namespace convoy::portable
