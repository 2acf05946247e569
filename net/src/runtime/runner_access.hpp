#pragma once

#include "graph/network_impl.hpp"
#include "runtime/accounting/frame_clock.hpp"

#include <convoy/net/runner.hpp>

namespace convoy::net {

/// The private parts of a runner that a detector needs. It lasts as long as the runner, moved or not.
class RunnerAccess {
public:
    explicit RunnerAccess(Runner& runner) : runner_(runner.impl_.get()) {}

    const Blueprint& blueprint() const;
    /// See `Schedule::box_views`.
    std::vector<Tensor> tensors(std::int64_t stream) const;
    /// The layers that only the model's list of boxes needs are skipped from now on, unless the outputs are asked for.
    void skip_tail() const;

    /// See `Runner::Impl`.
    void attach_detector() const;
    void review_before_wait() const;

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
