#pragma once

#include "control/batch_back_off.hpp"
#include "control/policy.hpp"
#include "runtime/accounting/frame_clock.hpp"
#include "runtime/execution/executor.hpp"

namespace convoy {

/// Joins a runner's three parts. It passes the executor's counts to each stream's policy and the decisions back, and
/// keeps the streams' states.
struct Runner::Impl {
    Impl(const Network& network, const RunnerOptions& options);

    /// `frames`, if there are any, are the inputs of the only stream.
    void run(bool timed, std::span<const Tensor> frames = {});
    void synchronize();
    /// Has the policies review the last run, unless they have. That may start an audit of it, so it must come before
    /// anything that changes the run's inputs or results, and before any use of a policy.
    void review();
    /// Before the host waits for a run: reviews it now if that is enough work to be worth doing while the device is
    /// busy.
    void review_before_wait();
    /// A detector enqueues more work after each run, which a review should not hold up. It calls `review_before_wait`.
    void attach_detector() { has_detector_ = true; }

    // These review first.
    net::InputWriter& inputs();
    Tensor expose_input(std::size_t input, std::int64_t stream);
    net::Policy& policy(std::int64_t stream);
    void reset(std::int64_t stream);
    Statistics statistics(std::int64_t first, std::int64_t end);
    void clear_statistics(std::int64_t stream);

    Network network;
    RunnerOptions options;
    std::vector<net::StreamState> states;
    net::Executor executor;
    std::vector<net::Policy> policies; ///< For each stream, or none in a dense runner.

    net::FrameClock clock;
    std::int64_t timed_runs = 0;
    std::vector<double> layer_seconds;

private:
    /// Says whether any stream has a frame to run.
    bool choose_modes();
    bool backs_off_batch();
    void count_frames();
    /// Waits for the stream's last audit, and adds it to the totals if it is not there yet.
    Agreement finish_audit(std::int64_t stream);
    /// The same, if there is one under way.
    void count_pending_audit(std::int64_t stream);

    std::optional<net::BatchBackOff> batch_back_off_;
    std::vector<std::optional<net::FrameCounts>> counts_; ///< For each stream, while the modes are chosen.
    bool run_awaits_review_ = false;
    bool has_detector_ = false;
    bool inputs_are_exposed_ = false;   ///< The caller has an input tensor, and can write it without notice.
    std::vector<net::FrameMode> modes_; ///< For each stream, in the last run.
};

} // namespace convoy
