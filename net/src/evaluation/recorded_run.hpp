#pragma once

#include "evaluation/boxes.hpp"

#include <convoy/net/evaluation.hpp>
#include <convoy/net/frame_rate_limit.hpp>

#include <set>

namespace convoy::net {

/// A frame that ran.
struct RecordedFrame {
    std::int64_t number = 0;
    double seconds = 0;
    std::vector<ScoredBox> boxes; ///< In the source's pixels.
};

/// One way to run a detector on a source, which keeps each frame's boxes and time.
class RecordedRun {
public:
    RecordedRun(const Network& network, const RuleChoice& rule, std::optional<double> fps,
                const DetectionOptions& detection);

    /// Runs the frame, unless the limit on the rate passes over it. Only boxes of those classes are kept.
    void offer(std::int64_t number, const EvaluationFrame& frame, const std::set<std::int64_t>& classes);
    const std::vector<RecordedFrame>& frames() const { return frames_; }
    const InputFormat& format() const { return runner_.network().model().input; }
    /// In dense frames, with the audits.
    double work();

private:
    /// Gives the seconds to the decoded boxes.
    double run(const EvaluationFrame& frame);

    Runner runner_;
    Detector detector_;
    std::optional<FrameRateLimit> limit_;
    std::vector<RecordedFrame> frames_;
};

} // namespace convoy::net
