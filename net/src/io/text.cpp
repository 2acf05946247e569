#include "io/text.hpp"

#include "io/file.hpp"

#include <algorithm>
#include <array>

namespace convoy::net {
namespace {

bool is_utf16(std::string_view bytes) { return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"); }

std::string from_utf16(std::string_view bytes, bool big_endian) {
    const auto unit = [&](std::size_t at) -> std::uint32_t {
        return static_cast<std::uint8_t>(bytes[at + !big_endian]) << 8 |
               static_cast<std::uint8_t>(bytes[at + big_endian]);
    };
    std::string out;
    for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
        std::uint32_t code = unit(at);
        if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size() && (unit(at + 2) & 0xfc00) == 0xdc00) {
            at += 2;
            code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
        }
        append_utf8(out, code);
    }
    return out;
}

} // namespace

std::string read_text(const std::string& path, std::int64_t most_bytes, const char* kind) {
    File file(path);
    const auto require_text = [&](std::string_view part) {
        if (part.find('\0') != std::string_view::npos) {
            file.refuse("is not a text file");
        }
    };
    std::string content;
    std::array<char, 1 << 14> block{};
    while (const std::int64_t count = file.read_some(block.data(), block.size())) {
        content.append(block.data(), count);
        if (!is_utf16(content)) {
            require_text(std::string_view(block.data(), count));
        }
        if (std::ssize(content) > most_bytes) {
            file.refuse("is over ", most_bytes >> 20, " MiB, too large for ", kind);
        }
    }
    if (is_utf16(content)) {
        content = from_utf16(content, content[0] == '\xfe');
        require_text(content);
    }
    content.erase(0, content.starts_with("\xef\xbb\xbf") ? 3 : 0);
    return content;
}

void for_each_line(std::string_view content, const std::function<void(std::string)>& take) {
    const char line_end = content.find('\n') == std::string_view::npos ? '\r' : '\n';
    for (std::size_t start = 0; start < content.size();) {
        const std::size_t end = std::min(content.find(line_end, start), content.size());
        std::string line(content.substr(start, end - start));
        std::erase(line, '\r');
        take(std::move(line));
        start = end + 1;
    }
}

} // namespace convoy::net
