#pragma once

#include "cli/input/input.hpp"

namespace convoy::cli {

/// The frames that `convoy bench` plays. Decoding them beforehand leaves every core to the network.
class BenchClip {
public:
    /// Two frames of noise, which differ in a central rectangle that covers `share` of them. Any further inputs are
    /// zero.
    static BenchClip of_noise(const Model& model, double share);
    /// As many of the input's frames as there is room for.
    static BenchClip read(Input& input);

    std::int64_t size() const { return std::ssize(frames_); }
    /// Whether the input had more.
    bool is_cut() const { return is_cut_; }
    /// The streams' starts are spread evenly over the clip.
    std::int64_t start_of(std::int64_t stream, std::int64_t streams) const { return stream * size() / streams; }
    /// Plays forwards and backwards, so that there is no cut.
    const Frame& at(std::int64_t step) const;

private:
    std::vector<Frame> frames_;
    bool is_cut_ = false;
};

} // namespace convoy::cli
