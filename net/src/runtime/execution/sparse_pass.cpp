#include "runtime/execution/sparse_pass.hpp"

#include "runtime/accounting/cost_model.hpp"
#include "runtime/execution/lanes.hpp"
#include "runtime/inputs/sample_input.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/update_thresholds.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr std::int64_t max_radius = 4096;
constexpr std::int64_t max_period = 1'000'000'000;
constexpr float max_share = 100;

float tapered(float share, const ChangeRule& rule, double depth) {
    constexpr double full_depth = 0.4;
    return share * static_cast<float>(std::lerp(rule.taper, 1.0, std::min(depth / full_depth, 1.0)));
}

Tensor slice(const Tensor& table, std::size_t axis, Rows::Range rows) {
    return table.slice(axis, rows.first, rows.count);
}

} // namespace

SparsePass::SparsePass(Pass pass, const ChangeRule& rule, Options options)
    : pass_(std::move(pass)), streams_(pass_.options().streams), rows_(pass_), rules_(streams_), sweeps_(streams_),
      has_plain_shares_(streams_), control_(*pass_.blueprint().device, streams_ + rows_.size() - rows_.of_inputs()),
      counters_(
          pass_.blueprint().device->zeros(TensorDesc::contiguous(DType::int64, {rows_.size() + rows_.of_inputs()}))),
      inputs_(pass_, rows_, counters_), outcomes_(streams_) {
    const Schedule& schedule = pass_.schedule();
    std::vector<double> cost_before = {0};
    for (const Layer& layer : schedule.layers) {
        cost_before.push_back(cost_before.back() + cost_of(layer));
    }
    for (std::size_t step = 0; step < schedule.steps.size(); ++step) {
        if (schedule.steps[step].has_threshold(ThresholdKind::share_of_rms)) {
            const double depth = cost_before[schedule.steps[step].layer] / (cost_before.back() + 1);
            thresholded_.push_back({step, depth, std::vector<float>(streams_)});
        }
    }
    check_rule(rule);
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        set_rule(stream, rule);
    }
    plan_thresholds();
    if (options.skips_still_frames && inputs_.compares_every_input()) {
        for (std::int64_t stream = 0; stream < streams_; ++stream) {
            still_tests_.emplace_back(schedule, rows_, slice(counters_, 0, rows_.inputs(stream)),
                                      slice(thresholds_, 0, rows_.layers(stream)));
        }
    }
    choose_steps(Steps::all);
}

void SparsePass::plan_thresholds() {
    Device& device = *pass_.blueprint().device;
    const std::vector<Step>& steps = pass_.schedule().steps;
    const std::int64_t size = rows_.size() - rows_.of_inputs();
    const TensorDesc state_desc = TensorDesc::contiguous(DType::float32, {detail::UpdateThresholds::fields, size});
    const Tensor last_state = device.zeros(state_desc);
    const Tensor state = device.zeros(state_desc);
    thresholds_ = state.reshaped({state_desc.elements()}).slice(0, 0, size);

    threshold_calls_.resize(sequence_count());
    for (std::int64_t sequence = 0; size > 0 && sequence < sequence_count(); ++sequence) {
        const std::int64_t stream = stream_of(sequence);
        const Rows::Range rows = rows_.layers(stream);
        const Tensor before = slice(last_state, 1, rows), after = slice(state, 1, rows);
        std::vector<Input> subjects = {control_.tensor.slice(0, sequence, streams_ / sequence_count()),
                                       control_.tensor.slice(0, streams_ + rows.first, rows.count), before};
        for (const Step& step : steps) {
            if (step.sparsity && !step.finds_input_changes()) {
                subjects.emplace_back(pass_.bind(step.outputs[0], stream));
            }
        }
        const PlanOptions options{.mode = pass_.blueprint().options.mode};
        threshold_calls_[sequence] = {prepare(detail::UpdateThresholds(), subjects, {after}, std::nullopt, options),
                                      prepare(Copy(), {after}, {before}, std::nullopt, options)};
    }
}

void SparsePass::read_samples(const SampleInput* samples) {
    pass_.read_samples(samples);
    inputs_.forget_calls();
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        inputs_.set_radius(stream, rules_[stream].radius);
    }
}

void SparsePass::choose_steps(Steps which) {
    std::vector<Tensor> scratch(std::max<std::int64_t>(pass_.options().lanes, 1));
    std::vector<Sequence> made;
    for (std::int64_t sequence = 0; sequence < sequence_count(); ++sequence) {
        made.push_back(record(which, stream_of(sequence), scratch[pass_.lane_of(sequence)]));
    }
    sequences_ = std::move(made);
}

Sequence SparsePass::record(Steps which, std::int64_t stream, Tensor& scratch) const {
    const std::vector<Step>& steps = pass_.schedule().steps;
    std::vector<Call> calls;
    if (const SampleInput* samples = pass_.samples()) {
        if (std::optional<Call> conversion = samples->conversion(pass_, stream)) {
            calls.push_back(std::move(*conversion));
        }
    }
    std::vector<std::size_t> layers(calls.size(), 0);
    for (std::size_t step = 0; step < steps.size(); ++step) {
        if (steps[step].finds_input_changes() || !includes(which, steps[step])) {
            continue;
        }
        for (auto& [call, part] : pass_.calls(step, stream)) {
            if (std::optional<Changes>& changes = call.arguments.changes) {
                const std::int64_t first = rows_.first(step, part);
                changes->threshold = thresholds_.slice(0, first - rows_.of_inputs(), rows_.count(step, part));
                changes->recomputed = counters_.slice(0, first, rows_.count(step, part));
            }
            calls.push_back(std::move(call));
            layers.push_back(steps[step].layer);
        }
    }
    return {*pass_.blueprint().device, std::move(calls), std::move(layers), scratch};
}

void SparsePass::check_rule(const ChangeRule& rule) const {
    const std::vector<Layer>& layers = pass_.schedule().layers;
    const Graph& graph = pass_.blueprint().model.graph;
    require(rule.level >= 0 && rule.level <= 255, "the level is ", rule.level, " but must be from 0 to 255");
    require(rule.radius >= 0 && rule.radius <= max_radius, "the radius is ", rule.radius, " but must be from 0 to ",
            max_radius);
    require(rule.layer_threshold >= 0 && rule.layer_threshold <= max_share, "the layer threshold is ",
            rule.layer_threshold, " but must be from 0 to ", max_share);
    require(rule.taper >= 0 && rule.taper <= 1, "the taper is ", rule.taper, " but must be from 0 to 1");
    require(rule.refresh_period >= 0, "the refresh period is ", rule.refresh_period, " but must not be negative");
    require(rule.sweep_period == 0 || (rule.sweep_period >= Sweep::shortest_period && rule.sweep_period <= max_period),
            "the sweep period is ", rule.sweep_period, " but must be 0, or from ", Sweep::shortest_period, " to ",
            max_period);
    for (const auto& [name, share] : rule.layer_thresholds) {
        require(share >= 0 && share <= max_share, "the threshold of the layer '", name, "' is ", share,
                " but must be from 0 to ", max_share);
        // Which copies there are, and which nodes are joined, depends on the device.
        require(std::ranges::count(layers, name, &Layer::name) > 0 || name.find("/copy") != std::string::npos ||
                    std::ranges::count(graph.nodes(), name, &Node::name) > 0,
                "there is a threshold for '", name, "', which is no layer of the network");
    }
}

void SparsePass::set_rule(std::int64_t stream, const ChangeRule& rule) {
    const Schedule& schedule = pass_.schedule();
    inputs_.set_radius(stream, rule.radius);
    rules_[stream] = rule;
    has_plain_shares_[stream] = false;
    for (Thresholded& layer : thresholded_) {
        const auto own = rule.layer_thresholds.find(schedule.layers[schedule.steps[layer.step].layer].name);
        const float share = own == rule.layer_thresholds.end() ? rule.layer_threshold : own->second;
        layer.shares[stream] = tapered(share, rule, layer.depth);
    }
}

void SparsePass::note(std::int64_t stream, const FrameCounts& count) {
    if (count.changed_share > 0 || !inputs_.compares_every_input()) {
        sweeps_[stream].note_change();
    }
}

void SparsePass::prepare_frame(std::int64_t stream, FrameMode mode) {
    using detail::UpdateThresholds;
    Sweep& sweep = sweeps_[stream];
    if (mode == FrameMode::sparse) {
        const ChangeRule& rule = rules_[stream];
        const bool refreshes_sooner = rule.refresh_period > 0 && rule.refresh_period <= rule.sweep_period;
        sweep.advance(refreshes_sooner ? 0 : rule.sweep_period);
    } else if (mode != FrameMode::hold) {
        sweep.restart();
    }
    inputs_.prepare_frame(stream, mode, rules_[stream], sweep);
    control_.set(stream, 1,
                 mode == FrameMode::hold     ? UpdateThresholds::hold
                 : mode == FrameMode::sparse ? UpdateThresholds::run
                                             : UpdateThresholds::refresh);
    const bool is_plain = !sweep.covers_any_layer();
    if (is_plain && has_plain_shares_[stream]) {
        return;
    }
    has_plain_shares_[stream] = is_plain;
    for (const auto& [step, depth, shares] : thresholded_) {
        const bool is_swept = shares[stream] > 0 && sweep.covers_layer(depth);
        control_.set(streams_ + rows_.first(step, stream) - rows_.of_inputs(), rows_.count(step, stream),
                     is_swept ? refresh_threshold : shares[stream]);
    }
}

void SparsePass::run(const Launcher& launcher, std::span<const FrameMode> modes, std::span<const Tensor> frames) {
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        prepare_frame(stream, modes[stream]);
    }
    inputs_.send(launcher.queue);
    control_.send(launcher.queue);
    std::ranges::transform(modes, outcomes_.begin(),
                           [](FrameMode mode) { return mode == FrameMode::hold ? Outcome::skipped : Outcome::ran; });
    if (!runs_streams_apart()) {
        run_batch(launcher, modes, frames);
        return;
    }
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        if (modes[stream] == FrameMode::hold) {
            inputs_.hold(launcher, stream);
        }
    }
    for_each_stream(
        launcher, pass_, [&](std::int64_t stream) { return modes[stream] != FrameMode::hold; },
        [&](std::int64_t stream) { outcomes_[stream] = run_stream(launcher, stream, modes[stream], frames); });
}

void SparsePass::run_batch(const Launcher& launcher, std::span<const FrameMode> modes, std::span<const Tensor> frames) {
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        if (modes[stream] == FrameMode::probe) {
            inputs_.probe(launcher, stream);
        }
    }
    if (frames.empty()) {
        inputs_.publish(launcher, modes, threshold_calls_[0]);
    } else {
        inputs_.publish(launcher, frames);
        launcher.enqueue(threshold_calls_[0], 0);
    }
    launcher.replay(sequence());
}

SparsePass::Outcome SparsePass::run_stream(const Launcher& launcher, std::int64_t stream, FrameMode mode,
                                           std::span<const Tensor> frames) {
    StillFrameTest* const test = still_tests_.empty() ? nullptr : &still_tests_[stream];
    if (mode == FrameMode::probe) {
        inputs_.probe(launcher, stream);
    }
    if (test != nullptr) {
        test->before_input_test(launcher.queue);
    }
    frames.empty() ? inputs_.publish(launcher, stream) : inputs_.publish(launcher, frames);
    launcher.enqueue(threshold_calls_[stream], 0);
    if (test != nullptr) {
        test->after_input_test(launcher.queue);
        if (mode == FrameMode::sparse && test->is_still()) {
            return Outcome::skipped;
        }
        test->note_run();
    }
    launcher.replay(sequences_[stream]);
    return Outcome::ran;
}

void SparsePass::prime_and_probe(const Launcher& launcher, std::span<const FrameMode> modes) {
    const auto compares = [](FrameMode mode) { return mode == FrameMode::probe || mode == FrameMode::prime; };
    if (std::ranges::none_of(modes, compares)) {
        return;
    }
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        inputs_.prepare_frame(stream, compares(modes[stream]) ? modes[stream] : FrameMode::hold, rules_[stream], {});
    }
    inputs_.send(launcher.queue);
    inputs_.prime_and_probe(launcher, modes);
}

} // namespace convoy::net
