#include "tuning/evaluator.hpp"

#include "control/rule_scale.hpp"
#include "runtime/accounting/cost_model.hpp"
#include "tuning/moving_boxes.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {
namespace net {
namespace {

constexpr double usual_cost = 5e12;
constexpr double least_budget = 80;
constexpr double most_budget = 4000;
constexpr double most_bytes_of_references = 1 << 30;
/// Errors build up over the first frames of a stream, which would flatter a rule.
constexpr std::int64_t settling_frames = 20;
/// A box counts when it has changed over so many frames, as between two audits.
constexpr std::int64_t frames_between_looks = 16;

double output_bytes(const Graph& graph) {
    double bytes = 1;
    for (const Port& output : graph.outputs()) {
        bytes += sizeof(float) * double(element_count(graph.shape(output.value)));
    }
    return bytes;
}

double dense_cost(const Network& network) {
    double cost = 1;
    for (const Layer& layer : network.layers()) {
        cost += cost_of(layer);
    }
    return cost;
}

/// So that the runner can time it on any device.
void run_alone(Runner& runner) {
    runner.synchronize();
    runner.run();
    runner.synchronize();
}

} // namespace

double budget_of(const Network& network, const TuningOptions& options) {
    require(options.effort >= 0.01 && options.effort <= 1000, "the effort is ", options.effort,
            " but must be from 0.01 to 1000");
    return options.effort * std::clamp(usual_cost / dense_cost(network), least_budget, most_budget);
}

Evaluator::Evaluator(const Network& network, std::span<const Clip> clips, Measure measure, double budget,
                     std::function<void(double)> progress)
    : network_(network), measure_(measure), budget_(budget), progress_(std::move(progress)),
      runner_(network, ChangeRule::lossless().without_back_off()) {
    if (measure == Measure::boxes) {
        detector_.emplace(runner_, detail::boxes_to_compare);
    }
    prepare(clips);
}

void Evaluator::prepare(std::span<const Clip> clips) {
    double frames = 0;
    for (const Clip& clip : clips) {
        frames += double(clip.size());
    }
    const double fitting = detector_ ? frames : most_bytes_of_references / output_bytes(network_.model().graph);
    const double affordable = std::min(budget_ / (counts_disagreements(measure_) ? 4 : 8), fitting);
    const std::int64_t step = std::llround(std::ceil(frames / std::max(affordable, 1.0)));

    Runner dense(network_);
    std::optional<Detector> detector;
    if (detector_) {
        detector.emplace(dense, detail::boxes_to_compare);
    }
    for (const Clip& clip : clips) {
        Prepared& prepared = clips_.emplace_back(Prepared{clip, 2 * std::ssize(clip) / 3});
        const auto refer_to = [&](std::int64_t first, std::int64_t end) {
            for (std::int64_t frame = end - 1; frame >= first; frame -= step) {
                clip[frame](dense);
                run_alone(dense);
                prepared.references[frame] =
                    detector ? Reference{.boxes = detector->detect(dense.queue())} : Reference{dense.outputs()};
                spend(1);
            }
        };
        if (detector) {
            refer_to(0, 1);
        }
        refer_to(std::min(settling_frames, prepared.seen / 3), prepared.seen);
        refer_to(prepared.seen, std::ssize(clip));
    }
    dense_seconds_ = dense.statistics().dense_seconds;
}

const std::vector<Detection>& Evaluator::Prepared::earlier_boxes(std::int64_t frame) const {
    const auto later = references.upper_bound(frame - frames_between_looks);
    return (later == references.begin() ? later : std::prev(later))->second.boxes;
}

double Evaluator::usual_largest_box() const {
    std::vector<double> sizes;
    for (const Prepared& clip : clips_) {
        for (const auto& [frame, reference] : clip.references) {
            const double size = frame < clip.seen ? largest_moving_box(clip.earlier_boxes(frame), reference.boxes) : 0;
            if (size > 0) {
                sizes.push_back(size);
            }
        }
    }
    std::ranges::sort(sizes);
    return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

void Evaluator::spend(double dense_frames) {
    spent_ += dense_frames;
    if (progress_) {
        progress_(std::min(spent_ / budget_, 1.0));
    }
}

Evaluator::Result Evaluator::run(const ChangeRule& rule, const Stretch& stretch, std::int64_t counted,
                                 std::int64_t scored) {
    const Prepared& clip = clips_[stretch.clip];
    runner_.reset();
    runner_.stream(0).set_rule(rule.without_back_off());
    Result result{
        .outcome = {.frames = stretch.end - std::max(scored, stretch.first), .agreement = {.measure = measure_}}};
    for (std::int64_t frame = stretch.first; frame < stretch.end; ++frame) {
        if (frame == counted) {
            runner_.clear_statistics();
        }
        clip.frames[frame](runner_);
        stretch.is_timed ? run_alone(runner_) : runner_.run();
        spend(0);
        const auto found = clip.references.find(frame);
        if (frame < scored || found == clip.references.end()) {
            continue;
        }
        const auto& [outputs, boxes] = found->second;
        if (detector_) {
            result.outcome.agreement +=
                compare_changed_boxes(clip.earlier_boxes(frame), boxes, detector_->detect(runner_.queue()));
        } else {
            result.outcome.agreement += compare_outputs(network_.model(), measure_, outputs, runner_.outputs());
        }
    }
    const Statistics statistics = runner_.statistics();
    for (const LayerStatistics& entry : statistics.layers) {
        result.cost += entry.work_share * cost_of(entry.layer);
    }
    result.cost /= dense_cost(network_);
    result.outcome.work_share = statistics.work_share;
    if (statistics.seconds && dense_seconds_) {
        result.outcome.time_share = *statistics.seconds / *dense_seconds_;
    }
    // Even a frame in which nothing changes takes some time.
    spend(1 + double(stretch.end - stretch.first - 1) * (result.cost + 0.01));
    return result;
}

Evaluator::Result Evaluator::run_seen(const ChangeRule& rule, std::size_t clip) {
    return run(rule, {clip, 0, clips_[clip].seen, true}, 1, 0);
}

Evaluator::Result Evaluator::run_held_out(const ChangeRule& rule, std::size_t clip) {
    const std::int64_t seen = clips_[clip].seen;
    return run(rule, {clip, 0, std::ssize(clips_[clip].frames), true}, seen, seen);
}

Evaluator::Score Evaluator::score(const ChangeRule& rule, std::int64_t frames) {
    Score mean;
    for (std::size_t clip = 0; clip < clips(); ++clip) {
        const std::int64_t end = clips_[clip].seen;
        const std::int64_t first = std::max<std::int64_t>(end - frames, 0);
        const Result result =
            run(rule, {clip, first, end}, first + 1, first + std::min(settling_frames, (end - first) / 3));
        mean.cost += result.cost / double(clips());
        mean.risk += result.outcome.agreement.risk.mean() / double(clips());
    }
    return mean;
}

} // namespace net

std::int64_t frames_to_tune(const Network& network, const TuningOptions& options) {
    return std::max<std::int64_t>(
        std::llround(std::clamp(net::budget_of(network, options) / 3, 90 * std::min(options.effort, 1.0), 1e6)),
        least_frames_to_tune);
}

} // namespace convoy
