#pragma once

#include <array>
#include <span>
#include <vector>

namespace convoy::net {

/// Notices changes of a stream's whole picture, from a few of its pixels. After one, the parts that moved by less than
/// the level would stay behind as patches, whose edges a network takes for things.
class Scene {
public:
    enum class Change {
        none,
        /// It drifted since the last dense frame, or is swinging too fast for sparse frames to follow.
        exposure,
        /// A cut, or a camera that turns.
        view,
    };

    /// `samples` are of the same pixels in each frame, and NaN is left out. `level` is in their unit.
    Change observe(std::span<const float> samples, bool ran_dense, float level);

private:
    std::vector<float> at_dense_frame_;
    std::array<std::vector<float>, 4> recent_;
    std::size_t frames_ = 0;
    int swinging_for_ = 0;
};

} // namespace convoy::net
