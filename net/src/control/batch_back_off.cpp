#include "control/batch_back_off.hpp"

#include <algorithm>
#include <utility>

namespace convoy::net {
namespace {

/// A small loss is borne, since coming back costs a refresh of every stream, and dense streams get no audits that would
/// loosen their rules.
constexpr double break_even = 1.05;
/// Cameras that are out of step miss some runs. One that misses so many has dropped out.
constexpr int runs_to_forget = 32;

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

void BatchBackOff::note_mode(std::size_t stream, FrameMode mode) {
    Stream& own = streams_[stream];
    if (mode != FrameMode::hold) {
        own.is_dense = is_uncached(mode);
        own.runs_left = runs_to_forget;
    } else if (--own.runs_left <= 0) {
        forget(stream);
    }
}

bool BatchBackOff::next(bool may_back_off) {
    const auto count = static_cast<double>(streams_.size());
    const auto live = static_cast<double>(std::max<std::ptrdiff_t>(
        std::ranges::count_if(streams_, [](const Stream& stream) { return stream.runs_left > 0; }), 1));
    // A few streams run dense one after another, whereas the sparse pass always takes the whole batch.
    const double dense = std::min(live * estimate_.alone / count, 1.0);
    if (std::exchange(has_news_, false)) {
        FrameCounts mean{.mode = back_off_.is_backed_off() ? FrameMode::probe : FrameMode::sparse,
                         .changed_share = 0,
                         .cost = estimate_.idle};
        for (const Stream& stream : streams_) {
            mean.changed_share += stream.changed_share / live;
            mean.cost += (stream.is_dense ? estimate_.backed_off - estimate_.idle : stream.work) / count;
        }
        mean.cost /= dense;
        back_off_.note(mean);
    }
    back_off_.next(may_back_off, false);
    if (back_off_.is_backed_off()) {
        for (Stream& stream : streams_) {
            stream.work = 0; // The next try has counts of its own.
        }
    }
    return back_off_.is_backed_off() || (may_back_off && estimate_.idle >= dense);
}

} // namespace convoy::net
