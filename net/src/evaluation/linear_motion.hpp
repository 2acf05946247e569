#pragma once

#include "evaluation/boxes.hpp"

namespace convoy::net {

/// Stands in for a tracker between the frames that run. It never looks ahead, so a live camera could do the same.
class LinearMotion {
public:
    /// Pairs each box with one of the last frame that ran, which gives it a speed. One without a partner stands still.
    void update(std::int64_t frame, std::span<const ScoredBox> boxes);
    /// The last boxes, moved on to this frame and cut to a picture of that size. Those that left it are gone.
    std::vector<ScoredBox> boxes_at(std::int64_t frame, float width, float height) const;

private:
    struct Track {
        ScoredBox last;
        /// In pixels for each frame: of its centre; of its size as last seen; and of its size as it is moved on.
        Point speed, seen_growth, growth;
    };

    Box moved(const Track& track, std::int64_t frame) const;

    std::vector<Track> tracks_;
    std::int64_t frame_ = 0;
};

} // namespace convoy::net
