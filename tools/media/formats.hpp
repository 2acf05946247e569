#pragma once

#include "media/video.hpp"

/// The readers and writers among which `open_source` and `open_video_writer` choose.
namespace convoy::media {

/// By its extension. JPEG, PNG and BMP are read directly, and the others by ffmpeg.
bool is_picture_name(std::string_view path);
/// Upright. Alpha is dropped, and 16 bits become 8.
Picture read_picture(const std::string& path);

bool can_write_picture(std::string_view path);
void write_picture(const std::string& path, const Picture& picture);

std::unique_ptr<Source> open_y4m(const std::string& path);
std::unique_ptr<VideoWriter> open_y4m_writer(const std::string& path, double frame_rate);

/// A file, a camera or a URL. It waits for the first frame.
std::unique_ptr<Source> open_with_ffmpeg(const std::string& input);
std::unique_ptr<VideoWriter> open_ffmpeg_writer(const std::string& path, double frame_rate);

} // namespace convoy::media
