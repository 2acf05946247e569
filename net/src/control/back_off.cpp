#include "control/back_off.hpp"

#include <convoy/net/change_rule.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr double least_gain = 0.1;      ///< Of a frame with no change. Real frames would use up a smaller one.
constexpr double probing_budget = 0.01; ///< Of the dense time.
constexpr double tolerated_loss = 0.2;
constexpr double resume_factor = 0.7;
constexpr double hopeless_share = 0.9;
constexpr double calm_share = 0.05;
constexpr std::int64_t calm_speed_up = 16;
constexpr std::int64_t short_attempt = 32;
constexpr std::int64_t shortest_retry = 128;
constexpr std::int64_t longest_retry = 1024;

} // namespace

BackOff::BackOff(const CostEstimate& estimate)
    : can_pay_(estimate.idle < 1 - least_gain), break_even_(estimate.backed_off),
      probe_period_(std::llround(std::clamp(2 * estimate.probe / probing_budget, 4.0, 64.0))) {}

void BackOff::note(const FrameCounts& count) {
    if (backed_off_ && count.mode == FrameMode::probe) {
        probed_share_ = count.changed_share;
        // Failed attempts may have lowered the threshold to zero, so a calm scene also resumes after a short wait.
        if (probed_share_ < resume_threshold_ ||
            (probed_share_ < calm_share && frames_ >= retry_after_ / calm_speed_up)) {
            resume();
        }
    } else if (!backed_off_ && count.mode == FrameMode::sparse) {
        loss_ = std::max(loss_ + count.cost - break_even_, 0.0);
        losing_frames_ = loss_ > 0 ? losing_frames_ + 1 : 0;
        // One costly frame, such as a cut, is over by the time that it is counted. But a retry that starts with one has
        // met the same scene again.
        const bool opens_retry = retry_after_ > 0 && frames_ <= Activity::lag + 1;
        if ((losing_frames_ > 1 || opens_retry) && count.cost > break_even_ && loss_ > tolerated_loss) {
            back_off(count.changed_share);
        }
    }
}

bool BackOff::is_about_to_back_off() const { return !backed_off_ && loss_ > tolerated_loss; }

void BackOff::back_off(double changed_share) {
    // A probe sees one frame's change, and misses the drift that adds up over sparse frames. So if sparse mode still
    // does not pay, the next try needs less change.
    const bool resumed_too_soon = retry_after_ > 0 && frames_ < short_attempt;
    resume_threshold_ = resume_factor * (resumed_too_soon ? std::min(changed_share, probed_share_) : changed_share);
    retry_after_ = resumed_too_soon ? std::min(2 * retry_after_, longest_retry) : shortest_retry;
    backed_off_ = true;
    frames_ = 0;
}

void BackOff::resume() {
    backed_off_ = false;
    frames_ = losing_frames_ = 0;
    loss_ = 0;
}

FrameMode BackOff::next(bool may_back_off, bool refreshes, bool with_batch) {
    if (!may_back_off || (backed_off_ && frames_ >= (probed_share_ > hopeless_share ? longest_retry : retry_after_))) {
        resume();
    }
    if (may_back_off && !can_pay_) {
        backed_off_ = true;
        last_ = FrameMode::dense;
    } else if (backed_off_ || with_batch) {
        const std::int64_t phase = (with_batch ? frames_with_batch_ : frames_) % probe_period_;
        last_ = phase == 0 ? FrameMode::prime : phase == 1 ? FrameMode::probe : FrameMode::dense;
    } else if (refreshes && refreshed_) {
        last_ = FrameMode::dense; // After two refreshes in a row, the cache is unlikely to be used.
    } else {
        last_ = refreshes || !caches_layers(last_) ? FrameMode::refresh : FrameMode::sparse;
    }
    refreshed_ = refreshes;
    ++frames_;
    frames_with_batch_ = with_batch ? frames_with_batch_ + 1 : 0;
    return last_;
}

} // namespace convoy::net
