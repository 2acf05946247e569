#include "cpu/runtime/thread_pool.hpp"

#include "cpu/runtime/governor.hpp"
#include "cpu/runtime/usable_cpus.hpp"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <exception>
#include <thread>
#include <utility>

namespace convoy::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = Governor::Clock;
using Duration = Governor::Duration;

/// The CPU time of the thread that reads it. Asking for that is a system call, so short spans go by the wall clock.
class CpuClock {
public:
    Duration at(Clock::time_point now) {
        if (now - sampled_at_ > 100us && is_precise_) {
            sample_ = ask();
            sampled_at_ = now;
        }
        return sample_ + (now - sampled_at_);
    }

private:
    static Duration ask() {
        timespec time{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
    }

    bool is_precise_ = ask() != ask(); ///< Some sandboxes count in ticks that are longer than a job.
    Duration sample_{};
    Clock::time_point sampled_at_;
};

class Semaphore {
public:
    Semaphore() { sem_init(&semaphore_, 0, 0); }
    ~Semaphore() { sem_destroy(&semaphore_); }
    Semaphore(const Semaphore&) = delete;
    Semaphore& operator=(const Semaphore&) = delete;

    void post() { sem_post(&semaphore_); }
    void wait() {
        while (sem_wait(&semaphore_) != 0) { // A signal came.
        }
    }

private:
    sem_t semaphore_{};
};

/// Polls for about the longest gap between a frame's jobs, and soon offers the core to any thread that needs it.
template <class Condition> bool spin_until(const Condition& holds) {
    const Clock::time_point start = Clock::now();
    while (!holds()) {
        const Duration spent = Clock::now() - start;
        if (spent > 300us) {
            return false;
        }
        if (spent > 20us) {
            std::this_thread::yield();
        }
#ifdef __SSE__
        __builtin_ia32_pause();
#endif
    }
    return true;
}

/// Every so many of a task's indices: what one thread does in a job.
struct Part {
    Task task;
    int first = 0, step = 1, end = 0;

    std::exception_ptr run() const noexcept {
        try {
            for (int index = first; index < end; index += step) {
                task(index);
            }
            return nullptr;
        } catch (...) {
            return std::current_exception();
        }
    }
};

/// What a thread reports of its parts, or the sum of such reports.
struct Outcome {
    Duration longest{}, total{};
    std::exception_ptr failure;

    void add(const Outcome& other) {
        longest = std::max(longest, other.longest);
        total += other.total;
        failure = failure ? failure : other.failure;
    }
};

Outcome run_timed(const Part& part, CpuClock& clock) {
    const Duration before = clock.at(Clock::now());
    std::exception_ptr failure = part.run();
    const Duration spent = clock.at(Clock::now()) - before;
    return {spent, spent, std::move(failure)};
}

/// A thread that is offered parts by one other, its owner. The owner takes back a part that the helper has not begun,
/// and so never waits for a helper that is asleep or has no core.
class alignas(128) Helper {
public:
    Helper() : thread_([this] { serve(); }) {}
    ~Helper() {
        announce(State::dismissed);
        thread_.join();
    }
    Helper(const Helper&) = delete;
    Helper& operator=(const Helper&) = delete;

    void offer(const Part& part) {
        part_ = part;
        owner_cpu_.store(sched_getcpu(), std::memory_order_relaxed);
        announce(State::offered);
    }
    /// The part, unless the helper has begun it.
    const Part* take_back() {
        taken_back_ = state_ == State::offered && change(State::offered, State::idle);
        return taken_back_ ? &part_ : nullptr;
    }
    /// Follows `take_back`.
    Outcome finish() {
        if (taken_back_) {
            return {};
        }
        if (!spin_until([&] { return state_ != State::running; }) && change(State::running, State::awaited)) {
            finished_.wait();
        }
        return std::move(outcome_);
    }

private:
    enum class State { idle, asleep, offered, running, awaited, dismissed };

    bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }
    void announce(State state) {
        if (state_.exchange(state) == State::asleep) {
            woken_.post();
        }
    }

    void serve() {
        pthread_setname_np(pthread_self(), "convoy");
        undo_openmp_binding();
        CpuClock clock;
        while (state_ != State::dismissed) {
            // Linux often wakes a thread on its waker's core, and can be slow to part the two.
            move_off_cpu(owner_cpu_.load(std::memory_order_relaxed));
            if (change(State::offered, State::running)) {
                outcome_ = run_timed(part_, clock);
                if (state_.exchange(State::idle) == State::awaited) {
                    finished_.post();
                }
            }
            if (!spin_until([&] { return state_ != State::idle; }) && change(State::idle, State::asleep)) {
                woken_.wait();
            }
        }
    }

    // What passes between the two cores fills one cache line.
    std::atomic<State> state_ = State::idle;
    std::atomic<int> owner_cpu_ = -1;
    Part part_;
    Outcome outcome_;

    alignas(64) Semaphore woken_;
    Semaphore finished_;
    bool taken_back_ = false;
    std::thread thread_;
};

/// OpenMP's threads are lost in a fork, and GCC's runtime would wait for them for ever.
bool is_forked_child = false;

class Pool {
public:
    int allow(Threads threads, Clock::time_point now) {
        return uses_openmp(threads, now) ? threads.count
                                         : std::min(governor_.allow(threads.count, now), most_helpers_ + 1);
    }

    void run(Threads threads, Task task) {
        Clock::time_point start = Clock::now();
        const bool on_openmp = uses_openmp(threads, start);
        if (!on_openmp && std::ssize(helpers_) < std::min(threads.count - 1, most_helpers_)) {
            start_helpers(threads.count - 1);
            start = Clock::now();
        }
        const Part whole{task, 0, allow({threads.count, on_openmp}, start), threads.count};
        Outcome outcome;
        if (whole.step == 1) {
            outcome.failure = whole.run();
        } else if (on_openmp) {
            outcome = run_on_openmp(whole);
            const Clock::time_point end = Clock::now();
            openmp_governor_.record({2, end - start, outcome.longest, std::min(outcome.total, 2 * outcome.longest)},
                                    end);
        } else {
            outcome = run_on_helpers(whole, start);
            const Clock::time_point end = Clock::now();
            governor_.record({whole.step, end - start, outcome.longest, outcome.total}, end);
        }
        if (outcome.failure) {
            std::rethrow_exception(outcome.failure);
        }
    }

private:
    /// OpenMP's team comes whole or not at all, since some runtimes end the threads that a smaller one leaves out. So
    /// its governor counts it as two threads, and helpers stand in while the machine is too busy for it.
    bool uses_openmp(Threads threads, Clock::time_point now) {
        return threads.from_openmp && !is_forked_child && openmp_governor_.allow(2, now) == 2;
    }

    void start_helpers(int count) {
        try {
            while (std::ssize(helpers_) < count) {
                helpers_.push_back(std::make_unique<Helper>());
            }
        } catch (const std::system_error&) { // The process may have no more threads, and those that it has will do.
            most_helpers_ = static_cast<int>(helpers_.size());
        }
    }

    Outcome run_on_helpers(Part part, Clock::time_point start) {
        const Duration before = clock_.at(start);
        const auto helpers = std::span(helpers_).first(part.step - 1);
        for (const std::unique_ptr<Helper>& helper : helpers) {
            ++part.first;
            helper->offer(part);
        }
        part.first = 0;
        Outcome outcome{.failure = part.run()};
        for (const std::unique_ptr<Helper>& helper : helpers) {
            if (const Part* left = helper->take_back()) {
                outcome.add({.failure = left->run()});
            }
        }
        outcome.longest = outcome.total = clock_.at(Clock::now()) - before;
        for (const std::unique_ptr<Helper>& helper : helpers) {
            outcome.add(helper->finish());
        }
        return outcome;
    }

    Outcome run_on_openmp(const Part& whole) {
        openmp_outcomes_.assign(whole.end, {});
#pragma omp parallel
        if (const int thread = omp_get_thread_num(); thread < whole.end) {
            thread_local CpuClock clock;
            openmp_outcomes_[thread] = run_timed({whole.task, thread, omp_get_num_threads(), whole.end}, clock);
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
    Governor governor_, openmp_governor_;
    CpuClock clock_;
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

int threads_worth_using(Threads threads) { return threads.count > 1 ? pool().allow(threads, Clock::now()) : 1; }

void run_at_once(Threads threads, Task task) { threads.count > 1 ? pool().run(threads, task) : task(0); }

} // namespace convoy::cpu
