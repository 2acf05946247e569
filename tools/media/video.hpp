#pragma once

#include "media/picture.hpp"

#include <memory>
#include <optional>
#include <string_view>

namespace convoy::media {

struct SourceInfo {
    double frame_rate = 25;
    /// Zero when unknown. It may be an estimate.
    std::int64_t frames = 0;
    /// It is one picture, and no clip.
    bool still = false;
    /// The pictures, when it is made of them.
    std::vector<std::string> files;
    /// What went wrong without ending the reading.
    std::string warning;
};

class Source {
public:
    virtual ~Source() = default;

    /// Unset after the last frame. A clip that is cut short gives its whole frames, and then throws.
    virtual std::optional<Picture> next() = 0;
    const SourceInfo& info() const { return info_; }

protected:
    SourceInfo info_;
};

/// A picture, a folder or a numbered series of them, Y4M ("-" is standard input), or anything else that ffmpeg opens.
std::unique_ptr<Source> open_source(const std::string& input);

/// The order in which people count: "frame2" comes before "Frame10".
bool natural_less(std::string_view a, std::string_view b);

class VideoWriter {
public:
    virtual ~VideoWriter() = default;

    /// The first frame sets the size, and later ones are fitted into it.
    void write(const Picture& frame);
    /// Completes the file. Call it after a failure elsewhere too.
    virtual void finish() = 0;

protected:
    virtual void write_frame(const Picture& frame) = 0;

private:
    int width_ = 0;
    int height_ = 0;
};

/// Y4M ("-" is standard output), or whatever ffmpeg makes of the extension. Nothing is written before the first frame.
std::unique_ptr<VideoWriter> open_video_writer(const std::string& path, double frame_rate);

} // namespace convoy::media
