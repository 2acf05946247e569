#include "io/file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace convoy::net {
namespace {

/// An empty line takes one byte of the file and dozens of memory.
constexpr std::size_t max_lines = 1 << 20;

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

std::string read_text(const std::string& path) {
    File file(path);
    std::string content;
    std::array<char, 1 << 14> block{};
    while (const std::int64_t count = file.read_some(block.data(), block.size())) {
        content.append(block.data(), count);
        if (std::ssize(content) > max_text_bytes) {
            file.refuse("is over ", max_text_bytes >> 20, " MiB, too large for a text file of a model");
        }
    }
    if (content.starts_with("\xff\xfe") || content.starts_with("\xfe\xff")) {
        content = from_utf16(content, content[0] == '\xfe');
    }
    if (content.find('\0') != std::string::npos) {
        file.refuse("is not a text file");
    }
    return content.starts_with("\xef\xbb\xbf") ? content.substr(3) : content;
}

} // namespace

File::File(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
    if (!file_) {
        refuse_with_errno("open");
    }
}

File::File(std::string path, const detail::FileReplacement& replacement)
    : path_(std::move(path)), file_(std::fopen(replacement.path_to_write().c_str(), "wbe")) {
    if (!file_) {
        refuse_with_errno("create");
    }
}

void File::refuse_with_errno(const char* action) const {
    const int code = errno;
    refuse("cannot ", action, ": ", std::generic_category().message(code));
}

std::int64_t File::size() const {
    struct stat status {};
    if (fstat(fileno(file_.get()), &status) != 0) {
        refuse_with_errno("read");
    }
    if (!S_ISREG(status.st_mode)) {
        refuse("is not a regular file");
    }
    return status.st_size;
}

void File::seek(std::int64_t offset) {
    if (fseeko(file_.get(), offset, SEEK_SET) != 0) {
        refuse_with_errno("seek");
    }
}

std::int64_t File::read_some(void* target, std::int64_t bytes) {
    const auto count = bytes > 0 ? static_cast<std::int64_t>(std::fread(target, 1, bytes, file_.get())) : 0;
    if (count < bytes && std::ferror(file_.get()) != 0) {
        refuse_with_errno("read");
    }
    return count;
}

void File::read(void* target, std::int64_t bytes) {
    if (read_some(target, bytes) < bytes) {
        refuse("ends too soon");
    }
}

void File::write(const void* source, std::int64_t bytes) {
    if (bytes > 0 && (std::fwrite(source, bytes, 1, file_.get()) != 1 || std::fflush(file_.get()) != 0)) {
        refuse_with_errno("write");
    }
}

bool File::truncate(std::int64_t bytes) { return ftruncate(fileno(file_.get()), bytes) == 0; }

void append_utf8(std::string& out, std::uint32_t code) {
    const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr std::array<std::uint32_t, 4> lead = {0, 0xc0, 0xe0, 0xf0};
    out += static_cast<char>(lead[trailing] | code >> (6 * trailing));
    for (int i = trailing - 1; i >= 0; --i) {
        out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
    }
}

std::vector<std::string> read_lines(const std::string& path) {
    const std::string content = read_text(path);
    const char line_end = content.find('\n') == std::string::npos ? '\r' : '\n';
    std::vector<std::string> lines;
    for (std::size_t start = 0; start < content.size();) {
        if (lines.size() == max_lines) {
            fail(ErrorKind::bad_file, path, ": has over ", max_lines, " lines");
        }
        const std::size_t end = std::min(content.find(line_end, start), content.size());
        std::erase(lines.emplace_back(content, start, end - start), '\r');
        start = end + 1;
    }
    return lines;
}

std::string quoted(std::string_view words) {
    constexpr std::size_t longest = 60;
    std::string shown(words.substr(0, longest));
    std::replace_if(
        shown.begin(), shown.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
    return "'" + shown + (words.size() > longest ? "...'" : "'");
}

} // namespace convoy::net
