#include "runner/sparse_pass.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/update_thresholds.hpp>

#include <algorithm>
#include <limits>

namespace convoy::net {
namespace {

constexpr std::int64_t max_radius = 4096;
constexpr float max_share = 100;

void check_rule(const ChangeRule& rule, const std::vector<Layer>& layers, const Graph& graph) {
    require(rule.level >= 0 && rule.level <= 255, "the level is ", rule.level, " but must be from 0 to 255");
    require(rule.radius >= 0 && rule.radius <= max_radius, "the radius is ", rule.radius, " but must be from 0 to ",
            max_radius);
    require(rule.layer_threshold >= 0 && rule.layer_threshold <= max_share, "the layer threshold is ",
            rule.layer_threshold, " but must be from 0 to ", max_share);
    require(rule.refresh_period >= 0, "the refresh period is ", rule.refresh_period, " but must not be negative");
    for (const auto& [name, share] : rule.layer_thresholds) {
        require(share >= 0 && share <= max_share, "the threshold of the layer '", name, "' is ", share,
                " but must be from 0 to ", max_share);
        // Which copies there are, and which nodes are joined, depends on the device.
        require(std::ranges::count(layers, name, &Layer::name) > 0 || name.find("/copy") != std::string::npos ||
                    std::ranges::count(graph.nodes(), name, &Node::name) > 0,
                "there is a threshold for '", name, "', which is no layer of the network");
    }
}

/// A step of exactly `level` is no change, so this leaves room for the rounding of two samples to the type.
float input_threshold(float level, float range, DType dtype) {
    const float slack = dtype == DType::float32 ? 1.0F / 512 : dtype == DType::float16 ? 0.25F : 0.5F;
    return level > 0 ? (level + slack) / 255 * range : 0;
}

bool finds_input_changes(const Step& step) { return step.has_threshold(ThresholdKind::input_level); }

void run_unless_held(const Launcher& launcher, const Call& call, std::size_t layer, Move move) {
    if (move != Move::hold) {
        launcher.enqueue(call, layer);
    } else if (call.arguments.changes) {
        launcher.queue.fill_span(call.arguments.changes->output, 0);
    }
}

} // namespace

Rows::Rows(const Schedule& schedule, std::int64_t streams)
    : streams_(streams), firsts_(schedule.steps.size()), images_(schedule.steps.size()) {
    for (const bool inputs : {true, false}) {
        of_inputs_ = size_;
        for (std::size_t index = 0; index < firsts_.size(); ++index) {
            if (const Step& step = schedule.steps[index]; step.sparsity && finds_input_changes(step) == inputs) {
                images_[index] = step.outputs[0].desc.shape[0];
                firsts_[index] = std::exchange(size_, size_ + images_[index] * streams);
            }
        }
    }
}

SparsePass::Table::Table(Device& device, std::int64_t size)
    : tensor(device.zeros(TensorDesc::contiguous(DType::float32, {size}))), values(size) {}

void SparsePass::Table::set(std::int64_t first, std::int64_t count, float value) {
    for (float& entry : std::span(values).subspan(first, count)) {
        changed |= std::exchange(entry, value) != value;
    }
}

void SparsePass::Table::send(Stream& queue) {
    if (changed) {
        queue.write_span(tensor, values.data());
        changed = false;
    }
}

SparsePass::SparsePass(Pass pass, const ChangeRule& rule, bool takes_turns)
    : pass_(std::move(pass)), streams_(pass_.options().streams), takes_turns_(takes_turns),
      rows_(pass_.schedule(), streams_), rules_(streams_, ChangeRule{.radius = -1}),
      control_(*pass_.blueprint().device, 2 * rows_.of_inputs() + streams_),
      shares_(*pass_.blueprint().device, rows_.size() - rows_.of_inputs()),
      counters_(
          pass_.blueprint().device->zeros(TensorDesc::contiguous(DType::int64, {rows_.size() + rows_.of_inputs()}))) {
    for (std::size_t step = 0; step < pass_.schedule().steps.size(); ++step) {
        if (finds_input_changes(pass_.schedule().steps[step])) {
            detections_.push_back({step, {}, std::vector<Call>(streams_), std::vector<Call>(streams_)});
        }
    }
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        set_rule(stream, rule);
    }
    sequence_ = record();
}

Sequence SparsePass::record() {
    Device& device = *pass_.blueprint().device;
    const std::vector<Step>& steps = pass_.schedule().steps;
    const std::int64_t size = rows_.size() - rows_.of_inputs();
    const TensorDesc state_desc = TensorDesc::contiguous(DType::float32, {detail::UpdateThresholds::fields, size});
    const Tensor last_state = device.zeros(state_desc);
    const Tensor state = device.zeros(state_desc);
    const Tensor thresholds = state.reshaped({state_desc.elements()});

    std::vector<Input> subjects = {control_.tensor.slice(0, 2 * rows_.of_inputs(), streams_), shares_.tensor,
                                   last_state};
    for (const Step& step : steps) {
        if (step.sparsity && !finds_input_changes(step)) {
            subjects.emplace_back(pass_.bind(step.outputs[0], all_streams));
        }
    }
    std::vector<Call> calls;
    if (size > 0) {
        const PlanOptions options{.mode = pass_.blueprint().options.mode};
        calls = {prepare(detail::UpdateThresholds(), subjects, {state}, std::nullopt, options),
                 prepare(Copy(), {state}, {last_state}, std::nullopt, options)};
    }
    std::vector<std::size_t> layers(calls.size(), 0);
    call_streams_.assign(calls.size(), all_streams);
    for (std::size_t step = 0; step < steps.size(); ++step) {
        if (finds_input_changes(steps[step])) {
            continue;
        }
        for (auto& [call, stream] : pass_.calls_for_all(step, takes_turns_ && steps[step].visits_every_pixel())) {
            if (std::optional<Changes>& changes = call.arguments.changes) {
                const std::int64_t first = rows_.first(step, stream);
                changes->threshold = thresholds.slice(0, first - rows_.of_inputs(), rows_.count(step, stream));
                changes->recomputed = counters_.slice(0, first, rows_.count(step, stream));
            }
            calls.push_back(std::move(call));
            layers.push_back(steps[step].layer);
            call_streams_.push_back(stream);
        }
    }
    Tensor scratch;
    return {device, std::move(calls), std::move(layers), scratch};
}

Call SparsePass::detection_call(std::size_t step, std::int64_t stream, std::int64_t radius, bool probes) const {
    Call call = pass_.call(step, stream, radius);
    if (std::optional<Changes>& changes = call.arguments.changes) {
        const std::int64_t first = rows_.first(step, stream);
        const std::int64_t count = rows_.count(step, stream);
        changes->threshold = control_.tensor.slice(0, first + (probes ? rows_.of_inputs() : 0), count);
        changes->recomputed = counters_.slice(0, first + (probes ? rows_.size() : 0), count);
        call.arguments.scratch =
            pass_.blueprint().device->empty(TensorDesc::contiguous(DType::uint8, {call.plan->scratch_bytes()}));
    }
    return call;
}

const std::string& SparsePass::detection_kernel(std::size_t step) const {
    return std::ranges::find(detections_, step, &Detection::step)->each[0].plan->kernel_name();
}

void SparsePass::set_radius(std::int64_t stream, std::int64_t radius) {
    for (Detection& detection : detections_) {
        detection.each[stream] = detection_call(detection.step, stream, radius, false);
        detection.probes[stream] = detection_call(detection.step, stream, radius, true);
        detection.elsewhere = {};
    }
    rules_[stream].radius = radius;
    if (std::ranges::count(rules_, radius, &ChangeRule::radius) == streams_) {
        for (Detection& detection : detections_) {
            detection.all = detection_call(detection.step, all_streams, radius, false);
        }
        shared_radius_ = radius;
    }
}

void SparsePass::set_rule(std::int64_t stream, const ChangeRule& rule) {
    const Schedule& schedule = pass_.schedule();
    check_rule(rule, schedule.layers, pass_.blueprint().model.graph);
    if (rule.radius != rules_[stream].radius) {
        set_radius(stream, rule.radius);
    }
    rules_[stream] = rule;
    for (std::size_t step = 0; step < schedule.steps.size(); ++step) {
        if (schedule.steps[step].has_threshold(ThresholdKind::share_of_rms)) {
            const auto own = rule.layer_thresholds.find(schedule.layers[schedule.steps[step].layer].name);
            shares_.set(rows_.first(step, stream) - rows_.of_inputs(), rows_.count(step, stream),
                        own == rule.layer_thresholds.end() ? rule.layer_threshold : own->second);
        }
    }
}

void SparsePass::send_tables(Stream& queue, std::span<const Move> moves) {
    const float range = pass_.blueprint().model.input.range();
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        const Move move = moves[stream];
        control_.set(2 * rows_.of_inputs() + stream, 1,
                     move == Move::hold     ? detail::UpdateThresholds::hold
                     : move == Move::sparse ? detail::UpdateThresholds::run
                                            : detail::UpdateThresholds::refresh);
        for (const Detection& detection : detections_) {
            const DType dtype = pass_.schedule().steps[detection.step].outputs[0].desc.dtype;
            const float level = input_threshold(rules_[stream].level, range, dtype);
            const std::int64_t first = rows_.first(detection.step, stream);
            const std::int64_t count = rows_.count(detection.step, stream);
            control_.set(first, count,
                         move == Move::hold     ? std::numeric_limits<float>::infinity()
                         : move == Move::sparse ? level
                                                : refresh_threshold);
            control_.set(rows_.of_inputs() + first, count, level);
        }
    }
    control_.send(queue);
    shares_.send(queue);
}

void SparsePass::probe(const Launcher& launcher, std::int64_t stream) const {
    for (const Detection& detection : detections_) {
        launcher.enqueue(detection.probes[stream], pass_.schedule().steps[detection.step].layer);
    }
}

void SparsePass::detect(const Launcher& launcher, std::span<const Move> moves) const {
    // One call compares the held streams too.
    bool at_once = !takes_turns_ && 2 * std::ranges::count(moves, Move::hold) < streams_;
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        at_once &= moves[stream] == Move::hold || rules_[stream].radius == shared_radius_;
    }
    for (const Detection& detection : detections_) {
        const std::size_t layer = pass_.schedule().steps[detection.step].layer;
        if (at_once && detection.all.plan) {
            launcher.enqueue(detection.all, layer);
            continue;
        }
        for (std::int64_t stream = 0; stream < streams_; ++stream) {
            run_unless_held(launcher, detection.each[stream], layer, moves[stream]);
        }
    }
}

void SparsePass::detect_in(const Launcher& launcher, std::span<const Tensor> frames) {
    for (Detection& detection : detections_) {
        const std::size_t layer = pass_.schedule().steps[detection.step].layer;
        const Tensor& frame = frames[layer];
        Call& call = detection.elsewhere;
        if (!call.plan || call.arguments.inputs[0].desc() != frame.desc()) {
            const Arguments& usual = detection.each[0].arguments;
            call = prepare(DetectChanges({.radius = rules_[0].radius}), {frame}, usual.outputs, usual.changes,
                           {.mode = pass_.blueprint().options.mode});
        }
        call.arguments.inputs[0] = frame;
        launcher.enqueue(call, layer);
    }
}

void SparsePass::run(const Launcher& launcher, std::span<const Move> moves, std::span<const Tensor> frames) {
    send_tables(launcher.queue, moves);
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        if (moves[stream] == Move::probe) {
            probe(launcher, stream);
        }
    }
    if (frames.empty()) {
        detect(launcher, moves);
    } else {
        detect_in(launcher, frames);
    }
    if (!takes_turns_ || std::ranges::count(moves, Move::hold) == 0) {
        launcher.replay(sequence());
        return;
    }
    for (std::size_t index = 0; index < call_streams_.size(); ++index) {
        const std::int64_t stream = call_streams_[index];
        run_unless_held(launcher, sequence().recording->calls()[index], sequence().layers[index],
                        stream == all_streams ? Move::sparse : moves[stream]);
    }
}

void SparsePass::watch_inputs(const Launcher& launcher, std::span<const Move> moves) {
    for (std::int64_t stream = 0; stream < streams_; ++stream) {
        if (moves[stream] == Move::probe) {
            send_tables(launcher.queue, moves);
            probe(launcher, stream);
        } else if (moves[stream] == Move::prime) {
            send_tables(launcher.queue, moves);
            for (const Detection& detection : detections_) {
                launcher.enqueue(detection.each[stream], pass_.schedule().steps[detection.step].layer);
            }
        }
    }
}

} // namespace convoy::net
