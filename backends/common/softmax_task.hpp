#pragma once

#include "common/activate.hpp"
#include "common/strided_index.hpp"

namespace convoy::portable {

/// A task for each line along the axis.
struct SoftmaxTask {
    StridedIndex<2> lines; ///< Over the output and the input.
    TypedData output, input;
    std::int64_t length, output_step, input_step;

    template <class Real> CONVOY_PORTABLE void run(std::int64_t line) const {
        const auto start = lines.offsets(line);
        Real highest = input.at<Real>(start.of[1]);
        for (std::int64_t i = 1; i < length; ++i) {
            highest = larger(highest, input.at<Real>(start.of[1] + i * input_step));
        }
        Real sum = 0;
        for (std::int64_t i = 0; i < length; ++i) {
            sum += exponential(start.of[1] + i * input_step, highest);
        }
        for (std::int64_t i = 0; i < length; ++i) {
            output.set(start.of[0] + i * output_step, exponential(start.of[1] + i * input_step, highest) / sum);
        }
    }

    template <class Real> CONVOY_PORTABLE Real exponential(std::int64_t offset, Real highest) const {
        return activated(input.at<Real>(offset) - highest, exp);
    }

    Activation exp = ActivationKind::exp;
};

} // namespace convoy::portable
