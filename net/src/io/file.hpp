#pragma once

#include <convoy/core/error.hpp>
#include <convoy/net/replace_file.hpp>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace convoy::net {

/// A binary file whose failures throw `bad_file` with its path.
class File {
public:
    /// For reading.
    explicit File(std::string path);
    /// For writing that path's new content.
    File(std::string path, const detail::FileReplacement& replacement);

    const std::string& path() const { return path_; }
    /// Needs a regular file.
    std::int64_t size() const;
    void seek(std::int64_t offset);
    /// Gives the count read, which is short only at the end of the file.
    std::int64_t read_some(void* target, std::int64_t bytes);
    void read(void* target, std::int64_t bytes);
    /// Writes and flushes.
    void write(const void* source, std::int64_t bytes);
    /// Drops what lies past that size. Pipes and devices cannot, and give false.
    bool truncate(std::int64_t bytes);

    template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) const {
        fail(ErrorKind::bad_file, path_, ": ", parts...);
    }

private:
    [[noreturn]] void refuse_with_errno(const char* action) const;

    struct Closer {
        void operator()(std::FILE* file) const { std::fclose(file); }
    };
    std::string path_;
    std::unique_ptr<std::FILE, Closer> file_;
};

inline constexpr std::int64_t max_text_bytes = 16 << 20;

void append_utf8(std::string& out, std::uint32_t code);

/// A text file's lines as UTF-8, without byte-order mark or line ends. UTF-16 is read when it has its mark.
std::vector<std::string> read_lines(const std::string& path);

/// A file's words for a message: quoted, cut short, and without control characters.
std::string quoted(std::string_view words);

} // namespace convoy::net
