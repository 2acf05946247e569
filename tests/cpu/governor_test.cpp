// The governor, on simulated machines.

#include "cpu/runtime/governor.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

namespace convoy::cpu {
namespace {

using namespace std::chrono_literals;
using Duration = Governor::Duration;

/// Runs jobs that divide evenly. A thread beyond the free cores takes turns with other processes.
struct Machine {
    int cores, free_cores;
    Duration turn = 3ms, absence = 3ms;
    Governor governor;
    Governor::Clock::time_point now;
    std::mt19937 random{1};

    /// The time for so much work, as a share of what one thread takes on a core of its own.
    double play(Duration work, Duration job = 400us) {
        const auto start = now;
        for (Duration done{}; done < work; done += job) {
            const int threads = governor.allow(cores, now);
            const Duration part = job / threads;
            const bool preempted = Duration(random() % turn.count()) < part * std::max(threads - free_cores, 0);
            const Duration elapsed = part + (preempted ? absence : 0ns);
            now += elapsed;
            if (threads > 1) {
                governor.record({threads, elapsed, part, job}, now);
            }
        }
        return std::chrono::duration<double>(now - start) / work;
    }
};

TEST_CASE("an idle machine keeps every thread, also through a hiccup") {
    for (const int cores : {2, 8, 64}) {
        Machine machine{cores, cores};
        CHECK(machine.play(10s) == doctest::Approx(1.0 / cores));
        machine.governor.record({cores, 10ms, 1ms, cores * 1ms}, machine.now);
        CHECK(machine.governor.allow(cores, machine.now) == cores);
    }
}

TEST_CASE("threads that are preempted cost little more than one thread") {
    for (const int cores : {2, 8, 64}) {
        for (const Duration absence : {3ms, 30ms, 300ms}) {
            CAPTURE(cores);
            CAPTURE(absence.count());
            CHECK(Machine{cores, 1, 3ms, absence}.play(20s) < 1.15);
        }
    }
}

TEST_CASE("the free cores of a partly busy machine stay in use") {
    for (const int free_cores : {4, 11, 15}) {
        CAPTURE(free_cores);
        CHECK(Machine{16, free_cores}.play(60s) < 1.25 / free_cores);
    }
}

TEST_CASE("the threads come back when the load has gone") {
    Machine machine{16, 1, 3ms, 300ms};
    machine.play(20s);
    CHECK(machine.governor.allow(16, machine.now) <= 2);
    machine.free_cores = 16;
    machine.play(14s);
    CHECK(machine.governor.allow(16, machine.now) == 16);
}

} // namespace
} // namespace convoy::cpu
