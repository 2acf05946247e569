#include "io/file.hpp"

#include "io/text.hpp"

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
    std::vector<std::string> lines;
    for_each_line(read_text(path, max_text_bytes, "a text file of a model"), [&](std::string line) {
        if (lines.size() == max_lines) {
            fail(ErrorKind::bad_file, path, ": has over ", max_lines, " lines");
        }
        lines.push_back(std::move(line));
    });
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
