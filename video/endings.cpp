// FFmpeg reads these containers to wherever they stop, without a word.

#include "video/formats.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace convoy::video {
namespace {

using namespace std::string_view_literals;

/// More than the largest Ogg page.
constexpr std::size_t sample_bytes = 1 << 16;

struct Ends {
    std::size_t size;
    std::string head, tail;
};

/// Packets of 188 bytes that start with 'G'. Cameras put a time of four bytes before each.
bool stops_in_transport_packet(const Ends& file, std::size_t lead) {
    constexpr std::size_t packets_seen = 5;
    const std::size_t packet = 188 + lead;
    for (std::size_t at = lead; at < packets_seen * packet; at += packet) {
        if (at >= file.head.size() || file.head[at] != 'G') {
            return false;
        }
    }
    const std::size_t rest = file.size % packet;
    return rest > lead && file.tail[file.tail.size() - rest + lead] == 'G';
}

bool stops_in_ogg_page(const Ends& file) {
    constexpr std::size_t header_bytes = 27;
    const std::size_t start = file.tail.rfind("OggS\0"sv);
    if (!file.head.starts_with("OggS") || start == std::string::npos) {
        return false;
    }
    const std::string_view page = std::string_view(file.tail).substr(start);
    const std::size_t segments = number_at(page, header_bytes - 1, 1);
    std::size_t length = header_bytes + segments;
    for (std::size_t segment = 0; segment < segments; ++segment) {
        length += number_at(page, header_bytes + segment, 1);
    }
    return page.size() < length;
}

/// Windows Media's data object, which follows the header object, states its length unless it was a broadcast.
bool stops_in_asf_data(const Ends& file) {
    const auto length_at = [&](std::size_t object) { return number_at(file.head, object + 16, 8, false); };
    return file.head.starts_with("\x30\x26\xB2\x75\x8E\x66\xCF\x11") && length_at(0) < file.head.size() &&
           length_at(length_at(0)) > file.size - length_at(0);
}

bool lacks_gif_trailer(const Ends& file) {
    constexpr std::size_t most_padding = 16;
    const std::size_t from = file.tail.size() - std::min(file.tail.size(), most_padding);
    return file.head.starts_with("GIF8") && file.tail.find("\0;"sv, from) == std::string::npos;
}

} // namespace

std::size_t number_at(std::string_view bytes, std::size_t offset, std::size_t count, bool big_endian) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < count && offset + count <= bytes.size(); ++i) {
        value = value << 8 | static_cast<unsigned char>(bytes[offset + (big_endian ? i : count - 1 - i)]);
    }
    return value;
}

bool stops_midway(const std::string& path) {
    std::error_code error;
    const std::size_t size = std::filesystem::file_size(path, error);
    if (error) {
        return false; // A pipe cannot be read twice.
    }
    const std::size_t count = std::min(size, sample_bytes);
    Ends file{size, std::string(count, 0), std::string(count, 0)};
    std::ifstream stream(path, std::ios::binary);
    stream.read(file.head.data(), std::ssize(file.head));
    stream.seekg(static_cast<std::streamoff>(size - count)).read(file.tail.data(), std::ssize(file.tail));
    return stream && (stops_in_transport_packet(file, 0) || stops_in_transport_packet(file, 4) ||
                      stops_in_ogg_page(file) || stops_in_asf_data(file) || lacks_gif_trailer(file));
}

} // namespace convoy::video
