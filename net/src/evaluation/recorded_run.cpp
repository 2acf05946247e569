#include "evaluation/recorded_run.hpp"

#include <chrono>

namespace convoy::net {

RecordedRun::RecordedRun(const Network& network, const RuleChoice& rule, std::optional<double> fps,
                         const DetectionOptions& detection)
    : runner_(network, rule.runner_options(network)), detector_(runner_, detection), limit_(fps) {}

double RecordedRun::run(const EvaluationFrame& frame) {
    frame.upload(runner_);
    runner_.synchronize();
    const auto start = std::chrono::steady_clock::now();
    runner_.run();
    detector_.decode(runner_.queue());
    runner_.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void RecordedRun::offer(std::int64_t number, const EvaluationFrame& frame, const std::set<std::int64_t>& classes) {
    if (limit_ && !limit_->takes(frame.time)) {
        return;
    }
    if (frames_.empty()) { // So that no time is that of a cold start.
        run(frame);
        detector_.detect(runner_.queue());
        runner_.reset();
        runner_.clear_statistics();
    }
    RecordedFrame recorded{number, run(frame)};
    for (const Detection& object : in_source(detector_.detect(runner_.queue()), format(), frame.width, frame.height)) {
        if (classes.contains(object.class_index)) {
            recorded.boxes.push_back({static_cast<std::int32_t>(object.class_index), object.score, object.box});
        }
    }
    recorded.boxes.shrink_to_fit();
    frames_.push_back(std::move(recorded));
}

double RecordedRun::work() {
    const Statistics statistics = runner_.statistics();
    return statistics.work_share * double(statistics.frames) +
           (statistics.audits ? statistics.audits->dense_frames : 0);
}

} // namespace convoy::net
