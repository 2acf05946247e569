// How whole jobs are run on threads. .ci/threads runs these under ThreadSanitizer.

#include "cpu/stepping.hpp"
#include "support/testing.hpp"

#include <convoy/core/error.hpp>

#include <latch>

namespace convoy::cpu {
namespace {

template <class Action> void run_each(Threads threads, int count, const Action& action) {
    run_jobs(threads, count, Task(&action));
}

void wait_for_a_helper() {
    while (threads_worth_using({2}) < 2) {
        std::this_thread::yield();
    }
}

TEST_CASE("each job runs once, and its steps see the ones before while threads join it") {
    for (const Threads threads : {Threads{1}, Threads{2}, Threads{3}, Threads{9}, Threads{3, true}}) {
        on_new_thread([&] {
            for (const int count : {0, 1, 2, 5, 40}) {
                std::vector<int> passes(count);
                run_each(threads, count,
                         [&](int job) { passes[job] += passes_values_on(threads, 1 + job * 37 % 90) ? 1 : 0; });
                CHECK(std::ranges::count(passes, 1) == count);
            }
        });
    }
}

TEST_CASE("a long job holds up no other") {
    on_new_thread([] {
        constexpr int count = 6;
        std::latch others(count - 1);
        std::vector<pthread_t> threads(count);
        run_each({2}, count, [&](int job) {
            threads[job] = pthread_self();
            job == 0 ? others.wait() : others.count_down();
        });
        CHECK(std::ranges::count(threads, threads[0]) == 1);
    });
}

TEST_CASE("a thread that finds no job left shares the steps of another") {
    for (const int long_job : {0, 1}) {
        on_new_thread([&] {
            std::latch both(2);
            std::array<pthread_t, 2> threads{};
            pthread_t helper{};
            run_each({2}, 2, [&](int job) {
                threads[job] = pthread_self();
                both.arrive_and_wait();
                if (job == long_job) {
                    wait_for_a_helper();
                    helper = meet_helper();
                }
            });
            CHECK(helper == threads[1 - long_job]);
        });
    }
}

TEST_CASE("jobs inside a job run on its thread") {
    std::array<int, 3> on_own_thread{};
    run_each({3}, 3, [&](int job) {
        const pthread_t own = pthread_self();
        run_each({3}, 4, [&](int /*inner*/) { on_own_thread[job] += pthread_self() == own ? 1 : 0; });
    });
    CHECK(on_own_thread == std::array{4, 4, 4});
}

TEST_CASE("the exception of the first job that fails reaches the caller") {
    on_new_thread([] {
        for (const int threads : {1, 4}) {
            const auto job = [](int index) { require(index < 3, "job ", index, " failed"); };
            CHECK_ERROR(run_each({threads}, 9, job), "job 3 failed");
            CHECK_NOTHROW(run_each({threads}, 3, job));
        }
    });
}

TEST_CASE("so does that of a thread that helps a job") {
    on_new_thread([] {
        std::latch both(2);
        const auto job = [&](int index) {
            if (index == 0) {
                wait_for_a_helper();
                WorkerGroup({2}).run([&](const Worker& worker) {
                    both.arrive_and_wait();
                    require(worker.index == 0, "the helper failed");
                });
            }
        };
        CHECK_ERROR(run_each({2}, 2, job), "the helper failed");
        CHECK(passes_values_on({2}, 10));
    });
}

} // namespace
} // namespace convoy::cpu
