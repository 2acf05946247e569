#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace convoy::cli {

/// Does jobs in order on a thread of its own. Once one has failed, the rest are left undone.
class JobQueue {
public:
    /// With the one that is being done.
    static constexpr std::size_t most_jobs = 2;

    JobQueue();

    /// Waits for room.
    void add(std::function<void()> job);
    /// Waits for all of them.
    void drain();
    /// Throws what a job threw.
    void check();

private:
    void work(const std::stop_token& stop);

    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<std::function<void()>> jobs_; ///< The first stays while it is being done.
    std::exception_ptr failure_;
    std::jthread thread_;
};

} // namespace convoy::cli
