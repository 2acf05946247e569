#pragma once

#include <optional>

namespace convoy {

/// Chooses frames by their times: at most so many a second on average, and as evenly spaced as the source allows.
class FrameRateLimit {
public:
    static constexpr double least = 0.001, most = 1000;

    explicit FrameRateLimit(double frames_per_second);

    /// Call it with each frame's time in seconds. It takes the first frame, and starts afresh when time goes back.
    bool takes(double time);

private:
    double period_;
    double due_ = 0;
    std::optional<double> last_time_;
};

} // namespace convoy
