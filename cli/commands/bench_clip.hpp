#pragma once

#include "cli/input/input.hpp"

namespace convoy::cli {

/// The frames that `convoy bench` plays. Decoding them beforehand leaves every core to the network.
class BenchClip {
public:
    /// Two frames of noise, which differ in a central rectangle that covers `share` of them. Any further inputs are
    /// zero.
    static BenchClip of_noise(const Model& model, double share);
    /// As many of the input's frames as there is room for, if so many clips share the room.
    static BenchClip read(Input& input, std::int64_t clips);

    std::int64_t size() const { return std::ssize(frames_); }
    /// Whether the input had more.
    bool is_cut() const { return is_cut_; }
    /// Plays forwards and backwards, so that there is no cut.
    const Frame& at(std::int64_t step) const;

private:
    std::vector<Frame> frames_;
    bool is_cut_ = false;
};

/// What one stream plays.
struct Part {
    std::size_t clip = 0;
    std::int64_t start = 0;
};

/// Deals the INPUTs to the streams in turn. `turns` has the clip of each INPUT. The starts of a clip's streams are
/// spread evenly over it.
std::vector<Part> deal(std::span<const BenchClip> clips, std::span<const std::size_t> turns, std::size_t streams);

} // namespace convoy::cli
