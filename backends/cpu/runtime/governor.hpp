#pragma once

#include <chrono>
#include <climits>

namespace convoy::cpu {

/// Decides how many threads a job gets. A thread that is preempted in the middle of its part holds up the whole job, so
/// on a busy machine fewer are quicker. The governor sets the time that the threads save against the time that jobs are
/// held up. When that account runs out it takes threads away, and later it tries more again.
class Governor {
public:
    using Clock = std::chrono::steady_clock;
    using Duration = std::chrono::nanoseconds;

    /// A job that ran on two threads or more.
    struct Job {
        int threads;
        Duration elapsed;
        Duration longest, total; ///< The CPU time of the thread that worked most, and of all.
    };

    int allow(int wanted, Clock::time_point now);
    void record(const Job& job, Clock::time_point now);

private:
    static constexpr Duration first_credit = std::chrono::milliseconds(4);
    static constexpr int least_patience = 4;

    void shrink(int threads, Clock::time_point now);

    int limit_ = INT_MAX;
    int settled_ = 0; ///< While a higher limit is on trial, the one to go back to.
    int step_ = 1;    ///< What the next trial adds.
    Duration credit_ = first_credit;
    int patience_ = least_patience; ///< The wait for the next trial, as a multiple of what the last failure cost.
    Clock::time_point next_trial_;
};

} // namespace convoy::cpu
