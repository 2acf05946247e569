#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace convoy::video {

/// Makes SIGINT, SIGTERM and SIGHUP a request to stop, and makes a closed pipe or a size limit an ordinary failed
/// write. A second request, a second or more after the first, ends the program at once.
void catch_signals();

struct Interrupted : std::runtime_error {
    Interrupted() : std::runtime_error("interrupted") {}
};

/// Throws `Interrupted` after a request to stop.
void stop_if_asked();
/// Makes this token, too, such a request, for the calling thread alone.
void stop_thread_on(std::stop_token token);

/// How long any wait lasts before it looks for such a request, since the signal may land on another thread.
inline constexpr int wait_milliseconds = 100;

/// Throws `bad_file`: "cannot VERB NAME: " and errno's text.
[[noreturn]] void fail_on_file(const char* verb, const std::string& name);

/// In lower case, with its dot. Empty when there is none.
std::string extension_of(std::string_view path);

class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor() { close(); }

    explicit operator bool() const { return number_ >= 0; }
    int number() const { return number_; }
    /// False when the system reports a failure, which may be that of an earlier write.
    bool close();

private:
    int number_;
};

/// Buffered reading from a file, a pipe or a program.
class ByteReader {
public:
    /// Gives at least one byte, or none at the end.
    using ReadSome = std::function<std::size_t(void* target, std::size_t most)>;

    explicit ByteReader(ReadSome read_some) : read_some_(std::move(read_some)) {}
    /// "-" is standard input.
    static ByteReader open(const std::string& path);

    bool at_end() { return !fill(); }
    /// Without its line feed. Unset when none comes before the end, or within `most` bytes.
    std::optional<std::string> line(std::size_t most);
    /// Fewer than `count` only at the end.
    std::size_t read(std::uint8_t* target, std::size_t count);

private:
    bool fill();

    ReadSome read_some_;
    std::vector<char> buffer_;
    std::size_t position_ = 0;
};

/// A file that holds only whole records. It is left as it was until the first is whole. "-" is standard output.
class RecordFile {
public:
    explicit RecordFile(std::string path) : path_(std::move(path)) {}

    void write(std::string_view record);
    void close();

private:
    std::string name() const { return path_ == "-" ? "standard output" : path_; }

    std::string path_;
    Descriptor file_;
    std::int64_t whole_bytes_ = 0;
};

} // namespace convoy::video
