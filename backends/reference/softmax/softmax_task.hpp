#pragma once

#include "reference/math/activate.hpp"
#include "reference/views/strided_index.hpp"
#include "reference/views/thread_group.hpp"

namespace convoy::portable {

/// A task for each line along the axis.
struct SoftmaxTask {
    StridedIndex<2> lines; ///< Over the output and the input.
    TypedData output, input;
    std::int64_t length, output_step, input_step;

    template <class Real, class ThreadGroup = SingleThread>
    CONVOY_PORTABLE void run(std::int64_t line, ThreadGroup threads = {}) const {
        const auto start = lines.offsets(line);
        Real highest = input.at<Real>(start.of[1]);
        for (std::int64_t i = 1 + threads.rank; i < length; i += threads.size) {
            highest = larger(highest, input.at<Real>(start.of[1] + i * input_step));
        }
        highest = threads.reduce(BinaryKind::maximum, highest);
        Real sum = 0;
        for (std::int64_t i = threads.rank; i < length; i += threads.size) {
            sum += exponential(start.of[1] + i * input_step, highest);
        }
        sum = threads.reduce(BinaryKind::add, sum);
        for (std::int64_t i = threads.rank; i < length; i += threads.size) {
            output.set(start.of[0] + i * output_step, exponential(start.of[1] + i * input_step, highest) / sum);
        }
    }

    template <class Real> CONVOY_PORTABLE Real exponential(std::int64_t offset, Real highest) const {
        return activated(input.at<Real>(offset) - highest, exp);
    }

    Activation exp = ActivationKind::exp;
};

} // namespace convoy::portable
