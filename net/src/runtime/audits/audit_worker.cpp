#include "runtime/audits/audit_worker.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/agreement.hpp>

namespace convoy::net {

AuditWorker::AuditWorker(const Blueprint& blueprint, const std::vector<std::int64_t>& sizes, bool reads_samples,
                         bool finds_boxes)
    : queue_(blueprint.device->create_stream()),
      dense_(blueprint, {.sizes = sizes,
                         .reads_samples = reads_samples,
                         .steps = finds_boxes ? Steps::without_tail : Steps::all,
                         .spare_slots = finds_boxes ? sizes.front() : 0}) {
    const Schedule& schedule = dense_.pass().schedule();
    results_ = dense_.pass().tensors(finds_boxes ? schedule.box_views() : schedule.outputs);
    if (finds_boxes) {
        std::vector<Tensor> all;
        for (const StreamTensor& result : results_) {
            all.push_back(result.of(0, 2 * capacity()));
        }
        finder_.emplace(blueprint, all, detail::boxes_to_compare);
    }
}

AuditWorker::~AuditWorker() {
    try {
        queue_->synchronize(); // The device may still be using the memory.
    } catch (const Error&) {
        // Nobody is left to read the failed audits.
    }
}

void AuditWorker::run(std::span<const StreamTensor> inputs, std::span<const std::int64_t> streams) {
    if (!streams.empty()) {
        dense_.run({*queue_}, inputs, streams);
    }
}

void AuditWorker::search(std::int64_t dense_runs, std::span<const StreamTensor> results,
                         std::span<const std::int64_t> streams) {
    std::vector<StreamCopies::Move> moves;
    for (const std::int64_t stream : streams) {
        moves.push_back({stream, capacity() + std::ssize(moves)});
    }
    gathering_.enqueue(*queue_, results, results_, moves);
    searched_images_.clear();
    for (const auto& [first, count] : {std::pair(std::int64_t{0}, dense_runs), {capacity(), std::ssize(streams)}}) {
        for (std::int64_t image = 0; image < count * images_per_stream(); ++image) {
            searched_images_.push_back(first * images_per_stream() + image);
        }
    }
    finder_.value().start(*queue_, searched_images_);
}

std::shared_ptr<PendingObjects> AuditWorker::read() {
    return finder_.value().collect(*queue_, searched_images_, Finder::When::later);
}

} // namespace convoy::net
