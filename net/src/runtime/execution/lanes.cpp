#include "runtime/execution/lanes.hpp"

#include <convoy/core/concurrent_stream.hpp>

#include <algorithm>

namespace convoy::net {

std::int64_t lanes_for(const Stream& queue, std::int64_t streams) {
    const auto* concurrent = dynamic_cast<const ConcurrentStream*>(&queue);
    return concurrent != nullptr ? std::min<std::int64_t>(concurrent->most_jobs(), streams) : 1;
}

void run_jobs(Stream& queue, int count, const std::function<void(int)>& job) {
    if (auto* concurrent = dynamic_cast<ConcurrentStream*>(&queue)) {
        concurrent->run_jobs(count, job);
        return;
    }
    for (int index = 0; index < count; ++index) {
        job(index);
    }
}

void run_lanes(const Launcher& launcher, const Pass& pass, const std::function<bool(std::int64_t)>& runs,
               const std::function<void(std::int64_t)>& enqueue) {
    const std::int64_t streams = pass.options().streams;
    std::int64_t running = 0;
    for (std::int64_t stream = 0; stream < streams; ++stream) {
        running += runs(stream) ? 1 : 0;
    }
    const bool at_once = pass.has_lanes() && launcher.seconds == nullptr && running > 1;
    const std::int64_t lanes = at_once ? pass.options().lanes : 1;
    const auto run_lane = [&](int lane) {
        for (std::int64_t stream = lane; stream < streams; stream += lanes) {
            if (runs(stream)) {
                enqueue(stream);
            }
        }
    };
    run_jobs(launcher.queue, static_cast<int>(lanes), std::cref(run_lane));
}

} // namespace convoy::net
