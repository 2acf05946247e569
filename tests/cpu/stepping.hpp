#pragma once

#include "cpu/runtime/workers.hpp"

#include <pthread.h>

#include <array>
#include <future>
#include <latch>
#include <thread>

namespace convoy::cpu {

/// A new thread has no helpers yet, and no record of the machine's load.
template <class Action> void on_new_thread(const Action& action) { std::async(std::launch::async, action).get(); }

/// Each step reads what another worker wrote in the one before.
inline bool passes_values_on(Threads threads, int steps) {
    const WorkerGroup workers(threads);
    std::vector<int> values(threads.count), next(threads.count);
    for (int step = 0; step < steps; ++step) {
        workers.run([&](const Worker& worker) { next[worker.index] = values[(worker.index + 1) % worker.count] + 1; });
        values.swap(next);
        if (step % 100 == 0) {
            std::this_thread::sleep_for(std::chrono::microseconds(step / 4)); // Around when helpers go to sleep.
        }
    }
    return std::ranges::count(values, steps) == threads.count;
}

/// Has two workers meet, which takes two threads, and gives the second one's.
inline pthread_t meet_helper() {
    std::latch both(2);
    std::array<pthread_t, 2> threads{};
    WorkerGroup({2}).run([&](const Worker& worker) {
        threads[worker.index] = pthread_self();
        both.arrive_and_wait();
    });
    return threads[1];
}

} // namespace convoy::cpu
