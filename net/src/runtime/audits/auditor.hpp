#pragma once

#include "runtime/audits/band.hpp"

#include <convoy/net/agreement.hpp>
#include <convoy/net/runner.hpp>

#include <deque>

namespace convoy::net {

/// Checks single frames of a runner's streams against dense runs. These go to queues of their own, beside the frames
/// that follow, and cover only a band of the picture where the model allows it.
class Auditor {
public:
    /// `queue` is the one on which the streams run.
    Auditor(const Network& network, Stream& queue, std::size_t streams, Measure measure);
    ~Auditor();

    Measure measure() const { return measure_; }
    /// Shares of a dense frame's work, and of the picture.
    double cost() const;
    double coverage() const;
    /// What a whole dense frame takes, as far as the audits so far tell.
    std::optional<double> dense_seconds();

    /// Enqueues copies of a frame's inputs and results, for a stream that has no audit under way. `number` chooses the
    /// band. Without one, this is a baseline: it only notes the results, so that the next audit can tell what changed
    /// since, and its own result is empty.
    void start(std::size_t stream, std::optional<std::int64_t> number, std::span<const Tensor> inputs,
               std::span<const Tensor> results);
    /// Whether any audit has started and has no result yet.
    bool is_busy() const;
    /// Launches the dense runs of a few audits, and compares those that were launched earlier. The streams' queue must
    /// have made the copies for all of them.
    void advance();
    /// Advances until the stream's audit has its result. That is empty if an earlier call threw while working on it.
    Agreement finish(std::size_t stream);
    /// The `largest_moving_box` in the dense run of the stream's last finished audit. Zero without one.
    double largest_moving_box(std::size_t stream) const;
    /// Waits for the dense runs that were launched.
    void synchronize();

private:
    struct Snapshot;
    struct Worker;

    /// On a synchronous device: runs and compares an audit for each worker, side by side.
    void run_as_jobs();
    void launch(Worker& worker, std::size_t stream);
    void collect(Worker& worker);
    Agreement collect_boxes(Worker& worker, Snapshot& snapshot);
    Agreement collect_outputs(Worker& worker, Snapshot& snapshot);

    Stream& queue_;
    Measure measure_;
    std::optional<Band> band_;
    Network network_;
    std::vector<std::unique_ptr<Snapshot>> snapshots_; ///< For each stream, from its first audit on.
    std::vector<std::unique_ptr<Worker>> workers_;     ///< They read the snapshots, so they are destroyed first.
    std::deque<std::size_t> waiting_;
    double timed_seconds_ = 0; ///< Of the dense runs in `run_as_jobs`.
    std::size_t timed_runs_ = 0;
};

} // namespace convoy::net
