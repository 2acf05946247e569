#pragma once

#include "cpu/runtime/crew.hpp"

#include <memory>

namespace convoy::cpu {

/// Threads that each take whole jobs while any are left, and then join the crews of those that are still at one. So
/// jobs never wait for each other, and the longest ends on all threads.
class JobTeam {
public:
    /// The crew of the job that the calling thread is in, or null.
    static Crew* current_crew();

    /// Makes room for so many threads.
    void reserve(int threads);
    void begin(int jobs, Task job);
    /// One thread's part, in a seat that no other has. It returns when all jobs are done, which takes no other call.
    void work(int seat, bool may_move);

    /// Once every call of `work` has returned: the exception of the job with the lowest index that threw one.
    std::exception_ptr take_failure();

private:
    struct Seat {
        Mailbox mailbox;
        Crew crew; ///< Empty but during the seat's last job.
    };

    /// Gives a helper to the smallest crew that has a job.
    void lend(Mailbox& helper);

    std::vector<std::unique_ptr<Seat>> seats_;
    Task job_;
    int jobs_ = 0;

    std::mutex mutex_; ///< For what follows, and for adding to crews.
    int next_job_ = 0;
    std::vector<Crew*> busy_; ///< The crews of the seats that have a job.
    int failed_job_ = 0;
    std::exception_ptr failure_;
};

} // namespace convoy::cpu
