#include "video/formats.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <sstream>

namespace convoy::video {
namespace {

constexpr std::size_t longest_header = 4096;
constexpr std::string_view frame_mark = "FRAME";

struct Sampling {
    std::string_view name;
    int planes = 3;
    int x_shift = 0; ///< Of the chroma planes.
    int y_shift = 0;
};

/// A name comes before those that begin it.
constexpr std::array<Sampling, 9> samplings = {{{"420jpeg", 3, 1, 1},
                                                {"420mpeg2", 3, 1, 1},
                                                {"420paldv", 3, 1, 1},
                                                {"420", 3, 1, 1},
                                                {"411", 3, 2, 0},
                                                {"422", 3, 1, 0},
                                                {"444alpha", 4, 0, 0},
                                                {"444", 3, 0, 0},
                                                {"mono", 1, 0, 0}}};

/// -1 unless all of it is a number.
std::int64_t whole_number(std::string_view digits) {
    std::int64_t value = -1;
    const char* end = digits.data() + digits.size();
    return std::from_chars(digits.data(), end, value).ptr == end ? value : -1;
}

class Y4mSource final : public Source {
public:
    explicit Y4mSource(const std::string& path)
        : name_(path == "-" ? "standard input" : path), reader_(ByteReader::open(path)) {
        const std::string header = reader_.line(longest_header).value_or("");
        read_header(header);
        if (struct stat status{}; path != "-" && stat(path.c_str(), &status) == 0) {
            info_.frames = status.st_size / static_cast<std::int64_t>(frame_bytes() + frame_mark.size() + 1);
        }
    }

    std::optional<RawPicture> next() override {
        if (reader_.at_end()) {
            return std::nullopt;
        }
        const std::optional<std::string> mark = reader_.line(longest_header);
        if (mark ? !mark->starts_with(frame_mark) : !reader_.at_end()) {
            fail(ErrorKind::bad_file, name_, ": frame ", frame_, " does not begin with FRAME");
        }
        RawPicture picture;
        picture.width = static_cast<int>(width_);
        picture.height = static_cast<int>(height_);
        picture.yuv = coding();
        picture.samples = read_samples();
        ++frame_;
        if (depth_ > 8) {
            narrow(picture.samples);
        }
        picture.samples.resize(samples_in(std::min(sampling_.planes, 3))); // Without alpha.
        return picture;
    }

private:
    /// A header alone can claim gigabytes, so the first frame's memory grows as its bytes arrive.
    std::vector<std::uint8_t> read_samples() {
        constexpr std::size_t first_step = 1 << 20;
        std::vector<std::uint8_t> samples;
        for (std::size_t held = 0; held < frame_bytes(); held = samples.size()) {
            samples.resize(frame_ > 0 ? frame_bytes() : std::min(frame_bytes(), std::max(2 * held, first_step)));
            if (reader_.read(samples.data() + held, samples.size() - held) < samples.size() - held) {
                fail(ErrorKind::bad_file, name_, ": the clip is cut short in frame ", frame_);
            }
        }
        return samples;
    }

    void read_header(const std::string& header) {
        std::istringstream words(header);
        std::string word;
        if (!(words >> word) || word != "YUV4MPEG2") {
            fail(ErrorKind::bad_file, name_, ": no Y4M header; make one with `ffmpeg -i CLIP -f yuv4mpegpipe -`");
        }
        std::optional<bool> full_range;
        while (words >> word) {
            const std::string_view value = std::string_view(word).substr(1);
            switch (word[0]) {
            case 'W': width_ = whole_number(value); break;
            case 'H': height_ = whole_number(value); break;
            case 'F': read_rate(value); break;
            case 'C': read_sampling(value); break;
            default:
                if (word.starts_with("XCOLORRANGE=")) {
                    full_range = word.ends_with("=FULL");
                }
            }
        }
        if (width_ < 0 || height_ < 0) {
            fail(ErrorKind::bad_file, name_, ": the Y4M header lacks a valid width or height");
        }
        check_picture_size(name_, width_, height_);
        full_range_ = full_range.value_or(sampling_.planes == 1);
    }

    void read_rate(std::string_view ratio) {
        const std::size_t colon = ratio.find(':');
        const std::int64_t frames = whole_number(ratio.substr(0, colon));
        const std::int64_t seconds = colon == std::string_view::npos ? 1 : whole_number(ratio.substr(colon + 1));
        if (frames > 0 && seconds > 0) {
            info_.frame_rate = static_cast<double>(frames) / static_cast<double>(seconds);
        }
    }

    /// Such as "420jpeg", "422p10" or "mono16".
    void read_sampling(std::string_view name) {
        const auto* found = std::find_if(samplings.begin(), samplings.end(),
                                         [&](const Sampling& sampling) { return name.starts_with(sampling.name); });
        if (found != samplings.end()) {
            sampling_ = *found;
            const std::string_view bits = name.substr(found->name.size());
            depth_ = bits.empty() ? 8 : whole_number(bits.substr(bits.starts_with('p') ? 1 : 0));
        }
        if (found == samplings.end() || depth_ < 8 || depth_ > 16) {
            std::string shown(name.substr(0, 20));
            std::ranges::replace_if(
                shown, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
            fail(ErrorKind::bad_file, name_, ": unknown Y4M colour space C", shown);
        }
    }

    /// Y4M names no matrix. Like FFmpeg, we take BT.601.
    YuvCoding coding() const { return {sampling_.x_shift, sampling_.y_shift, full_range_, bt601}; }

    std::size_t samples_in(int planes) const {
        return width_ * height_ + (planes - 1) * coding().chroma_width(width_) * coding().chroma_height(height_);
    }
    std::size_t frame_bytes() const { return samples_in(sampling_.planes) * (depth_ > 8 ? 2 : 1); }

    /// From two bytes each to one, in place.
    void narrow(std::vector<std::uint8_t>& samples) const {
        const int shift = static_cast<int>(depth_) - 8;
        // Full range is widened by repeating bits, and limited range by appending zeros.
        const int half = full_range_ ? 0 : 1 << (shift - 1);
        for (std::size_t i = 0; i < samples.size() / 2; ++i) {
            samples[i] = std::min(((samples[2 * i] | samples[2 * i + 1] << 8) + half) >> shift, 255);
        }
    }

    std::string name_;
    ByteReader reader_;
    std::int64_t width_ = -1;
    std::int64_t height_ = -1;
    Sampling sampling_ = samplings[0];
    std::int64_t depth_ = 8;
    bool full_range_ = false;
    std::int64_t frame_ = 0;
};

/// Writes 4:4:4, which keeps thin coloured lines and takes any size.
class Y4mWriter final : public VideoWriter {
public:
    explicit Y4mWriter(const std::string& path) : file_(path) {}

    void finish() override { file_.close(); }

private:
    void write_frame(const Picture& frame, double frame_rate) override {
        std::string record;
        if (!std::exchange(started_, true)) {
            record =
                text("YUV4MPEG2 W", frame.width, " H", frame.height, " F",
                     std::lround(std::clamp(frame_rate * 1000, 1.0, 1e9)), ":1000 Ip A1:1 C444 XCOLORRANGE=LIMITED\n");
        }
        record += text(frame_mark, '\n');
        const double red_share = bt601.red, green_share = bt601.green(), blue_share = bt601.blue;
        const double u_gain = detail::chroma_span / (2 * (1 - blue_share));
        const double v_gain = detail::chroma_span / (2 * (1 - red_share));
        append_plane(record, frame, 16, detail::luma_span, {red_share, green_share, blue_share});
        append_plane(record, frame, 128, u_gain, {-red_share, -green_share, 1 - blue_share});
        append_plane(record, frame, 128, v_gain, {1 - red_share, -green_share, -blue_share});
        file_.write(record);
    }

    static void append_plane(std::string& record, const Picture& frame, int offset, double gain,
                             const std::array<double, 3>& shares) {
        using detail::YuvMatrix;
        const std::array<int, 3> weights = {YuvMatrix::fixed(gain * shares[0]), YuvMatrix::fixed(gain * shares[1]),
                                            YuvMatrix::fixed(gain * shares[2])};
        const std::size_t start = record.size();
        record.resize(start + frame.rgb.size() / 3);
        const std::uint8_t* pixel = frame.rgb.data();
        for (char *sample = record.data() + start, *end = record.data() + record.size(); sample != end; pixel += 3) {
            *sample++ =
                static_cast<char>(YuvMatrix::to_byte((offset << YuvMatrix::fraction_bits) + weights[0] * pixel[0] +
                                                     weights[1] * pixel[1] + weights[2] * pixel[2]));
        }
    }

    RecordFile file_;
    bool started_ = false;
};

} // namespace

std::unique_ptr<Source> open_y4m(const std::string& path) { return std::make_unique<Y4mSource>(path); }

std::unique_ptr<VideoWriter> open_y4m_writer(const std::string& path) { return std::make_unique<Y4mWriter>(path); }

} // namespace convoy::video
