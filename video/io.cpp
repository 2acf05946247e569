#include "video/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/replace_file.hpp>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>
#include <memory>

namespace convoy::video {
namespace {

constexpr std::size_t buffer_bytes = 4096;

/// When the first request to stop came, or zero.
std::atomic<std::int64_t> stop_milliseconds = 0;
thread_local std::stop_token thread_stop;

void note_request_to_stop(int signal_number) {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    const std::int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000 + 1;
    std::int64_t first = 0;
    // Supervisors signal a program and then its group, which is one request.
    if (!stop_milliseconds.compare_exchange_strong(first, now) && now - first >= 1000) {
        std::signal(signal_number, SIG_DFL);
        std::raise(signal_number);
    }
}

/// True when the descriptor is ready, or has failed.
bool wait_for(int descriptor, short events) {
    pollfd request{.fd = descriptor, .events = events};
    return poll(&request, 1, wait_milliseconds) > 0;
}

Descriptor open_path(const std::string& path, int flags, int standard_descriptor) {
    return Descriptor(path == "-" ? fcntl(standard_descriptor, F_DUPFD_CLOEXEC, 0)
                                  : ::open(path.c_str(), flags | O_CLOEXEC, 0666));
}

} // namespace

void catch_signals() {
    for (const int signal_number : {SIGINT, SIGTERM, SIGHUP}) {
        // What nohup made the program ignore stays ignored.
        if (std::signal(signal_number, note_request_to_stop) == SIG_IGN && signal_number == SIGHUP) {
            std::signal(signal_number, SIG_IGN);
        }
    }
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    // An inherited SIG_IGN would hide how ffmpeg ended.
    std::signal(SIGCHLD, SIG_DFL);
}

void stop_thread_on(std::stop_token token) { thread_stop = std::move(token); }

void stop_if_asked() {
    if (stop_milliseconds != 0 || thread_stop.stop_requested()) {
        throw Interrupted();
    }
}

void fail_on_file(const char* verb, const std::string& name) {
    fail(ErrorKind::bad_file, "cannot ", verb, " ", name, ": ", std::string(std::strerror(errno)));
}

std::string extension_of(std::string_view path) {
    const std::size_t dot = path.find_last_of("./");
    std::string extension(dot == std::string_view::npos || path[dot] == '/' ? "" : path.substr(dot));
    for (char& letter : extension) {
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    return extension;
}

bool Descriptor::close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

ByteReader ByteReader::open(const std::string& path) {
    const std::string name = path == "-" ? "standard input" : path;
    // Without O_NONBLOCK, opening a named pipe would wait where no signal is looked for.
    const auto file = std::make_shared<Descriptor>(open_path(path, O_RDONLY | O_NONBLOCK, STDIN_FILENO));
    if (!*file) {
        fail_on_file("open", name);
    }
    return ByteReader([file, name](void* target, std::size_t most) {
        while (true) {
            stop_if_asked();
            if (!wait_for(file->number(), POLLIN)) {
                continue;
            }
            if (const ssize_t count = ::read(file->number(), target, most); count >= 0) {
                return static_cast<std::size_t>(count);
            }
            if (errno != EINTR && errno != EAGAIN) {
                fail_on_file("read", name);
            }
        }
    });
}

bool ByteReader::fill() {
    if (position_ == buffer_.size()) {
        std::vector<char> fresh(buffer_bytes);
        fresh.resize(read_some_(fresh.data(), fresh.size()));
        buffer_ = std::move(fresh);
        position_ = 0;
    }
    return !buffer_.empty();
}

std::optional<std::string> ByteReader::line(std::size_t most) {
    std::string result;
    while (result.size() < most && fill()) {
        const char letter = buffer_[position_++];
        if (letter == '\n') {
            return result;
        }
        result += letter;
    }
    return std::nullopt;
}

std::size_t ByteReader::read(std::uint8_t* target, std::size_t count) {
    std::size_t done = std::min(count, buffer_.size() - position_);
    std::copy_n(buffer_.data() + position_, done, target);
    position_ += done;
    while (done < count) {
        const std::size_t more = read_some_(target + done, count - done);
        if (more == 0) {
            break;
        }
        done += more;
    }
    return done;
}

void RecordFile::write(std::string_view record) {
    std::optional<detail::FileReplacement> replacement;
    if (whole_bytes_ == 0) {
        const std::string& path = path_ == "-" ? path_ : replacement.emplace(path_).path_to_write();
        if (!(file_ = open_path(path, O_WRONLY | O_CREAT | O_TRUNC, STDOUT_FILENO))) {
            fail_on_file("write", name());
        }
    }
    for (std::string_view rest = record; !rest.empty();) {
        if (const ssize_t count = ::write(file_.number(), rest.data(), rest.size()); count >= 0) {
            rest.remove_prefix(count);
        } else if (errno == EAGAIN) {
            wait_for(file_.number(), POLLOUT);
        } else if (const int cause = errno; cause != EINTR) {
            // Takes back the part that was written. Pipes and devices refuse, and the first cause matters more.
            [[maybe_unused]] const bool cut = path_ != "-" && ftruncate(file_.number(), whole_bytes_) == 0;
            errno = cause;
            fail_on_file("write", name());
        }
    }
    if (replacement) {
        replacement->commit();
    }
    whole_bytes_ += static_cast<std::int64_t>(record.size());
}

void RecordFile::close() {
    if (!file_.close()) {
        fail_on_file("write", name());
    }
}

} // namespace convoy::video
