#include "control/back_off.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr double least_gain = 0.1;      ///< Of a frame with no change. Real frames would use up a smaller one.
constexpr double probing_budget = 0.01; ///< Of the dense time.
constexpr double tolerated_loss = 0.2;
// A batch in which only some streams have backed off is slower than both a dense and a sparse one. So a batch runs
// sparse only if that pays on ordinary footage, and its streams give up late.
constexpr double ordinary_share = 0.25;
constexpr double break_even_in_batch = 1.2;
constexpr double calmer = 0.7;
constexpr double hopeless_share = 0.9;
constexpr double calm_share = 0.05;
constexpr std::int64_t calm_speed_up = 16;
constexpr std::int64_t short_stay = 32;
constexpr std::int64_t least_patience = 128;
constexpr std::int64_t most_patience = 1024;

bool could_pay(const Outlook& outlook) {
    return outlook.idle < 1 - least_gain &&
           (!outlook.in_batch || std::lerp(outlook.idle, outlook.whole, ordinary_share) < 1);
}

} // namespace

BackOff::BackOff(const Outlook& outlook)
    : can_pay_(could_pay(outlook)), break_even_(outlook.in_batch ? break_even_in_batch : 1),
      probe_period_(std::llround(std::clamp(2 * outlook.probe / probing_budget, 4.0, 64.0))) {}

void BackOff::note(const Count& count) {
    if (backed_off_ && count.move == Move::probe) {
        probed_ = count.changed_share;
        // A return in vain may have lowered the bar to nothing, and a scene that is calm again must still get its turn.
        if (probed_ < bar_ || (probed_ < calm_share && frames_ >= patience_ / calm_speed_up)) {
            come_back();
        }
    } else if (!backed_off_ && count.move == Move::sparse) {
        loss_ = std::max(loss_ + count.cost - break_even_, 0.0);
        losing_frames_ = loss_ > 0 ? losing_frames_ + 1 : 0;
        // One costly frame, such as a cut, is over by the time that it is counted.
        if (losing_frames_ > 1 && count.cost > break_even_ && loss_ > tolerated_loss) {
            back_off(count.changed_share);
        }
    }
}

void BackOff::back_off(double changed_share) {
    // A probe sees one frame's change, not the drift that sparse frames add up, so it may have promised too much.
    const bool came_back_in_vain = patience_ > 0 && frames_ < short_stay;
    bar_ = calmer * (came_back_in_vain ? std::min(changed_share, probed_) : changed_share);
    patience_ = came_back_in_vain ? std::min(2 * patience_, most_patience) : least_patience;
    backed_off_ = true;
    frames_ = 0;
}

void BackOff::come_back() {
    backed_off_ = false;
    frames_ = losing_frames_ = 0;
    loss_ = 0;
}

Move BackOff::next(bool may_back_off, bool refreshes) {
    if (!may_back_off || (backed_off_ && frames_ >= (probed_ > hopeless_share ? most_patience : patience_))) {
        come_back();
    }
    if (may_back_off && !can_pay_) {
        backed_off_ = true;
        last_ = Move::dense;
    } else if (backed_off_) {
        const std::int64_t phase = frames_ % probe_period_;
        last_ = phase == 0 ? Move::prime : phase == 1 ? Move::probe : Move::dense;
    } else if (refreshes && refreshed_) {
        last_ = Move::dense; // The state is unlikely to be used.
    } else {
        last_ = refreshes || !builds_state(last_) ? Move::refresh : Move::sparse;
    }
    refreshed_ = refreshes;
    ++frames_;
    return last_;
}

} // namespace convoy::net
