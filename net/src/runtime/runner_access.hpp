#pragma once

#include "runtime/accounting/frame_clock.hpp"
#include "vision/head/grid_head.hpp"

#include <convoy/net/runner.hpp>

namespace convoy::net {

/// The private parts of a runner that a detector needs. It lasts as long as the runner, moved or not.
class RunnerAccess {
public:
    explicit RunnerAccess(Runner& runner) : runner_(runner.impl_.get()) {}

    /// Null unless the model has one.
    const GridHead* grid_head() const;
    PlanOptions plan_options() const;
    /// What boxes are found in: the taps if there is a grid head, and otherwise the outputs.
    std::vector<Tensor> tensors(std::int64_t stream) const;
    /// The layers that only the model's list of boxes needs are skipped from now on, unless the outputs are asked for.
    void skip_tail() const;

    FrameClock& clock() const;
    std::int64_t streams() const;
    /// Whether each stream has calls of its own.
    bool has_lanes() const;
    /// It stays the same for as long as the stream's tensors do.
    std::int64_t version(std::int64_t stream) const;

private:
    Runner::Impl* runner_;
};

} // namespace convoy::net
