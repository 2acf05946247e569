#include "video/process.hpp"

#include "video/stopwatch.hpp"

#include <convoy/core/error.hpp>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace convoy::video {
namespace {

constexpr std::size_t longest_log_line = 1024;

struct PipeEnds {
    Descriptor ours;
    Descriptor theirs;
};

/// Our end never blocks.
PipeEnds make_pipe(Process::Pipe direction) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        fail_on_file("make", "a pipe");
    }
    if (direction == Process::Pipe::to_program) {
        std::swap(ends[0], ends[1]);
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

int reap(pid_t id) {
    int status = 0;
    while (waitpid(id, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

} // namespace

Process::Process(std::vector<std::string> arguments, Pipe direction, Listener listener)
    : listener_(std::move(listener)) {
    PipeEnds data = make_pipe(direction);
    PipeEnds log = make_pipe(Pipe::from_program);
    std::vector<char*> words;
    words.reserve(arguments.size() + 1);
    for (std::string& argument : arguments) {
        words.push_back(argument.data());
    }
    words.push_back(nullptr);

    const bool fed = direction == Pipe::to_program;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, data.theirs.number(), fed ? STDIN_FILENO : STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log.theirs.number(), STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, fed ? STDOUT_FILENO : STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int cause = posix_spawnp(&id_, words[0], &actions, &attributes, words.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (cause != 0) {
        fail(ErrorKind::unavailable, arguments[0], " cannot be started (", std::string(std::strerror(cause)), ")");
    }
#ifdef F_SETPIPE_SZ
    // With room for a frame, the two programs need not take turns within one. The system may refuse.
    fcntl(data.ours.number(), F_SETPIPE_SZ, 1 << 20);
#endif
    data_ = std::move(data.ours);
    log_ = std::move(log.ours);
}

Process::~Process() {
    if (id_ != 0) {
        kill(id_, SIGKILL);
        reap(id_);
    }
}

void Process::read_log() {
    std::array<char, 4096> bytes{};
    while (log_) {
        const ssize_t count = ::read(log_.number(), bytes.data(), bytes.size());
        if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
            return;
        }
        if (count <= 0) {
            log_.close();
            listener_(std::exchange(open_line_, {}));
            return;
        }
        for (const char letter : std::string_view(bytes.data(), count)) {
            if (letter == '\n' || letter == '\r') {
                listener_(std::exchange(open_line_, {}));
            } else if (open_line_.size() < longest_log_line) {
                open_line_ += letter;
            }
        }
    }
}

/// Reads the log meanwhile, or the program would stall once that pipe is full.
bool Process::data_is_ready(short events) {
    std::array<pollfd, 2> requests{{{.fd = data_.number(), .events = events}, {.fd = log_.number(), .events = POLLIN}}};
    poll(requests.data(), requests.size(), wait_milliseconds);
    if (requests[1].revents != 0) {
        read_log();
    }
    return requests[0].revents != 0;
}

std::optional<std::size_t> Process::read_some(void* target, std::size_t most, double seconds) {
    const Stopwatch silence;
    while (data_) {
        stop_if_asked();
        if (!data_is_ready(POLLIN)) {
            if (seconds > 0 && silence.seconds() > seconds) {
                return std::nullopt;
            }
            continue;
        }
        if (const ssize_t count = ::read(data_.number(), target, most); count >= 0) {
            return count;
        }
        if (errno != EAGAIN && errno != EINTR) {
            fail_on_file("read", "a pipe");
        }
    }
    return 0;
}

bool Process::write(const std::uint8_t* bytes, std::size_t count) {
    while (data_ && count > 0) {
        if (!data_is_ready(POLLOUT)) {
            continue;
        }
        if (const ssize_t done = ::write(data_.number(), bytes, count); done >= 0) {
            bytes += done;
            count -= done;
        } else if (errno != EAGAIN && errno != EINTR) {
            break;
        }
    }
    return count == 0;
}

std::string Process::wait() {
    data_.close();
    while (log_) {
        data_is_ready(0);
    }
    const int status = id_ != 0 ? reap(std::exchange(id_, 0)) : 0;
    if (WIFSIGNALED(status)) {
        return text("was killed by signal ", WTERMSIG(status));
    }
    return WEXITSTATUS(status) == 0 ? "" : text("ended with status ", WEXITSTATUS(status));
}

} // namespace convoy::video
