#include "video/formats.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_FAILURE_USERMSG
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ONLY_BMP
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb_image.h>
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#include <stb_image_write.h>

#include <algorithm>

namespace convoy::video {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t max_file_bytes = std::size_t{1} << 30;
constexpr int jpeg_quality = 92;

std::string_view part_of(std::string_view bytes, std::size_t offset, std::size_t count) {
    return bytes.substr(std::min(offset, bytes.size()), count);
}

/// EXIF data is a TIFF file, whose first directory may hold the orientation.
int exif_orientation(std::string_view tiff) {
    constexpr std::size_t orientation_tag = 0x112;
    constexpr std::size_t long_type = 4;
    const bool big_endian = tiff.starts_with("MM");
    const auto number = [&](std::size_t offset, std::size_t count) {
        return number_at(tiff, offset, count, big_endian);
    };
    const std::size_t directory = number(4, 4);
    for (std::size_t index = 0; index < number(directory, 2); ++index) {
        const std::size_t entry = directory + 2 + 12 * index;
        if (number(entry, 2) == orientation_tag) {
            return static_cast<int>(number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2));
        }
    }
    return 1;
}

/// What stb does not tell. It fills in what a short JPEG or BMP lacks.
struct Structure {
    bool whole = false;
    bool needs_ffmpeg = false;
    std::string_view exif;
};

Structure jpeg_structure(std::string_view bytes) {
    constexpr std::size_t progressive_frame = 0xC2, huffman_tables = 0xC4, jpeg_ls_frame = 0xF7;
    constexpr std::size_t application_1 = 0xE1;
    constexpr std::size_t start_of_scan = 0xDA;
    Structure found;
    for (std::size_t at = bytes.find('\xFF', 2); at < bytes.size(); at = bytes.find('\xFF', at)) {
        const std::size_t marker = number_at(bytes, at + 1, 1);
        const std::size_t length = number_at(bytes, at + 2, 2);
        if (marker == start_of_scan) {
            found.whole = bytes.find("\xFF\xD9", at) != std::string_view::npos;
            break;
        }
        // Of the kinds of frame, stb knows the first three, with 8 bits: not lossless, arithmetic or JPEG-LS.
        if ((marker >> 4 == 0xC && marker != huffman_tables) || marker == jpeg_ls_frame) {
            found.needs_ffmpeg |= marker > progressive_frame || number_at(bytes, at + 4, 1) != 8;
        }
        if (marker == application_1 && found.exif.empty() && length > 8 && part_of(bytes, at + 4, 5) == "Exif\0"sv) {
            found.exif = part_of(bytes, at + 10, length - 8);
        }
        at += marker == 0xFF ? 1 : 2 + length;
    }
    return found;
}

Structure png_structure(std::string_view bytes) {
    Structure found;
    for (std::size_t at = 8; at < bytes.size() && !found.whole; at += 12 + number_at(bytes, at, 4)) {
        const std::string_view type = part_of(bytes, at + 4, 4);
        found.whole = type == "IEND";
        if (type == "eXIf") {
            found.exif = part_of(bytes, at + 8, number_at(bytes, at, 4));
        }
    }
    return found;
}

/// Unset for a format that stb is not used for.
std::optional<Structure> structure_of(std::string_view bytes) {
    if (bytes.starts_with("\xFF\xD8")) {
        return jpeg_structure(bytes);
    }
    if (bytes.starts_with("\x89PNG")) {
        return png_structure(bytes);
    }
    if (bytes.starts_with("BM")) {
        const std::size_t compression = number_at(bytes, 14, 4, false) >= 40 ? number_at(bytes, 30, 4, false) : 0;
        const bool has_runs = compression == 1 || compression == 2;
        return Structure{.whole = number_at(bytes, 2, 4, false) <= bytes.size(), .needs_ffmpeg = has_runs};
    }
    return std::nullopt;
}

std::string read_whole(const std::string& path) {
    constexpr std::size_t step = std::size_t{1} << 18;
    ByteReader reader = ByteReader::open(path);
    std::string bytes;
    while (!reader.at_end()) {
        const std::size_t held = bytes.size();
        if (held >= max_file_bytes) {
            fail(ErrorKind::bad_file, path, ": a picture's file may hold at most ", max_file_bytes, " bytes");
        }
        bytes.resize(held + step);
        bytes.resize(held + reader.read(reinterpret_cast<std::uint8_t*>(bytes.data()) + held, step));
    }
    return bytes;
}

Picture decode(const std::string& path, std::string_view bytes) {
    const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
    const int size = static_cast<int>(bytes.size());
    int width = 0;
    int height = 0;
    int channels = 0;
    if (stbi_info_from_memory(data, size, &width, &height, &channels) != 0) {
        // A BMP that is stored top down has a negative height.
        check_picture_size(path, width, std::abs(std::int64_t{height}));
    }
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load_from_memory(data, size, &width, &height, &channels, 3), stbi_image_free);
    if (!pixels) {
        const char* reason = stbi_failure_reason();
        fail(ErrorKind::bad_file, path, ": cannot decode the picture: ", reason != nullptr ? reason : "it is damaged");
    }
    Picture picture(width, height);
    std::copy_n(pixels.get(), picture.rgb.size(), picture.rgb.data());
    return picture;
}

bool has_extension(std::string_view path, std::initializer_list<std::string_view> extensions) {
    return std::find(extensions.begin(), extensions.end(), extension_of(path)) != extensions.end();
}

} // namespace

bool is_picture_name(std::string_view path) {
    return can_write_picture(path) ||
           has_extension(path, {".jpe", ".jfif", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".pnm", ".tga"});
}

bool can_write_picture(std::string_view path) { return has_extension(path, {".png", ".jpg", ".jpeg", ".bmp"}); }

Picture read_picture(const std::string& path) {
    const std::string bytes = read_whole(path);
    if (bytes.empty()) {
        fail(ErrorKind::bad_file, path, ": the file is empty");
    }
    const std::optional<Structure> structure = structure_of(bytes);
    if (structure && !structure->whole) {
        fail(ErrorKind::bad_file, path, ": the picture is cut short");
    }
    if (!structure || structure->needs_ffmpeg) {
        return open_with_ffmpeg(path)->next().value().to_rgb();
    }
    return upright(decode(path, bytes), exif_orientation(structure->exif));
}

void write_picture(const std::string& path, const Picture& picture) {
    std::string bytes;
    const auto append = [](void* target, void* data, int size) {
        static_cast<std::string*>(target)->append(static_cast<const char*>(data), size);
    };
    const auto& [width, height, rgb] = picture;
    const std::string extension = extension_of(path);
    const int encoded = extension == ".png" ? stbi_write_png_to_func(append, &bytes, width, height, 3, rgb.data(), 0)
                        : extension == ".bmp"
                            ? stbi_write_bmp_to_func(append, &bytes, width, height, 3, rgb.data())
                            : stbi_write_jpg_to_func(append, &bytes, width, height, 3, rgb.data(), jpeg_quality);
    if (encoded == 0) {
        fail(ErrorKind::out_of_memory, path, ": cannot encode a picture of ", width, "x", height);
    }
    RecordFile file(path);
    file.write(bytes);
    file.close();
}

} // namespace convoy::video
