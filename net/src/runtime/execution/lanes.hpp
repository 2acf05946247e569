#pragma once

#include "runtime/execution/pass.hpp"

#include <functional>

namespace convoy::net {

/// How many lanes so many streams get on this queue: as many as it can run at once.
std::int64_t lanes_for(const Stream& queue, std::int64_t streams);

/// As `ConcurrentStream::run_jobs` on a queue that is one, and otherwise one job after another.
void run_jobs(Stream& queue, int count, const std::function<void(int)>& job);

/// For `for_each_stream`.
void run_lanes(const Launcher& launcher, const Pass& pass, const std::function<bool(std::int64_t)>& runs,
               const std::function<void(std::int64_t)>& enqueue);

/// Calls `enqueue` for each of the pass's streams that `runs`. The lanes work at once if the queue allows it and the
/// launcher times nothing, so `enqueue` may change only what belongs to its stream or to its lane.
template <class Runs, class Enqueue>
void for_each_stream(const Launcher& launcher, const Pass& pass, const Runs& runs, const Enqueue& enqueue) {
    run_lanes(launcher, pass, std::cref(runs), std::cref(enqueue)); // References take no allocation.
}

} // namespace convoy::net
