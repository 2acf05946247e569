#pragma once

#include <array>
#include <optional>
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
        /// A cut, a camera that turns, or light of quite another contrast, as after dusk.
        view,
    };

    /// The samples come in rows of so many.
    explicit Scene(std::size_t columns) : columns_(columns) {}

    /// `samples` are of the same pixels in each frame, and NaN is left out. Both they and `level` are in 255ths of the
    /// range. The level is for daylight, and falls with the contrast as far as the noise allows. The exposure
    /// may move by `drift` times the level.
    Change observe(std::span<const float> samples, bool ran_dense, float level, float drift);
    /// The picture's standard deviation as a share of a daylight picture's, up to 1. It moves in steps.
    float contrast() const { return steady_contrast_; }
    /// The same, or less where fog or shade covers a quarter of the picture.
    float least_contrast() const { return least_contrast_; }
    /// Whether a part of the picture, of 3x3 samples, was far darker than the rest in a recent frame.
    bool has_dark_part() const { return dark_part_for_ > 0; }
    /// The median change of a sample from one frame to the next, averaged over the last frames.
    float usual_noise() const { return usual_noise_; }

private:
    /// Follows the contrasts and the dark part, and gives the whole picture's contrast.
    float measure_light(std::span<const float> samples);

    std::size_t columns_;
    std::vector<float> now_, at_dense_frame_;
    std::array<std::vector<float>, 4> recent_;
    std::size_t frames_ = 0;
    int swinging_for_ = 0, dark_part_for_ = 0;
    std::vector<float> differences_;
    std::optional<float> noise_;    ///< Between the last two frames.
    std::optional<float> contrast_; ///< At the start of this view.
    float steady_contrast_ = 1, least_contrast_ = 1;
    float usual_noise_ = 0;
};

} // namespace convoy::net
