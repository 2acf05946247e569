#include "runtime/inputs/still_frame_test.hpp"

#include <algorithm>

namespace convoy::net {

StillFrameTest::StillFrameTest(const Schedule& schedule, const Rows& rows, Tensor counters, Tensor thresholds)
    : schedule_(schedule), rows_(rows), counters_on_device_(std::move(counters)),
      thresholds_on_device_(std::move(thresholds)), counters_before_(rows.of_inputs()), counters_(rows.of_inputs()),
      thresholds_(rows.size() - rows.of_inputs()), thresholds_in_last_run_(thresholds_) {
    for (const Step& step : schedule.steps) {
        compares_all_.push_back(step.visits_every_pixel());
    }
}

void StillFrameTest::before_input_test(Stream& queue) { queue.read_span(counters_on_device_, counters_before_.data()); }

void StillFrameTest::after_input_test(Stream& queue) {
    queue.read_span(counters_on_device_, counters_.data());
    queue.read_span(thresholds_on_device_, thresholds_.data());
}

bool StillFrameTest::is_still(std::int64_t stream) const {
    for (std::size_t step = 0; step < schedule_.steps.size(); ++step) {
        const std::int64_t first = rows_.first(step, stream);
        for (std::int64_t row = first; row < first + rows_.count(step, stream); ++row) {
            const std::int64_t layer_row = row - rows_.of_inputs();
            const bool differs =
                layer_row < 0 ? counters_[row] != counters_before_[row]
                              : thresholds_[layer_row] < (compares_all_[step] ? thresholds_in_last_run_[layer_row] : 0);
            if (differs) {
                return false;
            }
        }
    }
    return true;
}

void StillFrameTest::note_run(std::int64_t stream) {
    for (std::size_t step = 0; step < schedule_.steps.size(); ++step) {
        const std::int64_t first = rows_.first(step, stream) - rows_.of_inputs();
        for (std::int64_t row = first; first >= 0 && row < first + rows_.count(step, stream); ++row) {
            thresholds_in_last_run_[row] = std::max(thresholds_[row], 0.0F);
        }
    }
}

} // namespace convoy::net
