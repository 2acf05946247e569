#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace convoy::cpu {

/// The threads that a plan sets scratch aside for. The host may ask for another number before each run.
inline int planned_threads() { return std::max(omp_get_max_threads(), omp_get_num_procs()); }

/// One thread's place among those that run a kernel.
struct Worker {
    struct Share {
        std::int64_t first, end;
    };

    int index = 0;
    int count = 1;
    bool in_parallel = false;

    /// Its part of the indices below `total`. Empty for a thread that is beyond `count`.
    Share share_of(std::int64_t total) const {
        return {total * std::min(index, count) / count, total * std::min(index + 1, count) / count};
    }
    /// Every thread must call it.
    void wait_for_all() const {
        if (in_parallel) {
#pragma omp barrier
        }
    }
};

/// Calls `action(worker)` on each of the host's OpenMP threads, of which up to `limit` get a share; or on this thread
/// alone, when about `operations` scalar operations would not repay waking the others.
template <class Action> void run_on_team(int limit, double operations, const Action& action) {
    constexpr double least_for_a_team = 50'000;
    if (operations < least_for_a_team || omp_get_max_threads() == 1) {
        action(Worker());
        return;
    }
    // Asking for fewer threads would make some runtimes end the others and start them again.
#pragma omp parallel
    action(Worker{omp_get_thread_num(), std::min(omp_get_num_threads(), limit), true});
}

} // namespace convoy::cpu
