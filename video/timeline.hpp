#pragma once

#include <optional>

namespace convoy::video {

/// Turns a source's timestamps into seconds from its first frame, which always advance. A frame follows the last at the
/// stated rate where it has no timestamp, or one that does not advance, as when a camera is reopened.
class Timeline {
public:
    double advance(std::optional<double> timestamp, double frame_rate) {
        const bool advances = timestamp && last_timestamp_ && *timestamp > *last_timestamp_;
        time_ = time_ ? *time_ + (advances ? *timestamp - *last_timestamp_ : 1 / frame_rate) : 0;
        last_timestamp_ = timestamp;
        return *time_;
    }

private:
    std::optional<double> time_, last_timestamp_;
};

} // namespace convoy::video
