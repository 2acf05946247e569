#pragma once

#include <convoy/net/profile.hpp>

#include <functional>

namespace convoy {

/// Uploads one frame to each input of a runner with one stream. It is called many times.
using FrameUpload = std::function<void(Runner&)>;
/// Frames that follow each other.
using Clip = std::vector<FrameUpload>;

inline constexpr std::int64_t least_frames_to_tune = 9;

struct TuningOptions {
    /// Unset takes `default_keep`.
    std::optional<Keep> keep;
    /// Multiplies the arithmetic that the search may spend. From 0.01 to 1,000.
    double effort = 1;
    /// Is told the share done, from 0 to 1. What it throws ends the search.
    std::function<void(double)> progress;
};

/// What a rule gave on some frames.
struct TuningOutcome {
    std::int64_t frames = 0;
    /// Of those frames that also ran dense.
    Agreement agreement;
    double work_share = 1;
    /// Their time over that of as many dense frames. It is measured, so it does not repeat; the search never uses it.
    std::optional<double> time_share;
};

struct Tuning {
    Profile profile;
    /// For each clip, on its first two thirds, which the search saw, and on the rest, which it did not.
    std::vector<TuningOutcome> tuned, held_out;
    /// The work on the frames that the search saw with one threshold for all layers, at the same accuracy.
    double uniform_work_share = 1;
};

/// How many frames, over all clips, `tune` has use for. It ignores the ends of longer clips.
std::int64_t frames_to_tune(const Network& network, const TuningOptions& options = {});

/// Finds the level, the radius and each layer's threshold that leave the least work and hold the accuracy on each clip.
/// It goes by counted work, never by the clock, so its result repeats.
Tuning tune(const Network& network, std::span<const Clip> clips, const TuningOptions& options = {});

} // namespace convoy
