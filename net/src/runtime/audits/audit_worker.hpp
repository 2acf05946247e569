#pragma once

#include "runtime/execution/dense_batch.hpp"
#include "vision/results/finder.hpp"

namespace convoy::net {

/// The device's part of a batch of audits, on a queue of its own. The steps are `run`, `search` and `read`.
class AuditWorker {
public:
    /// Without `finds_boxes`, the results are the graph's outputs.
    AuditWorker(const Blueprint& blueprint, const std::vector<std::int64_t>& sizes, bool reads_samples,
                bool finds_boxes);
    AuditWorker(const AuditWorker&) = delete;
    AuditWorker& operator=(const AuditWorker&) = delete;
    ~AuditWorker();

    Stream& queue() const { return *queue_; }
    std::int64_t capacity() const { return dense_.capacity(); }
    std::vector<StreamTensor> inputs() const { return dense_.pass().input_tensors(); }
    /// Of the dense runs, slot by slot.
    const std::vector<StreamTensor>& results() const { return results_; }

    /// Enqueues dense runs of those streams' inputs.
    void run(std::span<const StreamTensor> inputs, std::span<const std::int64_t> streams);
    /// Enqueues one search for boxes, in the first `dense_runs` slots and in those streams' own `results`.
    void search(std::int64_t dense_runs, std::span<const StreamTensor> results, std::span<const std::int64_t> streams);
    /// Waits. The dense runs' images come first.
    std::shared_ptr<PendingObjects> read();
    std::int64_t images_per_stream() const { return finder_.value().images() / (2 * capacity()); }

private:
    std::unique_ptr<Stream> queue_;
    DenseBatch dense_;
    std::vector<StreamTensor> results_;
    std::optional<Finder> finder_; ///< Its second half of slots takes the streams' own results.
    StreamCopies gathering_;
    std::vector<std::int64_t> searched_images_;
};

} // namespace convoy::net
