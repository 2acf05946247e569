#pragma once

#include "cpu/runtime/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace convoy::cpu {

/// One of the equal places among which a step of a kernel is divided. One thread fills it at a time, so scratch can be
/// set aside for each. Workers never wait for each other: what needs another's results is a later step.
struct Worker {
    struct Share {
        std::int64_t first, end;
    };

    int index = 0;
    int count = 1;

    /// Its part of the indices below `total`.
    Share share_of(std::int64_t total) const { return {total * index / count, total * (index + 1) / count}; }
};

/// The workers of one run.
class WorkerGroup {
public:
    explicit WorkerGroup(Threads threads) : threads_(threads) {}

    int count() const { return threads_.count; }

    /// A step: calls `action(worker)` for each worker, and returns when all are done.
    template <class Action> void run(const Action& action) const {
        const auto task = [&action, count = count()](int index) { action(Worker{index, count}); };
        run_at_once(threads_, Task(&task));
    }
    /// A step that calls `action(index, worker)` for each index below `total`, on whichever worker is free.
    template <class Index, class Action> void share_out(Index total, const Action& action) const {
        std::atomic<Index> next = 0;
        const WorkerGroup needed({static_cast<int>(std::clamp<Index>(total, 1, count())), threads_.from_openmp});
        needed.run([&](const Worker& worker) {
            for (Index index = 0; (index = next.fetch_add(1, std::memory_order_relaxed)) < total;) {
                action(index, worker);
            }
        });
    }

private:
    Threads threads_;
};

/// The threads that a plan may use, from which each run draws its group of workers.
class ThreadBudget {
public:
    explicit ThreadBudget(const Device& device);

    /// The most workers in a group, which is what a plan sets scratch aside for.
    int size() const { return threads_.count; }
    ThreadBudget at_most(std::int64_t workers) const;

    /// As many workers as the machine's load allows; or one, when about `operations` scalar operations would not repay
    /// waking the others.
    WorkerGroup workers(double operations) const;
    /// The same, but one on a thread that has no helpers yet. It is for work that programs also do on many threads of
    /// their own, such as a decoder for each camera.
    WorkerGroup workers_at_hand(double operations) const { return workers(has_helpers() ? operations : 0); }
    /// As `workers` whatever the load, for results that depend on how the work is divided.
    WorkerGroup fixed_workers(double operations) const { return WorkerGroup(wanted(operations)); }
    /// See `cpu::run_jobs`.
    void run_jobs(int count, Task job) const;

private:
    Threads wanted(double operations) const;

    Threads threads_;
    int preferred_openmp_size_ = threads_.prefers_openmp ? threads_.count : 0;
};

/// Calls each step with every worker of one group. A step begins when the one before it has ended.
template <class... Steps>
void run_in_parallel(const ThreadBudget& thread_budget, double operations, const Steps&... steps) {
    const WorkerGroup workers = thread_budget.workers(operations);
    (workers.run(steps), ...);
}

} // namespace convoy::cpu
