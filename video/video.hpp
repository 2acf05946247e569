#pragma once

#include "video/picture.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

namespace convoy::video {

struct SourceInfo {
    double frame_rate = 25;
    /// Zero when unknown. It may be an estimate.
    std::int64_t frames = 0;
    /// It is one picture, and no clip.
    bool still = false;
    /// It gives frames when it has them, and may stall: a pipe, a camera or a URL.
    bool live = false;
    /// The pictures, when it is made of them.
    std::vector<std::string> files;
    /// What went wrong without ending the reading.
    std::string warning;
};

class Source {
public:
    virtual ~Source() = default;

    /// Unset after the last frame. A clip that is cut short gives its whole frames, and then throws.
    virtual std::optional<RawPicture> next() = 0;
    const SourceInfo& info() const { return info_; }

protected:
    SourceInfo info_;
};

/// What to do about a camera or a network stream that drops.
struct Reconnection {
    /// How long to try to reopen it, from when it drops. With zero, its end is the end.
    double seconds = 60;
    /// It has dropped when it sends nothing for so long. Zero waits for ever.
    double timeout = 10;
    /// Hears of each drop and return.
    std::function<void(const std::string&)> tell = [](const std::string&) {};
};

/// An open clip holds a file, or a running ffmpeg. One that is not yet open has no known length.
enum class Opening { now, when_read };

/// Reading them takes a filter in ffmpeg, and a line of its log for each frame.
enum class Timestamps { ignore, read };

/// A picture, a folder or a numbered series of them, Y4M ("-" is standard input), or anything else that ffmpeg opens.
/// A live one is always opened when it is first read.
std::unique_ptr<Source> open_source(const std::string& input, const Reconnection& reconnection = {},
                                    Opening opening = Opening::now, Timestamps timestamps = Timestamps::ignore);

/// The order in which people count: "frame2" comes before "Frame10".
bool natural_less(std::string_view a, std::string_view b);

class VideoWriter {
public:
    virtual ~VideoWriter() = default;

    /// The first frame sets the rate and the size, and later ones are fitted into it.
    void write(const Picture& frame, double frame_rate);
    /// Completes the file. Call it after a failure elsewhere too.
    virtual void finish() = 0;

protected:
    virtual void write_frame(const Picture& frame, double frame_rate) = 0;

private:
    int width_ = 0;
    int height_ = 0;
};

/// Y4M ("-" is standard output), or whatever ffmpeg makes of the extension. Nothing is written before the first frame.
std::unique_ptr<VideoWriter> open_video_writer(const std::string& path);

} // namespace convoy::video
