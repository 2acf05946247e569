#include "video/addresses.hpp"
#include "video/formats.hpp"
#include "video/process.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/replace_file.hpp>

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>

namespace convoy::video {
namespace {

using Arguments = std::vector<std::string>;

void append(Arguments& arguments, const Arguments& more) {
    arguments.insert(arguments.end(), more.begin(), more.end());
}

bool holds(std::string_view whole, std::string_view part) { return whole.find(part) != std::string_view::npos; }

/// The protocol keeps ffmpeg from reading a colon or a leading dash in the name as its own syntax.
std::string file_url(const std::string& path) { return "file:" + path; }

/// What we learn from ffmpeg's messages. Each has the form "[origin] [level] text", with or without an origin.
struct Log {
    std::string first_error;
    std::string damage;
    double seconds = 0;
    double frame_rate = 0;
    std::int64_t grid_pixels = 0; ///< Of a picture that is stored as tiles, as a phone's HEIC is.
    double time_base = 0;
    /// Of the frames that ffmpeg has decoded and we have yet to give.
    std::deque<std::optional<double>> timestamps;

    void read(std::string_view line) {
        if (line.starts_with("[Parsed_showinfo")) {
            read_timing(std::string(line));
            return;
        }
        for (const std::string_view level : {"[info] ", "[warning] ", "[error] ", "[fatal] "}) {
            const std::size_t at = line.find(level);
            if (at == std::string_view::npos) {
                continue;
            }
            const std::string message(line.substr(at + level.size()));
            if (level == "[info] ") {
                read_description(message);
                return;
            }
            if (level != "[warning] " && first_error.empty()) {
                first_error = message;
            }
            // ffmpeg's status is 0 for a file that ends too soon. These are its demuxers' words for that.
            for (const char* sign : {"partial file", "ended prematurely", "ends prematurely", "Packet corrupt"}) {
                if (damage.empty() && holds(message, sign)) {
                    damage = message;
                }
            }
            return;
        }
    }

    /// The filter's own `pts_time` has only six digits before FFmpeg 7, too few after some hours.
    void read_timing(const std::string& line) {
        double numerator = 0, denominator = 0, ticks = 0;
        char letter = 0;
        if (std::sscanf(line.c_str(), "[%*[^]]] [info] config in time_base: %lf/%lf", &numerator, &denominator) == 2) {
            time_base = denominator > 0 ? numerator / denominator : 0;
        } else if (std::sscanf(line.c_str(), "[%*[^]]] [info] n: %*f pts: %lf", &ticks) == 1) {
            timestamps.emplace_back(ticks * time_base);
        } else if (std::sscanf(line.c_str(), "[%*[^]]] [info] n: %*f pts: %c", &letter) == 1) { // "NOPTS"
            timestamps.emplace_back();
        }
    }

    /// The progress bar, a rendered clip's speed, and whether a URL is reopened rest on this.
    void read_description(const std::string& message) {
        int hours = 0;
        int minutes = 0;
        double rest = 0;
        if (std::sscanf(message.c_str(), " Duration: %4d:%2d:%lf", &hours, &minutes, &rest) == 3) {
            seconds = (hours * 60 + minutes) * 60 + rest;
        }
        if (frame_rate == 0 && holds(message, "Stream #") && holds(message, "Video:")) {
            const std::size_t unit = std::min(message.find(" fps"), message.find(" tbr"));
            if (unit != std::string::npos) {
                // "1k tbr" is the clock of a clip whose rate is unknown.
                frame_rate = message[unit - 1] == 'k'
                                 ? SourceInfo().frame_rate
                                 : std::strtod(message.c_str() + message.rfind(' ', unit - 1) + 1, nullptr);
            }
        }
        if (grid_pixels == 0 && holds(message, "Stream group #") && holds(message, "Tile Grid")) {
            for (std::size_t at = 0; (at = message.find(", ", at)) != std::string::npos; ++at) {
                int width = 0;
                int height = 0;
                if (std::sscanf(message.c_str() + at, ", %9dx%9d", &width, &height) == 2) {
                    grid_pixels = std::int64_t{width} * height;
                }
            }
        }
    }
};

std::unique_ptr<Process> start_ffmpeg(const std::string& name, const Arguments& arguments, Process::Pipe direction,
                                      Log& log) {
    const char* chosen = std::getenv("CONVOY_FFMPEG");
    Arguments all = {chosen != nullptr && *chosen != 0 ? chosen : "ffmpeg"};
    append(all, {"-hide_banner", "-nostdin", "-nostats", "-loglevel", "level+info"});
    append(all, arguments);
    try {
        return std::make_unique<Process>(all, direction, [&log](std::string_view line) { log.read(line); });
    } catch (const Error& error) {
        fail(error.kind(), name, ": ", error.what(), "; without ffmpeg, use Y4M, JPEG, PNG or BMP");
    }
}

[[noreturn]] void fail_with_log(const std::string& name, const std::string& ending, const Log& log) {
    fail(ErrorKind::bad_file, name, ": ffmpeg ", ending, log.first_error.empty() ? "" : ": ",
         with_parts_blanked(log.first_error, name));
}

/// Frames come as PPM, which states their size, so rotation and odd sizes need no separate probe.
class FfmpegSource final : public Source {
public:
    FfmpegSource(const std::string& input, Timestamps timestamps, SilenceLimits limits)
        : name_(input), silence_limit_(limits.at_first) {
        const Arguments source = source_arguments(input);
        Arguments first_track = source;
        append(first_track, {"-map", "0:V:0"});
        if (timestamps == Timestamps::read) {
            append(first_track, {"-vf", "showinfo=checksum=0"});
        }
        start(first_track, "-fps_mode");
        if (reader_.at_end() && holds(log_.first_error, "fps_mode")) {
            start(first_track, "-vsync"); // Its name before FFmpeg 5.1.
        }
        first_ = read_frame();
        if (is_one_tile(first_)) {
            while (read_frame()) {
            }
            start(source, "-fps_mode"); // Left to choose, a new ffmpeg joins the tiles.
            first_ = read_frame();
        }
        if (!first_) {
            fail_with_log(name_, "found no frames", log_);
        }
        if (is_one_tile(first_)) {
            fail(ErrorKind::unsupported, name_, ": this ffmpeg does not join the picture's tiles; convert it to JPEG");
        }
        if (log_.frame_rate > 0) {
            info_.frame_rate = log_.frame_rate;
            info_.frames = std::llround(log_.seconds * log_.frame_rate);
        }
        silence_limit_ = limits.later;
    }

    std::optional<RawPicture> next() override {
        std::optional<RawPicture> frame = first_ ? std::exchange(first_, std::nullopt) : read_frame();
        process_->read_log(); // A frame's line is written before the frame.
        if (frame && !log_.timestamps.empty()) {
            frame->timestamp = log_.timestamps.front();
            log_.timestamps.pop_front();
        }
        return frame;
    }

private:
    bool is_one_tile(const std::optional<Picture>& frame) const {
        return frame && log_.grid_pixels > 0 && frame->width * frame->height != log_.grid_pixels;
    }

    Arguments source_arguments(const std::string& input) {
        struct stat status {};
        const bool exists = stat(input.c_str(), &status) == 0;
        if (exists && S_ISCHR(status.st_mode)) {
            return {"-f", "v4l2", "-i", input.starts_with('/') ? input : "./" + input};
        }
        if (exists) {
            file_ = input;
            // ffmpeg would take the "%20d" of "my%20dog.webp" for a frame's number, and look for other files.
            if (is_picture_name(input) && holds(input, "%")) {
                return {"-f", "image2pipe", "-i", file_url(input)};
            }
            return {"-i", file_url(input)};
        }
        if (input.starts_with("rtsp://")) {
            // Over UDP, a reader that is slower than the camera loses parts of frames.
            return {"-rtsp_flags", "prefer_tcp", "-i", input};
        }
        return {"-i", input};
    }

    void start(Arguments arguments, const std::string& timing_option) {
        // Without "passthrough", ffmpeg repeats and drops frames to make their rate constant.
        append(arguments, {timing_option, "passthrough", "-pix_fmt", "rgb24", "-c:v", "ppm", "-threads", "1", "-f",
                           "image2pipe", "pipe:1"});
        process_ = start_ffmpeg(name_, arguments, Process::Pipe::from_program, log_);
        log_ = {};
        frames_ = 0;
    }

    std::size_t read_some(void* target, std::size_t most) {
        const std::optional<std::size_t> count = process_->read_some(target, most, silence_limit_);
        if (!count) {
            fail(ErrorKind::bad_file, name_, ": nothing came for ", silence_limit_, " s");
        }
        return *count;
    }

    std::optional<Picture> read_frame() {
        if (reader_.at_end()) {
            check_ending();
            return std::nullopt;
        }
        constexpr std::size_t longest_line = 32;
        const auto magic = reader_.line(longest_line);
        const auto size = reader_.line(longest_line);
        const auto white = reader_.line(longest_line);
        int width = 0;
        int height = 0;
        if (magic == "P6" && size && white == "255" && std::sscanf(size->c_str(), "%9d %9d", &width, &height) == 2) {
            check_picture_size(name_, width, height);
            Picture frame(width, height);
            if (reader_.read(frame.rgb.data(), frame.rgb.size()) == frame.rgb.size()) {
                ++frames_;
                return frame;
            }
        }
        check_ending();
        fail_with_log(name_, text("gave no whole frame ", frames_), log_);
    }

    void check_ending() {
        if (const std::string ending = process_->wait(); !ending.empty()) {
            if (holds(log_.first_error, "matches no streams")) {
                fail(ErrorKind::bad_file, name_, ": ffmpeg finds no video track in it");
            }
            fail_with_log(name_, frames_ == 0 ? "cannot read it" : text(ending, " after ", frames_, " frames"), log_);
        }
        // A camera has no end to miss.
        const bool is_clip = !file_.empty() || info_.frames > 0;
        if (is_clip && (!log_.damage.empty() || stops_midway(file_))) {
            fail(ErrorKind::bad_file, name_, ": the clip is cut short or damaged; ", frames_, " frames were read",
                 log_.damage.empty() ? "" : text(" (ffmpeg: ", with_parts_blanked(log_.damage, name_), ")"));
        }
        // The PPM stream has no timestamps, so their faults harm nothing.
        if (!log_.first_error.empty() && !holds(log_.first_error, "monotonically")) {
            info_.warning =
                text(name_, ": frames may be damaged (ffmpeg: ", with_parts_blanked(log_.first_error, name_), ")");
        }
    }

    std::string name_;
    double silence_limit_;
    std::string file_; ///< Empty for a camera or a URL.
    Log log_;
    std::unique_ptr<Process> process_;
    ByteReader reader_{[this](void* target, std::size_t most) { return read_some(target, most); }};
    std::optional<Picture> first_;
    std::int64_t frames_ = 0;
};

class FfmpegWriter final : public VideoWriter {
public:
    explicit FfmpegWriter(std::string path) : path_(std::move(path)) {
        // Finds a missing ffmpeg before any work is done.
        start_ffmpeg(path_, {"-version"}, Process::Pipe::to_program, log_);
    }

    void finish() override {
        if (const std::unique_ptr<Process> process = std::move(process_)) {
            const std::string ending = process->wait();
            // Some versions end with status 0 when the disk fills up as they close the file.
            if (!ending.empty() || !log_.first_error.empty()) {
                fail_with_log(path_, log_.first_error.empty() ? ending : "cannot write it", log_);
            }
            if (replacement_) {
                replacement_->commit();
            }
        }
    }

private:
    void write_frame(const Picture& frame, double frame_rate) override {
        if (!process_) {
            // A playlist lends its name to its segments, and ffmpeg itself replaces it safely.
            const bool is_playlist = extension_of(path_) == ".m3u8" || extension_of(path_) == ".mpd";
            if (!is_playlist && !replacement_.emplace(path_).keeps_content()) {
                replacement_->commit();
            }
            process_ = start_ffmpeg(path_, arguments(frame, frame_rate), Process::Pipe::to_program, log_);
        }
        if (!process_->write(frame.rgb.data(), frame.rgb.size())) {
            finish();
            fail_with_log(path_, "stopped taking frames", log_);
        }
    }

    Arguments arguments(const Picture& frame, double frame_rate) const {
        Arguments result = {"-f", "rawvideo", "-pix_fmt", "rgb24", "-s", text(frame.width, "x", frame.height)};
        append(result, {"-framerate", text(frame_rate), "-i", "pipe:0"});
        const std::string extension = extension_of(path_);
        if (extension != ".gif") {
            // Players expect 4:2:0, which needs even sizes.
            append(result, {"-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p", "-colorspace", "bt470bg"});
        }
        if (extension == ".mp4" || extension == ".mkv" || extension == ".mov") {
            append(result, {"-preset", "veryfast"});
        } else if (extension == ".avi") {
            append(result, {"-q:v", "3"});
        } else if (extension == ".mpg") {
            append(result, {"-c:v", "mpeg2video", "-q:v", "3"}); // MPEG-1 has no rate under 23.976.
        }
        append(result, {"-y", file_url(replacement_ ? replacement_->path_to_write() : path_)});
        return result;
    }

    std::string path_;
    /// An existing video stays until the new one is complete, since only then is that sure to play.
    std::optional<detail::FileReplacement> replacement_;
    Log log_;
    std::unique_ptr<Process> process_;
};

} // namespace

std::unique_ptr<Source> open_with_ffmpeg(const std::string& input, Timestamps timestamps, SilenceLimits limits) {
    return std::make_unique<FfmpegSource>(input, timestamps, limits);
}

std::unique_ptr<VideoWriter> open_ffmpeg_writer(const std::string& path) {
    return std::make_unique<FfmpegWriter>(path);
}

} // namespace convoy::video
