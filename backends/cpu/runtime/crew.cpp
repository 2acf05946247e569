#include "cpu/runtime/crew.hpp"

#include "cpu/runtime/usable_cpus.hpp"

#include <sched.h>

#include <algorithm>
#include <ctime>
#include <span>
#include <thread>

namespace convoy::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = Governor::Clock;
using Duration = Governor::Duration;

/// How often a thread asks which core it is on. That is a system call in some sandboxes.
constexpr Duration core_check_period = 1ms;

/// What the system says of the thread that reads it. Asking is slow beside a step, so the answers are kept a while.
class ThreadFacts {
public:
    /// Short spans go by the wall clock.
    Duration cpu_time(Clock::time_point now) {
        if (now - timed_at_ > 100us && is_precise_) {
            time_ = ask_time();
            timed_at_ = now;
        }
        return time_ + (now - timed_at_);
    }
    int cpu(Clock::time_point now) {
        if (now - located_at_ > core_check_period) {
            cpu_ = sched_getcpu();
            located_at_ = now;
        }
        return cpu_;
    }

private:
    static Duration ask_time() {
        timespec time{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
    }

    bool is_precise_ = ask_time() != ask_time(); ///< Some sandboxes count in ticks that are longer than a step.
    Duration time_{};
    int cpu_ = -1;
    Clock::time_point timed_at_, located_at_;
};

thread_local ThreadFacts own_thread;

/// Polls for about the longest gap between a frame's steps, and now and then offers the core to any thread that needs
/// it.
template <class Condition> bool spin_until(const Condition& holds) {
    constexpr Duration longest_spin = 300us, yield_period = 20us;
    if (holds()) {
        return true;
    }
    const Clock::time_point start = Clock::now();
    for (Clock::time_point yielded = start; !holds();) {
        const Clock::time_point now = Clock::now();
        if (now - start > longest_spin) {
            return false;
        }
        if (now - yielded > yield_period) {
            std::this_thread::yield();
            yielded = Clock::now();
        }
#ifdef __SSE__
        __builtin_ia32_pause();
#endif
    }
    return true;
}

} // namespace

std::exception_ptr Part::run() const noexcept {
    try {
        for (int index = first; index < end; index += step) {
            task(index);
        }
        return nullptr;
    } catch (...) {
        return std::current_exception();
    }
}

void Outcome::add(const Outcome& other) {
    longest = std::max(longest, other.longest);
    total += other.total;
    failure = failure ? failure : other.failure;
}

void Outcome::rethrow() const {
    if (failure) {
        std::rethrow_exception(failure);
    }
}

Outcome run_timed(const Part& part) {
    const Duration before = own_thread.cpu_time(Clock::now());
    std::exception_ptr failure = part.run();
    const Duration spent = own_thread.cpu_time(Clock::now()) - before;
    return {spent, spent, std::move(failure)};
}

std::unique_lock<std::mutex> lock_polling(std::mutex& mutex) {
    std::unique_lock lock(mutex, std::defer_lock);
    if (!spin_until([&] { return lock.try_lock(); })) {
        lock.lock();
    }
    return lock;
}

void Mailbox::serve(bool may_move) {
    for (Clock::time_point next_check; state_ != State::dismissed;) {
        // Linux often wakes a thread on its waker's core, and can be slow to part the two.
        if (const Clock::time_point now = Clock::now(); may_move && now >= next_check) {
            move_off_cpu(owner_cpu_.load(std::memory_order_relaxed));
            next_check = now + core_check_period;
        }
        if (change(State::offered, State::running)) {
            outcome_ = run_timed(part_);
            if (state_.exchange(State::idle) == State::awaited) {
                finished_.post();
            }
        }
        if (!spin_until([&] { return state_ != State::idle; }) && change(State::idle, State::asleep)) {
            woken_.wait();
            next_check = {};
        }
    }
    owner_cpu_.store(-1, std::memory_order_relaxed);
    state_ = State::idle;
}

void Mailbox::announce(State state) {
    if (state_.exchange(state) == State::asleep) {
        woken_.post();
    }
}

void Mailbox::offer(const Part& part, int owner_cpu) {
    part_ = part;
    owner_cpu_.store(owner_cpu, std::memory_order_relaxed);
    announce(State::offered);
}

const Part* Mailbox::take_back() {
    taken_back_ = state_ == State::offered && change(State::offered, State::idle);
    return taken_back_ ? &part_ : nullptr;
}

Outcome Mailbox::finish() {
    if (taken_back_) {
        return {};
    }
    if (!spin_until([&] { return state_ != State::running; }) && change(State::running, State::awaited)) {
        finished_.wait();
    }
    return std::move(outcome_);
}

void Crew::reserve(int helpers) { helpers_.resize(std::max<std::size_t>(helpers_.size(), helpers)); }

Mailbox* Crew::remove() { return size() > 0 ? helpers_[--size_] : nullptr; }

void Crew::add(Mailbox& helper) {
    helpers_[size()] = &helper;
    ++size_;
}

void Crew::run(int count, Task task) {
    const Clock::time_point start = Clock::now();
    const Part whole{task, 0, allow(std::min(count, size() + 1), start), count};
    if (whole.step == 1) {
        Outcome{.failure = whole.run()}.rethrow();
        return;
    }
    const Outcome outcome = share(whole, start);
    const Clock::time_point end = Clock::now();
    governor_.record({whole.step, end - start, outcome.longest, outcome.total}, end);
    outcome.rethrow();
}

Outcome Crew::share(Part whole, Clock::time_point start) {
    const Duration before = own_thread.cpu_time(start);
    const int cpu = own_thread.cpu(start);
    const auto helpers = std::span(helpers_).first(whole.step - 1);
    for (Mailbox* helper : helpers) {
        ++whole.first;
        helper->offer(whole, cpu);
    }
    whole.first = 0;
    Outcome outcome{.failure = whole.run()};
    for (Mailbox* helper : helpers) {
        if (const Part* left = helper->take_back()) {
            outcome.add({.failure = left->run()});
        }
    }
    outcome.longest = outcome.total = own_thread.cpu_time(Clock::now()) - before;
    for (Mailbox* helper : helpers) {
        outcome.add(helper->finish());
    }
    return outcome;
}

} // namespace convoy::cpu
