#pragma once

#include "cpu/runtime/governor.hpp"
#include "cpu/runtime/thread_pool.hpp"

#include <semaphore.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

namespace convoy::cpu {

/// Every so many of a task's indices: what one thread does in a step.
struct Part {
    Task task;
    int first = 0, step = 1, end = 0;

    std::exception_ptr run() const noexcept;
};

/// What a thread reports of its parts, or the sum of such reports. The times are CPU time.
struct Outcome {
    Governor::Duration longest{}, total{};
    std::exception_ptr failure;

    void add(const Outcome& other);
    void rethrow() const;
};

Outcome run_timed(const Part& part);

/// For a mutex that is held for less time than it takes to sleep.
std::unique_lock<std::mutex> lock_polling(std::mutex& mutex);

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

/// Where a helper is offered parts by one other thread at a time, its owner. The owner takes back a part that the
/// helper has not begun, and so never waits for a helper that is asleep or has no core.
class alignas(128) Mailbox {
public:
    /// The helper's side: does the parts that it is offered until it is dismissed. Only a thread of Convoy's own
    /// `may_move` to another core.
    void serve(bool may_move);

    void offer(const Part& part, int owner_cpu);
    /// The part, unless the helper has begun it.
    const Part* take_back();
    /// Follows `take_back`.
    Outcome finish();
    void dismiss() { announce(State::dismissed); }

private:
    enum class State { idle, asleep, offered, running, awaited, dismissed };

    bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }
    void announce(State state);

    // What passes between the two cores fills one cache line.
    std::atomic<State> state_ = State::idle;
    std::atomic<int> owner_cpu_ = -1;
    Part part_;
    Outcome outcome_;

    alignas(64) Semaphore woken_;
    Semaphore finished_;
    bool taken_back_ = false;
};

/// The helpers with which one thread, their owner, shares its steps.
class Crew {
public:
    int size() const { return size_.load(std::memory_order_acquire); }
    /// These two are for when no other thread uses the crew.
    void reserve(int helpers);
    Mailbox* remove();
    /// Within what was reserved. One thread at a time may add, even while the owner runs a step.
    void add(Mailbox& helper);

    /// How many of so many threads, with the owner, are worth using at the machine's present load.
    int allow(int threads, Governor::Clock::time_point now) { return governor_.allow(threads, now); }
    /// Runs a step on as many threads as `allow` and the crew's size give. It throws what a part threw.
    void run(int count, Task task);
    /// Runs a step on `whole.step` threads, whatever the load.
    Outcome share(Part whole, Governor::Clock::time_point start);

private:
    std::vector<Mailbox*> helpers_;
    std::atomic<int> size_ = 0;
    Governor governor_;
};

} // namespace convoy::cpu
