#include "runtime/inputs/still_frame_test.hpp"

#include <algorithm>

namespace convoy::net {

StillFrameTest::StillFrameTest(const Schedule& schedule, const Rows& rows, Tensor counters, Tensor thresholds)
    : counters_on_device_(std::move(counters)), thresholds_on_device_(std::move(thresholds)),
      counters_before_(counters_on_device_.desc().elements()), counters_(counters_before_),
      thresholds_(thresholds_on_device_.desc().elements()), thresholds_in_last_run_(thresholds_) {
    for (std::size_t index = 0; index < schedule.steps.size(); ++index) {
        if (const Step& step = schedule.steps[index]; !step.finds_input_changes()) {
            compares_all_.insert(compares_all_.end(), rows.count(index, 0), step.visits_every_pixel());
        }
    }
}

void StillFrameTest::before_input_test(Stream& queue) { queue.read_span(counters_on_device_, counters_before_.data()); }

void StillFrameTest::after_input_test(Stream& queue) {
    queue.read_span(counters_on_device_, counters_.data());
    queue.read_span(thresholds_on_device_, thresholds_.data());
}

bool StillFrameTest::is_still() const {
    for (std::size_t row = 0; row < thresholds_.size(); ++row) {
        if (thresholds_[row] < (compares_all_[row] ? thresholds_in_last_run_[row] : 0)) {
            return false;
        }
    }
    return counters_ == counters_before_;
}

void StillFrameTest::note_run() {
    std::ranges::transform(thresholds_, thresholds_in_last_run_.begin(),
                           [](float threshold) { return std::max(threshold, 0.0F); });
}

} // namespace convoy::net
