#include <convoy/net/frame_rate_limit.hpp>

#include <convoy/core/error.hpp>

#include <algorithm>
#include <utility>

namespace convoy {
namespace {

/// Timestamps are rounded and jitter, so a frame may be early by this share of the gap before it. At a half, common
/// ratios such as 25 to 10 would be ties.
constexpr double early_share = 0.3;

} // namespace

FrameRateLimit::FrameRateLimit(double frames_per_second) : period_(1 / frames_per_second) {
    require(frames_per_second >= least && frames_per_second <= most, "fps is from ", least, " to ", most, ", not ",
            frames_per_second);
}

bool FrameRateLimit::takes(double time) {
    const std::optional<double> last = std::exchange(last_time_, time);
    if (!last || time < *last || time >= due_ + period_) { // Frames that a pause left out are not made up for.
        due_ = time;
    } else if (time < due_ - early_share * std::min(time - *last, period_)) {
        return false;
    }
    due_ += period_;
    return true;
}

} // namespace convoy
