// How steps are run on threads. .ci/threads runs these under ThreadSanitizer.

#include "cpu/runtime/workers.hpp"
#include "support/testing.hpp"

#include <convoy/core/error.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>
#include <latch>
#include <thread>

namespace convoy::cpu {
namespace {

using namespace std::chrono_literals;

/// A new thread has no helpers yet, and no record of the machine's load.
template <class Action> void on_new_thread(const Action& action) { std::async(std::launch::async, action).get(); }

/// Each step reads what another worker wrote in the one before.
bool passes_values_on(Threads threads, int steps) {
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

TEST_CASE("each step sees all of the one before") {
    for (const int count : {1, 2, 3, 9}) {
        on_new_thread([&] { CHECK(passes_values_on({count}, 3000)); });
    }
    on_new_thread([&] { CHECK(passes_values_on({3, true}, 100)); });
}

TEST_CASE("indices that are shared out are each taken once") {
    for (const int total : {0, 1, 2, 1000}) {
        std::vector<int> calls(total);
        WorkerGroup({3}).share_out(total, [&](int index, const Worker& /*worker*/) { ++calls[index]; });
        CHECK(std::ranges::count(calls, 1) == total);
    }
}

/// Has two workers meet, which takes two threads, and gives the second one's.
pthread_t meet_helper() {
    std::latch both(2);
    std::array<pthread_t, 2> threads{};
    WorkerGroup({2}).run([&](const Worker& worker) {
        threads[worker.index] = pthread_self();
        both.arrive_and_wait();
    });
    return threads[1];
}

TEST_CASE("a helper that does not run holds nothing up") {
    static std::atomic<bool> is_held;
    is_held = false;
    const auto previous = std::signal(SIGUSR1, [](int) {
        for (is_held = true; is_held;) {
            usleep(1000);
        }
    });
    on_new_thread([] {
        pthread_kill(meet_helper(), SIGUSR1);
        while (!is_held) {
            std::this_thread::sleep_for(1ms);
        }
        CHECK(passes_values_on({2}, 100));
        is_held = false;
    });
    std::signal(SIGUSR1, previous);
}

TEST_CASE("a helper's exception reaches the caller") {
    on_new_thread([] {
        std::latch both(2);
        const auto step = [&](const Worker& worker) {
            both.arrive_and_wait();
            require(worker.index == 0, "the helper failed");
        };
        CHECK_ERROR(WorkerGroup({2}).run(step), "the helper failed");
        CHECK(passes_values_on({2}, 10));
    });
}

TEST_CASE("a forked child has threads of its own") {
    for (const bool from_openmp : {false, true}) {
        on_new_thread([&] {
            REQUIRE(passes_values_on({2, from_openmp}, 10));
            const pid_t child = fork();
            if (child == 0) {
                alarm(60);
                const bool is_parallel = meet_helper() != pthread_self();
                _exit(is_parallel && passes_values_on({2, from_openmp}, 10) ? 0 : 1);
            }
            int status = -1;
            waitpid(child, &status, 0);
            CHECK(status == 0);
            CHECK(passes_values_on({2, from_openmp}, 10));
        });
    }
}

} // namespace
} // namespace convoy::cpu
