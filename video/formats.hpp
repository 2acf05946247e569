#pragma once

#include "video/video.hpp"

/// The readers and writers among which `open_source` and `open_video_writer` choose.
namespace convoy::video {

/// By its extension. JPEG, PNG and BMP are read directly, and the others by ffmpeg.
bool is_picture_name(std::string_view path);
/// Upright. Alpha is dropped, and 16 bits become 8.
Picture read_picture(const std::string& path);

bool can_write_picture(std::string_view path);
void write_picture(const std::string& path, const Picture& picture);

std::unique_ptr<Source> open_y4m(const std::string& path);
std::unique_ptr<VideoWriter> open_y4m_writer(const std::string& path);

/// Seconds without data after which reading fails. Zero waits for ever.
struct SilenceLimits {
    double at_first = 0;
    double later = 0;
};

/// An unsigned integer of `count` bytes. Zero when it lies past the end.
std::size_t number_at(std::string_view bytes, std::size_t offset, std::size_t count, bool big_endian = true);
/// Whether the file is a transport stream, Ogg, Windows Media or GIF whose end is missing.
bool stops_midway(const std::string& path);

/// A file, a camera or a URL. It waits for the first frame.
std::unique_ptr<Source> open_with_ffmpeg(const std::string& input, Timestamps timestamps = Timestamps::ignore,
                                         SilenceLimits limits = {});
std::unique_ptr<VideoWriter> open_ffmpeg_writer(const std::string& path);

/// A source that holds up nobody but its reader.
std::unique_ptr<Source> open_when_read(std::function<std::unique_ptr<Source>()> open, bool live);
/// The same for a device or a URL, which is reopened when it drops, unless it is a clip whose length is known.
std::unique_ptr<Source> open_camera(const std::string& input, const Reconnection& reconnection, Timestamps timestamps);

} // namespace convoy::video
