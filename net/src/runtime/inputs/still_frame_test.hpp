#pragma once

#include "runtime/execution/tables.hpp"

namespace convoy::net {

/// Tells, between a sparse frame's input test and its layers, whether the layers would leave one stream as it is. It
/// waits for the queue, so it suits a device that works as calls are enqueued.
class StillFrameTest {
public:
    /// `counters` and `thresholds` are those of the stream's inputs, and of its other rows.
    StillFrameTest(const Schedule& schedule, const Rows& rows, Tensor counters, Tensor thresholds);

    void before_input_test(Stream& queue);
    /// Once the frame's thresholds are worked out.
    void after_input_test(Stream& queue);
    /// No input pixel was published, no layer is to be refreshed, and none that compares all of its pixels has a
    /// tighter threshold than when it last did.
    bool is_still() const;
    void note_run();

private:
    Tensor counters_on_device_, thresholds_on_device_;
    std::vector<std::int64_t> counters_before_, counters_;
    std::vector<float> thresholds_, thresholds_in_last_run_;
    std::vector<bool> compares_all_; ///< For each threshold.
};

} // namespace convoy::net
