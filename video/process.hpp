#pragma once

#include "video/io.hpp"

#include <sys/types.h>

namespace convoy::video {

/// Another program, started without a shell, with one pipe for data. It has a process group of its own, so that
/// Ctrl-C reaches only us, and we decide how it ends.
class Process {
public:
    enum class Pipe { from_program, to_program };
    /// Is given each line of the program's standard error, during the calls below.
    using Listener = std::function<void(std::string_view line)>;

    /// Throws `unavailable` when the program cannot be started.
    Process(std::vector<std::string> arguments, Pipe direction, Listener listener);
    /// Kills the program, unless it was waited for.
    ~Process();
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;

    /// At least one byte, or none at the end. Unset after `seconds` of silence, unless that is zero.
    std::optional<std::size_t> read_some(void* target, std::size_t most, double seconds);
    /// False when the program has stopped reading.
    bool write(const std::uint8_t* bytes, std::size_t count);
    /// Gives the listener all that the program has said so far. It does not wait.
    void read_log();
    /// Closes the pipe and waits. Empty after a success, otherwise such as "was killed by signal 9".
    std::string wait();

private:
    bool data_is_ready(short events);

    pid_t id_ = 0;
    Descriptor data_;
    Descriptor log_;
    Listener listener_;
    std::string open_line_;
};

} // namespace convoy::video
