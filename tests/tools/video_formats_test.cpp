#include "support/testing.hpp"
#include "video/draw.hpp"
#include "video/formats.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <random>

using namespace convoy;
using namespace convoy::video;
using namespace std::string_literals;
using testing::TemporaryFolder;

namespace {

std::string content_of(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

std::string encoded(const Picture& picture, const std::string& extension) {
    const TemporaryFolder folder;
    const std::string path = folder.path() / ("picture" + extension);
    write_picture(path, picture);
    return content_of(path);
}

std::vector<Picture> frames_of(const std::string& name, const std::string& content) {
    const TemporaryFolder folder;
    const std::unique_ptr<Source> source = open_source(folder.write(name, content));
    std::vector<Picture> frames;
    while (const std::optional<RawPicture> frame = source->next()) {
        frames.push_back(frame->to_rgb());
    }
    return frames;
}

Picture noise(int width, int height) {
    Picture picture(width, height);
    std::generate(picture.rgb.begin(), picture.rgb.end(), std::mt19937(1));
    return picture;
}

constexpr int block = 8;

/// Grey blocks that show the digits 1 to 6, in two rows.
Picture numbered_blocks() {
    Picture picture(3 * block, 2 * block);
    for (int y = 0; y < picture.height; ++y) {
        for (int x = 0; x < picture.width; ++x) {
            std::fill_n(picture.at(x, y), 3, 40 * (1 + y / block * 3 + x / block));
        }
    }
    return picture;
}

std::string digits_of(const Picture& picture) {
    std::string digits;
    for (int y = 0; y < picture.height; y += block) {
        for (int x = 0; x < picture.width; x += block) {
            digits += text((*picture.at(x, y) + 20) / 40);
        }
        digits += ' ';
    }
    return digits;
}

/// 22 bytes.
std::string exif(int orientation, bool big_endian) {
    const char value = static_cast<char>(orientation);
    return big_endian ? "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0"s + value + "\0\0"s
                      : "II*\0\x08\0\0\0\1\0\x12\x01\3\0\1\0\0\0"s + value + "\0\0\0"s;
}

std::string jpeg_with_exif(const std::string& tiff) {
    return encoded(numbered_blocks(), ".jpg").insert(2, "\xFF\xE1\0\x1E"s + "Exif\0\0"s + tiff);
}

} // namespace

TEST_CASE("lossless pictures read back as written, whatever their names say") {
    const Picture picture = noise(7, 5);
    CHECK(frames_of("a.png", encoded(picture, ".png")) == std::vector{picture});
    CHECK(frames_of("a.BMP", encoded(picture, ".bmp")) == std::vector{picture});
    CHECK(frames_of("a.jpg", encoded(picture, ".png")) == std::vector{picture});
}

TEST_CASE("EXIF's eight orientations, in both byte orders and both formats") {
    const std::array<const char*, 10> expected = {"123 456 ",  "123 456 ",  "321 654 ",  "654 321 ",  "456 123 ",
                                                  "14 25 36 ", "41 52 63 ", "63 52 41 ", "36 25 14 ", "123 456 "};
    constexpr std::size_t after_png_header = 33;
    for (int orientation = 0; orientation < std::ssize(expected); ++orientation) {
        CAPTURE(orientation);
        for (const bool big_endian : {false, true}) {
            const std::string tiff = exif(orientation, big_endian);
            std::string png = encoded(numbered_blocks(), ".png");
            png.insert(after_png_header, "\0\0\0\x16"s + "eXIf" + tiff + "crc.");
            CHECK(digits_of(frames_of("a.jpg", jpeg_with_exif(tiff)).at(0)) == expected[orientation]);
            CHECK(digits_of(frames_of("a.png", png).at(0)) == expected[orientation]);
        }
    }
}

TEST_CASE("damaged EXIF data does not keep a picture from being read") {
    for (std::size_t place = 0; place < exif(6, true).size(); ++place) {
        std::string tiff = exif(6, true);
        tiff[place] = '\xFE';
        CHECK(frames_of("a.jpg", jpeg_with_exif(tiff)).at(0).rgb.size() == numbered_blocks().rgb.size());
    }
}

TEST_CASE("a picture that is cut short or too large is refused") {
    for (const std::string extension : {".jpg", ".png", ".bmp"}) {
        const std::string whole = encoded(noise(32, 32), extension);
        for (const std::size_t kept : {std::size_t{9}, whole.size() / 2, whole.size() - 9}) {
            CHECK_ERROR(frames_of("a" + extension, whole.substr(0, kept)), "cut short");
        }
    }
    CHECK_ERROR(frames_of("a.png", encoded(noise(1, 1), ".png").replace(16, 4, "\0\1\0\0"s)), "65536x1");
}

TEST_CASE("names sort as people count") {
    const std::vector<std::string> names = {"1.png",
                                            "02.png",
                                            "2.png",
                                            "10.png",
                                            "a",
                                            "A2",
                                            "a2b",
                                            "a10",
                                            "a99999999999999999999",
                                            "a100000000000000000000",
                                            "B"};
    for (std::size_t a = 0; a < names.size(); ++a) {
        for (std::size_t b = 0; b < names.size(); ++b) {
            CHECK_MESSAGE(natural_less(names[a], names[b]) == (a < b), names[a], " and ", names[b]);
        }
    }
}

TEST_CASE("a folder or a pattern gives its pictures in order, and passes over other files") {
    const TemporaryFolder folder;
    for (const int width : {10, 9, 100}) {
        folder.write(text("frame ", width, ".PNG"), encoded(noise(width, 2), ".png"));
    }
    folder.write("._frame 1.png", "a resource fork");
    folder.write("Thumbs.db", "thumbnails");
    std::filesystem::create_directory(folder.path() / "album.png");
    for (const std::filesystem::path& input : {folder.path(), folder.path() / "frame %03d.PNG"}) {
        const std::unique_ptr<Source> source = open_source(input);
        for (const int width : {9, 10, 100}) {
            CHECK(source->next().value().to_rgb() == noise(width, 2));
        }
        CHECK_FALSE(source->next());
    }
    CHECK_ERROR(open_source(folder.path() / "frame%d.PNG"), "No such file");
}

TEST_CASE("Y4M: chroma of an odd size, ranges, depths and frame parameters") {
    // BT.601's red is 81, 90, 240. Only the last pixel has it, in a chroma sample of its own.
    const Picture odd = frames_of("a.y4m", "YUV4MPEG2 W3 H3 F30000:1001 It A0:0\nFRAME Ip\n"
                                           "\x10\xEB\x10\x10\x10\x10\x10\x10\x51\x80\x80\x80\x5A\x80\x80\x80\xF0")
                            .at(0);
    CHECK(std::vector(odd.at(0, 0), odd.at(2, 0)) == std::vector<std::uint8_t>{0, 0, 0, 255, 255, 255});
    CHECK(std::vector(odd.at(1, 2), odd.at(3, 2)) == std::vector<std::uint8_t>{0, 0, 0, 254, 0, 0});

    const auto level = [](const std::string& tags, const std::string& samples) {
        return int{frames_of("a.y4m", "YUV4MPEG2 W1 H1 " + tags + "\nFRAME\n" + samples).at(0).rgb[1]};
    };
    CHECK(level("C444 XCOLORRANGE=FULL", "\x10\x80\x80") == 16);
    CHECK(level("C422p10", "\xAC\x03\0\2\0\2"s) == 255);
    CHECK(level("Cmono16", "\xC8\xC8") == 200);
    CHECK(level("Cmono XCOLORRANGE=LIMITED", "\x10") == 0);
}

TEST_CASE("Y4M: a large first frame, which is read in steps, equals the next") {
    const Picture source = noise(1100, 700);
    const std::string frame = "FRAME\n" + std::string(source.rgb.begin(), source.rgb.end());
    const auto frames = frames_of("a.y4m", "YUV4MPEG2 W1100 H700 C444\n" + frame + frame);
    CHECK(frames.at(0) == frames.at(1));
}

TEST_CASE("Y4M that is not whole and valid is refused") {
    CHECK_ERROR(frames_of("a.y4m", "RIFF\n"), "no Y4M header");
    CHECK_ERROR(frames_of("a.y4m", "YUV4MPEG2 W2\n"), "width or height");
    CHECK_ERROR(frames_of("a.y4m", "YUV4MPEG2 W2x H2\n"), "width or height");
    CHECK_ERROR(frames_of("a.y4m", "YUV4MPEG2 W4000000000 H4000000000\n"), "outside the limits");
    CHECK_ERROR(frames_of("a.y4m", "YUV4MPEG2 W1 H1 C420p99\n"), "C420p99");
    CHECK_ERROR(frames_of("a.y4m", "YUV4MPEG2 W1 H1 Cmono\nFRAME\nxxFRAME\nx"), "frame 1 does not begin");
    CHECK_ERROR(frames_of("a.y4m", "YUV4MPEG2 W1 H1 Cmono\nFRAME\nxFRA"), "cut short in frame 1");
}

TEST_CASE("written Y4M reads back within rounding, with its rate") {
    const TemporaryFolder folder;
    const std::string path = folder.path() / "a.y4m";
    const Picture picture = noise(33, 17);
    const std::unique_ptr<VideoWriter> writer = open_video_writer(path);
    writer->write(picture, 29.97);
    writer->write(noise(5, 50), 29.97);
    writer->finish();

    CHECK(open_source(path)->info().frame_rate == doctest::Approx(29.97));
    const std::vector<Picture> frames = frames_of("a.y4m", content_of(path));
    REQUIRE(frames.size() == 2);
    CHECK(std::equal(picture.rgb.begin(), picture.rgb.end(), frames[0].rgb.begin(), frames[0].rgb.end(),
                     [](int a, int b) { return std::abs(a - b) <= 2; }));
    CHECK(frames[1].width == 33);
}

TEST_CASE("a box is an outline with a caption, clipped to the picture") {
    Picture picture(60, 60);
    draw_box(picture, {10, 20, 50, 50}, "ab", {200, 0, 0});
    const auto red = [&](int x, int y) { return *picture.at(x, y) == 200; };
    CHECK((red(10, 30) && red(49, 30) && red(30, 20) && red(30, 49) && red(10, 8)));
    CHECK_FALSE((red(9, 30) || red(50, 30) || red(30, 30) || red(30, 50) || red(10, 7)));
    Picture other(60, 60);
    draw_box(other, {10, 20, 50, 50}, "ba", {200, 0, 0});
    CHECK(other != picture);

    Picture dot(1, 1);
    draw_box(dot, {-100, -100, 100, 100}, std::string(5000, 'W') + "\xFF\n\x01", {200, 0, 0});
    CHECK(dot.rgb[0] == 200);
}

TEST_CASE("a tint follows the part of the mask that the picture fills") {
    const std::array<std::uint8_t, 6> mask = {1, 1, 0, 1, 1, 1};
    Picture picture(4, 1);
    tint(picture, mask.data(), 2, 2, {0, 1, 2, 2}, {80, 0, 0});
    CHECK(picture.rgb == std::vector<std::uint8_t>{0, 0, 0, 0, 0, 0, 30, 0, 0, 30, 0, 0});
}
