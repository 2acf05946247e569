// How steps are run on threads. .ci/threads runs these under ThreadSanitizer.

#include "cpu/stepping.hpp"
#include "support/testing.hpp"

#include <convoy/core/error.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <thread>

namespace convoy::cpu {
namespace {

using namespace std::chrono_literals;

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
