#pragma once

#include "runtime/audits/audit_worker.hpp"
#include "runtime/audits/band.hpp"

#include <convoy/net/agreement.hpp>

#include <deque>

namespace convoy::net {

/// Checks single frames of a runner's streams against dense runs. These go in batches to queues of their own, beside
/// the frames that follow, and cover only a band of the picture where the model allows it.
class Auditor {
public:
    struct Request {
        std::int64_t stream = 0;
        /// It chooses the band. Without one, this is a baseline: it only notes the results, so that the next audit can
        /// tell what changed since, and its own result is empty.
        std::optional<std::int64_t> number;
    };

    /// `queue` is the one on which the streams run. It and the blueprint must outlive the auditor.
    Auditor(const Blueprint& blueprint, Stream& queue, std::int64_t streams, Measure measure);

    Measure measure() const { return measure_; }
    /// Shares of a dense frame's work, and of the picture.
    double cost() const;
    double coverage() const;
    /// What a whole dense frame takes, as far as the audits so far tell. Only a synchronous device times them.
    std::optional<double> dense_seconds() const;

    /// Makes the dense runs ready for this form of the first input, unless they are. It must come before `start`.
    void prepare(bool reads_samples);
    /// It comes as soon as a new audit is chosen, so that one that then fails to start has an empty result.
    void forget_result(std::int64_t stream);
    /// Enqueues copies of a frame's inputs and results, for streams that have no audit under way and no result.
    void start(std::span<const Request> requests, std::span<const StreamTensor> inputs,
               std::span<const StreamTensor> results);
    /// Whether any audit has started and has no result yet.
    bool is_busy() const;
    /// Once in each run: compares the batch that was launched earlier, and launches the next if it is full or has
    /// waited long enough. The streams' queue must have made the copies for all audits.
    void advance();
    /// Works until the stream's audit has its result. That is empty if an earlier call threw while working on it.
    Agreement finish(std::int64_t stream);
    /// The `largest_moving_box` in the dense run of the stream's last finished audit. Zero without one.
    double largest_moving_box(std::int64_t stream) const { return audits_[stream].largest_moving_box; }
    /// Waits for the batch that was launched.
    void synchronize();

private:
    /// A stream's latest.
    struct Audit {
        Band::Position position;
        bool is_baseline = false;
        std::int64_t run = 0; ///< In which it started.
        std::optional<Agreement> result;
        double largest_moving_box = 0;
        /// The dense results at the audit before: each image's boxes, or a classifier's outputs.
        Objects earlier_boxes;
        std::vector<HostTensor> earlier_outputs;
    };
    struct Batch {
        std::vector<std::int64_t> streams; ///< The baselines come last.
        std::int64_t dense_runs = 0;
    };
    /// Copies of the audited frames, which stay while the streams go on.
    struct Snapshots {
        std::vector<StreamTensor> tensors;
        StreamCopies copies;
    };

    const Blueprint& blueprint() const { return band_blueprint_ ? *band_blueprint_ : whole_; }
    void allocate_snapshots(std::span<const StreamTensor> results);
    Batch take_batch();
    /// Compares the launched batch. With `launches` it also launches the next.
    void work(bool launches);
    /// On a synchronous device: runs and compares a batch for each worker, side by side.
    void run_as_jobs();
    void run_dense(AuditWorker& worker, const Batch& batch);
    void search(AuditWorker& worker, const Batch& batch);
    /// Waits for the batch, and gives the host's part of it, which needs the worker no more.
    std::function<void()> collect(AuditWorker& worker, const Batch& batch);
    void compare_boxes(Audit& audit, std::span<const std::vector<Detection>> dense,
                       std::span<const std::vector<Detection>> found) const;
    void compare_outputs(Audit& audit, const std::vector<HostTensor>& dense, std::vector<HostTensor> found) const;

    const Blueprint& whole_;
    Stream& queue_;
    Measure measure_;
    std::optional<Band> band_;
    std::optional<Blueprint> band_blueprint_;
    std::vector<Audit> audits_;
    bool reads_samples_ = false;
    Snapshots inputs_, results_;
    /// One, or on a synchronous device one for each lane. They read the snapshots, so they are destroyed first.
    std::vector<std::unique_ptr<AuditWorker>> workers_;
    std::deque<std::int64_t> waiting_;
    Batch launched_;
    std::int64_t runs_ = 0;
    std::size_t warm_workers_ = 0;
    double timed_seconds_ = 0; ///< Of the dense runs in `run_as_jobs`.
    std::int64_t timed_runs_ = 0;
};

} // namespace convoy::net
