#pragma once

#include "runtime/audits/band.hpp"
#include "runtime/runner_access.hpp"

#include <convoy/net/agreement.hpp>
#include <convoy/net/runner.hpp>

#include <deque>

namespace convoy::net {

/// Checks single frames of a runner's streams against dense runs. These go to queues of their own, beside the frames
/// that follow, and cover only a band of the picture where the model allows it.
class Auditor {
public:
    Auditor(Runner& runner, Measure measure);
    ~Auditor();

    /// Shares of a dense frame's work, and of the picture.
    double cost() const;
    double coverage() const;
    /// What a whole dense frame takes, as far as the audits so far tell.
    std::optional<double> dense_seconds();

    /// Enqueues copies of the stream's inputs and outputs. `turn` chooses the band. The stream has no audit under way.
    void start(std::size_t stream, std::int64_t turn);
    /// As `start`, for a frame that was computed in full. It only notes the results, so that the next audit can tell
    /// what changed since, and its own result is empty.
    void start_baseline(std::size_t stream);
    /// Moves the audits on by a step. The runner's queue must have made the copies for all of them.
    void advance();
    /// The result of the stream's audit, which it waits for if need be. The same holds for the runner's queue.
    Agreement finish(std::size_t stream);
    void synchronize();

private:
    struct Snapshot;
    struct Worker;

    void launch(Worker& worker, std::size_t stream);
    void collect(Worker& worker);
    Agreement collect_boxes(Worker& worker, Snapshot& snapshot);
    Agreement collect_outputs(Worker& worker, Snapshot& snapshot);

    Stream& queue_;
    RunnerAccess access_;
    std::vector<RunnerStream> streams_;
    Measure measure_;
    std::optional<Band> band_;
    Network network_;
    std::vector<std::unique_ptr<Snapshot>> snapshots_; ///< For each stream, from its first audit on.
    std::vector<std::unique_ptr<Worker>> workers_;     ///< They read the samples, so they end first.
    std::deque<std::size_t> waiting_;
};

} // namespace convoy::net
