#pragma once

#include "control/back_off.hpp"

#include <convoy/net/runner.hpp>

#include <chrono>

namespace convoy::net {

/// Times a runner's frames by the host's clock, and never waits. On an asynchronous device it can time only the runs
/// that lie directly between two of the caller's own waits.
class FrameClock {
public:
    using Time = std::chrono::steady_clock::time_point;

    explicit FrameClock(bool is_synchronous) : is_synchronous_(is_synchronous) {}

    /// A run that waits for each layer is `distorted`, and its time is not kept.
    void begin_run(std::span<const FrameMode> modes, bool distorted);
    /// What a run does after this, such as an audit, is no part of a dense frame.
    void end_layers();
    void end_run();

    void begin_wait();
    void end_wait();
    /// A detector has worked on the last run's results since `start`, which is part of that run.
    void add_search(Time start);

    /// Sets the times and their share. `audit_seconds` is what audits found a dense frame to take.
    void report(Statistics& statistics, std::optional<double> audit_seconds) const;
    /// The times of dense frames are kept.
    void clear();

private:
    struct Total {
        double seconds = 0;
        std::int64_t frames = 0;

        void add(Time start, Time end, std::int64_t more_frames);
        std::optional<double> mean() const;
    };
    /// One way to compute frames in full. Its first run pays for cold caches and untouched memory, and is left out.
    struct Reference {
        Total total;
        bool is_warm = false;
    };
    struct Run {
        Time start, layers_end, end;
        std::int64_t frames = 0;
        bool is_timed = false;
        Reference* reference = nullptr;
    };

    void keep(const Run& run);

    bool is_synchronous_;
    bool is_idle_ = false; ///< No run has begun since the last wait.
    bool has_run_ = false;
    Run run_, last_kept_;
    Total timed_;
    std::int64_t first_frames_ = 0, later_frames_ = 0;
    Reference dense_, refreshes_;
};

} // namespace convoy::net
