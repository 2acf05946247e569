#include "control/batch_back_off.hpp"

#include <utility>

namespace convoy::net {
namespace {

/// A small loss is borne, since coming back costs a refresh of every stream, and dense streams get no audits that would
/// loosen their rules.
constexpr double break_even = 1.05;

} // namespace

BatchBackOff::BatchBackOff(const CostEstimate& estimate, std::size_t streams)
    : estimate_(estimate), back_off_({.idle = estimate.idle, .backed_off = break_even}), streams_(streams) {}

void BatchBackOff::note_counts(std::size_t stream, const FrameCounts& counts) {
    streams_[stream].changed_share = counts.changed_share;
    if (counts.mode == FrameMode::sparse) {
        streams_[stream].work = counts.cost - estimate_.idle;
    }
    has_news_ |= counts.mode == (back_off_.is_backed_off() ? FrameMode::probe : FrameMode::sparse);
}

bool BatchBackOff::next(bool may_back_off) {
    if (std::exchange(has_news_, false)) {
        FrameCounts mean{.mode = back_off_.is_backed_off() ? FrameMode::probe : FrameMode::sparse,
                         .changed_share = 0,
                         .cost = estimate_.idle};
        const auto count = static_cast<double>(streams_.size());
        for (const Stream& stream : streams_) {
            mean.changed_share += stream.changed_share / count;
            mean.cost += (stream.is_dense ? estimate_.backed_off - estimate_.idle : stream.work) / count;
        }
        back_off_.note(mean);
    }
    back_off_.next(may_back_off, false);
    if (back_off_.is_backed_off()) {
        for (Stream& stream : streams_) {
            stream.work = 0; // The next try has counts of its own.
        }
    }
    return back_off_.is_backed_off();
}

} // namespace convoy::net
