#pragma once

#include "cli/output/output_guard.hpp"
#include "cli/output/reports.hpp"

namespace convoy::cli {

/// What --render makes of one stream: a video, a picture, or a numbered picture for each frame.
class Renderer {
public:
    Renderer(const Options& options, std::size_t stream, const Input& input, OutputGuard& guard);

    /// With `shows_output`, the first output takes the place of the frame.
    void add(const Outcome& outcome, bool shows_output);
    void finish();

private:
    std::string picture_path(std::int64_t frame) const;

    const OutputGuard* guard_;
    std::string path_;
    bool numbered_ = false;
    std::unique_ptr<video::VideoWriter> video_;
};

} // namespace convoy::cli
