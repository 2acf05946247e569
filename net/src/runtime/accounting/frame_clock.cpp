#include "runtime/accounting/frame_clock.hpp"

#include <algorithm>

namespace convoy::net {
namespace {

constexpr auto now = std::chrono::steady_clock::now;
/// A caller that takes longer to begin waiting has done other things, and the device may have finished unseen.
constexpr std::chrono::microseconds prompt_wait(50);
/// The share of the frames that must have been timed. Fewer might not be typical.
constexpr double least_timed_share = 0.75;

} // namespace

void FrameClock::Total::add(Time start, Time end, std::int64_t more_frames) {
    seconds += std::chrono::duration<double>(end - start).count();
    frames += more_frames;
}

std::optional<double> FrameClock::Total::mean() const {
    return seconds > 0 ? std::optional(seconds / static_cast<double>(frames)) : std::nullopt;
}

void FrameClock::begin_run(std::span<const FrameMode> modes, bool distorted) {
    const bool starts_alone = std::exchange(is_idle_, false) || is_synchronous_;
    const bool is_first = !std::exchange(has_run_, true);
    run_ = {.frames = std::ssize(modes) - std::ranges::count(modes, FrameMode::hold),
            .is_timed = starts_alone && !distorted && !is_first};
    (is_first ? first_frames_ : later_frames_) += run_.frames;
    for (const auto& [mode, reference] :
         {std::pair(FrameMode::dense, &dense_), std::pair(FrameMode::refresh, &refreshes_)}) {
        if (std::ranges::count(modes, mode) == std::ssize(modes) && std::exchange(reference->is_warm, true)) {
            run_.reference = reference;
        }
    }
    run_.start = now();
}

void FrameClock::end_layers() { run_.layers_end = now(); }

void FrameClock::end_run() {
    run_.end = now();
    if (is_synchronous_) {
        keep(std::exchange(run_, {}));
    }
}

void FrameClock::begin_wait() { run_.is_timed &= now() - run_.end < prompt_wait; }

void FrameClock::end_wait() {
    run_.end = run_.layers_end = now();
    keep(std::exchange(run_, {}));
    is_idle_ = true;
}

void FrameClock::add_search(Time start) {
    const Time end = now();
    if (run_.frames > 0) {
        run_.is_timed &= start - std::exchange(run_.end, end) < prompt_wait;
    } else {
        keep({start, end, end, 0, last_kept_.is_timed, last_kept_.reference});
    }
}

void FrameClock::keep(const Run& run) {
    last_kept_ = run;
    if (run.is_timed) {
        timed_.add(run.start, run.end, run.frames);
    }
    if (run.is_timed && run.reference != nullptr) {
        run.reference->total.add(run.start, run.layers_end, run.frames);
    }
}

void FrameClock::report(Statistics& statistics, std::optional<double> audit_seconds) const {
    // A refresh comes last, since it also stores the stream's state.
    for (const std::optional<double>& seconds : {dense_.total.mean(), audit_seconds, refreshes_.total.mean()}) {
        statistics.dense_seconds = statistics.dense_seconds ? statistics.dense_seconds : seconds;
    }
    const auto first = static_cast<double>(first_frames_);
    const auto later = static_cast<double>(later_frames_);
    if (static_cast<double>(timed_.frames) >= least_timed_share * later) {
        statistics.seconds = timed_.mean();
    }
    if (statistics.seconds && statistics.dense_seconds) {
        statistics.time_share = (first + later * *statistics.seconds / *statistics.dense_seconds) / (first + later);
    }
}

void FrameClock::clear() {
    run_.is_timed = last_kept_.is_timed = false;
    timed_ = {};
    first_frames_ = later_frames_ = 0;
}

} // namespace convoy::net
