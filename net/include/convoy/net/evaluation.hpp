#pragma once

#include <convoy/net/rule_choice.hpp>
#include <convoy/net/tuning.hpp>

#include <map>

namespace convoy {

/// COCO's measures for boxes, from 0 to 1. One is unset when no true box falls under it.
struct BoxAccuracy {
    /// The mean over the classes and the IoUs from 0.5 to 0.95; at two of those; and for each size of box.
    std::optional<double> ap, ap50, ap75, ap_small, ap_medium, ap_large;
    /// The recall with so many boxes of a class in a frame, and with 100 for each size.
    std::optional<double> ar1, ar10, ar100, ar_small, ar_medium, ar_large;
    /// `ap` for each class that has true boxes.
    std::map<std::int64_t, double> class_ap;
};

struct EvaluationOptions {
    /// COCO JSON or MOT text. Without it, the dense run's boxes that score over 0.4 are the truth.
    std::string truth;
    /// Each rule runs at each limit on the frames a second. An unset limit takes every frame.
    std::vector<RuleChoice> rules = {{}};
    std::vector<std::optional<double>> fps = {std::nullopt};
    /// Its `classes` are those that are judged. The threshold is 0.001 unless it is set.
    DetectionOptions detection;
    /// Empty takes the model's own.
    std::vector<std::string> class_names;
    /// The pictures to come, if they are known. A COCO file that has none of them is then refused at once.
    std::vector<std::string> files;
};

/// One frame of the source. Every frame is given, whatever the limits on the rate.
struct EvaluationFrame {
    FrameUpload upload;
    /// Of the picture, in whose pixels the truth is. Zero for a tensor.
    std::int64_t width = 0, height = 0;
    /// In seconds, for the limits on the rate.
    double time = 0;
    /// The picture's path, by which a COCO file finds it.
    std::string file;
};

/// Work and time are means over all of the source's frames, those that did not run included.
struct EvaluatedRun {
    std::string name;
    std::optional<double> fps;
    std::int64_t frames_run = 0;
    /// With audits, as a share of the dense run's.
    double total_work_share = 1;
    /// In the network, to the decoded boxes.
    double seconds_per_frame = 0;
    BoxAccuracy accuracy;
    /// The `ap` of frame skipping at the same work, between its two nearest runs.
    std::optional<double> skipping_ap;
};

struct EvaluationReport {
    std::string truth;
    std::int64_t frames = 0, judged_frames = 0, true_boxes = 0;
    /// One for each of the model's classes.
    std::vector<std::string> labels;
    /// The dense run, and then the others.
    std::vector<EvaluatedRun> runs;
    /// The dense run on every Nth frame, for growing N. Empty unless a run has a change rule or a limit on the rate.
    std::vector<EvaluatedRun> skipping;
    /// What was left out or assumed, as sentences for the user.
    std::vector<std::string> notes;
};

/// Runs a detector on one source in several ways, and scores each against the truth. A frame that a run does not take
/// gets the last boxes, each moved on at its last speed.
class Evaluation {
public:
    /// The dense run is that of `reference`: the same network, or the same model in another precision. It reads the
    /// truth.
    Evaluation(const Network& network, const Network& reference, const EvaluationOptions& options = {});
    Evaluation(Evaluation&&) noexcept;
    Evaluation& operator=(Evaluation&&) noexcept;
    ~Evaluation();

    /// The source's next frames. Each run takes all of them in turn, so some dozens at once give truer times than one.
    /// After a failure the evaluation is of no further use.
    void add(std::span<const EvaluationFrame> frames);
    /// Of the frames so far. It throws if they have no true box.
    EvaluationReport report();

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

std::string to_json(const EvaluationReport& report);
/// A plot of AP against work.
std::string to_svg(const EvaluationReport& report);

} // namespace convoy
