#include "cpu/runtime/thread_pool.hpp"

#include "cpu/runtime/job_team.hpp"
#include "cpu/runtime/usable_cpus.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace convoy::cpu {
namespace {

using Clock = Governor::Clock;
using Duration = Governor::Duration;

/// A thread that serves a mailbox.
class Helper {
public:
    Helper() : thread_([this] { serve(); }) {}
    ~Helper() {
        mailbox_.dismiss();
        thread_.join();
    }
    Helper(const Helper&) = delete;
    Helper& operator=(const Helper&) = delete;

    Mailbox& mailbox() { return mailbox_; }

private:
    void serve() {
        pthread_setname_np(pthread_self(), "convoy");
        undo_openmp_binding();
        mailbox_.serve(true);
    }

    Mailbox mailbox_;
    std::thread thread_;
};

/// OpenMP's threads are lost in a fork, and GCC's runtime would wait for them for ever.
bool is_forked_child = false;

class Pool {
public:
    int allow(Threads threads, Clock::time_point now) {
        return uses_openmp(threads, now) ? threads.count : std::min(crew_.allow(threads.count, now), most_helpers_ + 1);
    }

    void run(Threads threads, Task task) {
        if (!threads.from_openmp || !uses_openmp(threads, Clock::now())) {
            start_helpers(threads.count - 1);
            crew_.run(threads.count, task);
            return;
        }
        const Clock::time_point start = Clock::now();
        const Outcome outcome = run_on_openmp(threads.count, task);
        record_openmp(start, outcome.longest, outcome.total);
        outcome.rethrow();
    }

    void run_jobs(Threads threads, int count, Task job) {
        const bool on_openmp = uses_openmp(threads, Clock::now());
        start_helpers(on_openmp ? 0 : threads.count - 1);
        team_.reserve(threads.count);
        team_.begin(count, job);
        const auto work = [&](int seat) { team_.work(seat, seat > 0 && !on_openmp); };
        const Clock::time_point start = Clock::now();
        const int seats =
            on_openmp ? threads.count : job_governor_.allow(std::min(threads.count, crew_.size() + 1), start);
        Outcome outcome =
            on_openmp ? run_on_openmp(seats, Task(&work)) : crew_.share({Task(&work), 0, seats, seats}, start);
        outcome.add({.failure = team_.take_failure()});
        // A thread that is preempted holds up only its own job. So only the time beyond what half as many threads would
        // have needed, with a core each, is a delay.
        const Clock::time_point end = Clock::now();
        const Duration due = std::max(outcome.longest, std::min<Duration>(end - start, 2 * outcome.total / seats));
        if (on_openmp) {
            record_openmp(start, due, outcome.total);
        } else if (seats > 1) {
            job_governor_.record({seats, end - start, due, outcome.total}, end);
        }
        outcome.rethrow();
    }

private:
    /// OpenMP's team comes whole or not at all, since some runtimes end the threads that a smaller one leaves out. So
    /// its governor counts it as two threads, and helpers stand in while the machine is too busy for it.
    bool uses_openmp(Threads threads, Clock::time_point now) {
        return threads.from_openmp && !is_forked_child && openmp_governor_.allow(2, now) == 2;
    }

    void record_openmp(Clock::time_point start, Duration longest, Duration total) {
        const Clock::time_point end = Clock::now();
        openmp_governor_.record({2, end - start, longest, std::min(total, 2 * longest)}, end);
    }

    void start_helpers(int count) {
        try {
            while (std::ssize(helpers_) < std::min(count, most_helpers_)) {
                crew_.reserve(count);
                crew_.add(helpers_.emplace_back(std::make_unique<Helper>())->mailbox());
            }
        } catch (const std::system_error&) { // The process may have no more threads, and those that it has will do.
            most_helpers_ = static_cast<int>(helpers_.size());
        }
    }

    Outcome run_on_openmp(int count, Task task) {
        openmp_outcomes_.assign(count, {});
#pragma omp parallel
        if (const int thread = omp_get_thread_num(); thread < count) {
            openmp_outcomes_[thread] = run_timed({task, thread, omp_get_num_threads(), count});
        }
        Outcome outcome;
        for (const Outcome& own : openmp_outcomes_) {
            outcome.add(own);
        }
        return outcome;
    }

    std::vector<Outcome> openmp_outcomes_;
    std::vector<std::unique_ptr<Helper>> helpers_;
    int most_helpers_ = Threads::most;
    Crew crew_;
    JobTeam team_;
    Governor job_governor_, openmp_governor_;
};

/// A plain pointer, so that a call from a destructor at exit still finds it valid.
thread_local Pool* own_pool = nullptr;

Pool& pool() {
    if (own_pool == nullptr) {
        thread_local const std::shared_ptr<void> at_exit(nullptr,
                                                         [](void*) { delete std::exchange(own_pool, nullptr); });
        own_pool = new Pool;
    }
    return *own_pool;
}

/// Only the thread that forks lives on in the child. Its helpers cannot be joined, so their pool is abandoned.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
    own_pool = nullptr;
    is_forked_child = true;
});

} // namespace

bool has_helpers() { return own_pool != nullptr || is_in_job(); }

int threads_worth_using(Threads threads) {
    Crew* crew = JobTeam::current_crew();
    const int count = crew != nullptr ? std::min(threads.count, crew->size() + 1) : threads.count;
    if (count <= 1) {
        return 1;
    }
    return crew != nullptr ? crew->allow(count, Clock::now()) : pool().allow(threads, Clock::now());
}

void run_at_once(Threads threads, Task task) {
    if (threads.count <= 1) {
        task(0);
    } else if (Crew* crew = JobTeam::current_crew()) {
        crew->run(threads.count, task);
    } else {
        pool().run(threads, task);
    }
}

void run_jobs(Threads threads, int count, Task job) {
    if (threads.count > 1 && count > 1 && !is_in_job()) {
        pool().run_jobs(threads, count, job);
        return;
    }
    for (int index = 0; index < count; ++index) {
        job(index);
    }
}

bool is_in_job() { return JobTeam::current_crew() != nullptr; }

} // namespace convoy::cpu
