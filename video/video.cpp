#include "video/formats.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <filesystem>

namespace convoy::video {
namespace {

class PictureSource final : public Source {
public:
    PictureSource(std::vector<std::string> files, bool still) {
        info_ = {.still = still, .files = std::move(files)};
        info_.frames = std::ssize(info_.files);
    }

    std::optional<RawPicture> next() override {
        if (position_ == info_.files.size()) {
            return std::nullopt;
        }
        return read_picture(info_.files[position_++]);
    }

private:
    std::size_t position_ = 0;
};

std::vector<std::string> pictures_in(const std::string& folder) {
    std::vector<std::string> files;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
        const std::string name = entry.path().filename().string();
        // Hidden files include the "._frame1.jpg" that macOS leaves beside each picture.
        if (std::error_code ignored; !name.starts_with('.') && is_picture_name(name) && !entry.is_directory(ignored)) {
            files.push_back(entry.path().string());
        }
    }
    if (error) {
        fail(ErrorKind::bad_file, "cannot open ", folder, ": ", error.message());
    }
    if (files.empty()) {
        fail(ErrorKind::bad_file, folder, ": the folder holds no pictures");
    }
    std::sort(files.begin(), files.end(), natural_less);
    return files;
}

/// The pictures that a name such as frame%04d.png stands for.
std::vector<std::string> numbered_pictures(const std::string& pattern) {
    const std::size_t sign = pattern.rfind('%');
    const std::size_t end = pattern.find_first_not_of("0123456789", sign + 1);
    std::vector<std::string> files;
    if (sign != std::string::npos && end != std::string::npos && pattern[end] == 'd') {
        const std::filesystem::path start = std::filesystem::path(".") / pattern.substr(0, sign);
        const std::string before = start.filename().string();
        const std::string after = pattern.substr(end + 1);
        std::error_code ignored;
        for (const auto& entry : std::filesystem::directory_iterator(start.parent_path(), ignored)) {
            const std::string name = entry.path().filename().string();
            if (name.size() > before.size() + after.size() && name.starts_with(before) && name.ends_with(after) &&
                name.substr(before.size(), name.size() - before.size() - after.size())
                        .find_first_not_of("0123456789") == std::string::npos) {
                files.push_back(entry.path().string());
            }
        }
    }
    std::sort(files.begin(), files.end(), natural_less);
    return files;
}

/// Removes the next letter, or run of digits, and returns it as a key that sorts as people expect.
std::string take_sort_key(std::string_view& name) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (digits == 0) {
        const auto letter = static_cast<char>(std::tolower(static_cast<unsigned char>(name.front())));
        name.remove_prefix(1);
        return {letter};
    }
    std::string_view number = name.substr(0, digits);
    name.remove_prefix(digits);
    number.remove_prefix(std::min(number.find_first_not_of('0'), digits));
    // The length comes first, in unary, so numbers of any size compare.
    return std::string(number.size(), '1') + '0' + std::string(number);
}

} // namespace

bool natural_less(std::string_view a, std::string_view b) {
    std::string_view rest_of_a = a;
    std::string_view rest_of_b = b;
    while (!rest_of_a.empty() && !rest_of_b.empty()) {
        if (const int order = take_sort_key(rest_of_a).compare(take_sort_key(rest_of_b)); order != 0) {
            return order < 0;
        }
    }
    return rest_of_a.empty() && rest_of_b.empty() ? a < b : rest_of_a.empty();
}

std::unique_ptr<Source> open_source(const std::string& input, const Reconnection& reconnection, Opening opening,
                                    Timestamps timestamps) {
    const auto open_clip = [&](const std::function<std::unique_ptr<Source>()>& open, bool live) {
        return live || opening == Opening::when_read ? open_when_read(open, live) : open();
    };
    struct stat status {};
    if (input == "-" || input == "/dev/stdin") {
        if (isatty(STDIN_FILENO) != 0) {
            fail(ErrorKind::invalid_argument, "standard input is a terminal; pipe Y4M into it");
        }
        const bool is_file = fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode);
        return open_clip([] { return open_y4m("-"); }, !is_file);
    }
    if (stat(input.c_str(), &status) != 0) {
        const int cause = errno;
        if (input.find("://") != std::string::npos) {
            return input.starts_with("file://") ? open_clip([=] { return open_with_ffmpeg(input, timestamps); }, false)
                                                : open_camera(input, reconnection, timestamps);
        }
        if (std::vector<std::string> files = numbered_pictures(input); !files.empty()) {
            return std::make_unique<PictureSource>(std::move(files), false);
        }
        errno = cause;
        fail_on_file("open", input);
    }
    if (S_ISDIR(status.st_mode)) {
        return std::make_unique<PictureSource>(pictures_in(input), false);
    }
    if (S_ISREG(status.st_mode) && status.st_size == 0) {
        fail(ErrorKind::bad_file, input, ": the file is empty");
    }
    if (is_picture_name(input)) {
        return std::make_unique<PictureSource>(std::vector{input}, true);
    }
    if (S_ISCHR(status.st_mode)) {
        return open_camera(input, reconnection, timestamps);
    }
    const auto open = [=] {
        return extension_of(input) == ".y4m" ? open_y4m(input) : open_with_ffmpeg(input, timestamps);
    };
    return open_clip(open, S_ISFIFO(status.st_mode));
}

void VideoWriter::write(const Picture& frame, double frame_rate) {
    if (width_ == 0) {
        width_ = frame.width;
        height_ = frame.height;
    }
    if (frame.width == width_ && frame.height == height_) {
        write_frame(frame, frame_rate);
    } else {
        write_frame(fitted(frame, width_, height_), frame_rate);
    }
}

std::unique_ptr<VideoWriter> open_video_writer(const std::string& path) {
    const bool y4m = path == "-" || extension_of(path) == ".y4m";
    return y4m ? open_y4m_writer(path) : open_ffmpeg_writer(path);
}

} // namespace convoy::video
