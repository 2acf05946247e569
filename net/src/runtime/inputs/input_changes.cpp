#include "runtime/inputs/input_changes.hpp"

#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/mark_changes.hpp>

#include <algorithm>
#include <limits>

namespace convoy::net {
namespace {

using detail::MarkChanges;

constexpr float infinity = std::numeric_limits<float>::infinity();

/// A step of exactly `level` is no change, so this leaves room for the rounding of two samples to the type.
float input_threshold(float level, float range, DType dtype) {
    const float slack = dtype == DType::float16 ? 0.25F : dtype == DType::bfloat16 ? 0.5F : 1.0F / 512;
    return level <= 0 ? 0 : dtype == DType::uint8 ? level + slack : (level + slack) / 255 * range;
}

MarkChanges marking_for(const InputFormat& format, DType published) {
    if (published == DType::uint8) {
        return MarkChanges({.range = 255, .of_samples = true});
    }
    const std::int64_t channels = std::clamp<std::int64_t>(format.channels, 1, 3);
    float black = 0;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
        black -= format.mean[channel] / format.deviation[channel] / static_cast<float>(channels);
    }
    return MarkChanges({.black = black, .range = format.range()});
}

} // namespace

InputChanges::InputChanges(const Pass& pass, const Rows& rows, Tensor counters)
    : pass_(pass), rows_(rows), counters_(std::move(counters)),
      control_(*pass.blueprint().device, (2 + MarkChanges::fields) * rows.of_inputs()),
      scratch_(std::max<std::int64_t>(pass.options().lanes, 1)), streams_(pass.options().streams) {
    for (std::size_t step = 0; step < pass.schedule().steps.size(); ++step) {
        if (pass.schedule().steps[step].finds_input_changes()) {
            Shape shape = pass.schedule().steps[step].outputs[0].desc.shape;
            shape[0] = rows.count(step, all_streams);
            inputs_.push_back({.step = step,
                               .marks = pass.blueprint().device->zeros(mask_desc(shape)),
                               .each = std::vector<Calls>(streams_.size()),
                               .probes = std::vector<Calls>(streams_.size())});
        }
    }
}

const std::string& InputChanges::kernel_name(std::size_t step) const {
    return std::ranges::find(inputs_, step, &Image::step)->each[0].publish.plan->kernel_name();
}

void InputChanges::share_scratch(Call& call, std::int64_t stream) {
    Tensor& scratch = scratch_[pass_.lane_of(stream)];
    if (!scratch || scratch.desc().span_bytes() < call.plan->scratch_bytes()) {
        scratch = pass_.blueprint().device->empty(TensorDesc::contiguous(DType::uint8, {call.plan->scratch_bytes()}));
    }
    call.arguments.scratch = scratch;
}

InputChanges::Calls InputChanges::calls_for(const Image& image, std::int64_t stream, std::int64_t radius, bool probes) {
    Calls calls{.publish = pass_.call(image.step, stream, radius)};
    Arguments& arguments = calls.publish.arguments;
    if (!arguments.changes) {
        return calls;
    }
    const std::int64_t first = rows_.first(image.step, stream);
    const std::int64_t count = rows_.count(image.step, stream);
    const Tensor marks = image.marks.slice(0, stream == all_streams ? 0 : stream * count, count);
    arguments.inputs.push_back(marks);
    arguments.changes->threshold = control_.tensor.slice(0, first + (probes ? rows_.of_inputs() : 0), count);
    arguments.changes->recomputed = counters_.slice(0, first + (probes ? rows_.size() : 0), count);

    const Tensor settings =
        control_.tensor.slice(0, 2 * rows_.of_inputs() + first * MarkChanges::fields, count * MarkChanges::fields)
            .reshaped({count, MarkChanges::fields});
    calls.mark.arguments = {.inputs = {arguments.inputs[0], arguments.outputs[0], settings}, .outputs = {marks}};
    const Blueprint& blueprint = pass_.blueprint();
    calls.mark.plan = stream != all_streams ? image.each[0].mark.plan : nullptr;
    if (!calls.mark.plan) {
        calls.mark.plan =
            blueprint.device->plan(marking_for(blueprint.model.input, arguments.outputs[0].dtype()),
                                   {arguments.inputs[0].desc(), arguments.outputs[0].desc(), settings.desc()},
                                   {marks.desc()}, {.mode = blueprint.options.mode});
    }
    share_scratch(calls.mark, stream);
    share_scratch(calls.publish, stream);
    return calls;
}

void InputChanges::set_radius(std::int64_t stream, std::int64_t radius) {
    if (radius == streams_[stream].radius) {
        return;
    }
    for (Image& image : inputs_) {
        image.each[stream] = calls_for(image, stream, radius, false);
        image.probes[stream] = calls_for(image, stream, radius, true);
        image.elsewhere = {};
    }
    streams_[stream].radius = radius;
    if (!pass_.has_lanes() && std::ranges::count(streams_, radius, &StreamState::radius) == std::ssize(streams_)) {
        const auto takes_all = [&](const Image& image) {
            return bool(pass_.call(image.step, all_streams, radius).plan);
        };
        shared_radius_ = std::ranges::all_of(inputs_, takes_all) ? radius : -1;
    }
}

void InputChanges::forget_calls() {
    for (Image& image : inputs_) {
        image.each[0] = {};
    }
    for_all_.clear();
    shared_radius_ = -1;
    for (StreamState& state : streams_) {
        state.radius = -1;
    }
}

void InputChanges::prepare_frame(std::int64_t stream, FrameMode mode, const ChangeRule& rule, const Sweep& sweep) {
    const bool adapts = rule.adaptive && rule.level > 0;
    const float marking_level = adapts && (mode == FrameMode::sparse || mode == FrameMode::probe) ? rule.level : 0;
    streams_[stream].wants_marks = marking_level > 0;
    for (const Image& image : inputs_) {
        const TensorDesc& published = image.each[stream].publish.arguments.outputs[0].desc();
        const float threshold =
            adapts ? infinity : input_threshold(rule.level, pass_.blueprint().model.input.range(), published.dtype);
        const std::int64_t first = rows_.first(image.step, stream);
        const std::int64_t count = rows_.count(image.step, stream);
        control_.set(first, count,
                     mode == FrameMode::hold     ? infinity
                     : mode == FrameMode::sparse ? threshold
                                                 : refresh_threshold);
        control_.set(rows_.of_inputs() + first, count, mode == FrameMode::probe ? threshold : infinity);

        const Sweep::Range cells = mode == FrameMode::sparse && rule.level > 0
                                       ? sweep.cells(MarkChanges::cell_count(published.shape))
                                       : Sweep::Range{};
        streams_[stream].wants_marks |= cells.end > cells.first;
        for (std::int64_t row = first; row < first + count; ++row) {
            const std::int64_t settings = 2 * rows_.of_inputs() + row * MarkChanges::fields;
            control_.set(settings + MarkChanges::level, 1, marking_level);
            control_.set(settings + MarkChanges::first_cell, 1, static_cast<float>(cells.first));
            control_.set(settings + MarkChanges::end_cell, 1, static_cast<float>(cells.end));
        }
    }
}

bool InputChanges::takes_marks(std::int64_t stream) {
    StreamState& state = streams_[stream];
    return std::exchange(state.has_marks, state.wants_marks) || state.wants_marks;
}

void InputChanges::enqueue(const Launcher& launcher, const Image& image, const Calls& calls, bool marks) const {
    const std::size_t layer = pass_.schedule().steps[image.step].layer;
    if (marks) {
        launcher.enqueue(calls.mark, layer);
    }
    launcher.enqueue(calls.publish, layer);
}

void InputChanges::publish(const Launcher& launcher, std::int64_t stream) {
    const bool marks = takes_marks(stream);
    for (const Image& image : inputs_) {
        enqueue(launcher, image, image.each[stream], marks);
    }
}

void InputChanges::probe(const Launcher& launcher, std::int64_t stream) {
    const bool marks = takes_marks(stream);
    for (const Image& image : inputs_) {
        enqueue(launcher, image, image.probes[stream], marks);
    }
}

bool InputChanges::can_take_all(std::span<const FrameMode> modes) const {
    for (std::size_t stream = 0; stream < streams_.size(); ++stream) {
        if (modes[stream] != FrameMode::hold && streams_[stream].radius != shared_radius_) {
            return false;
        }
    }
    return shared_radius_ >= 0 && !inputs_.empty();
}

void InputChanges::enqueue_for_all(const Launcher& launcher, bool probes, std::span<const Call> beside) {
    bool marks = false;
    for (std::int64_t stream = 0; stream < std::ssize(streams_); ++stream) {
        marks |= takes_marks(stream);
    }
    const std::tuple key(shared_radius_, probes, marks, beside.size());
    auto recorded = for_all_.find(key);
    if (recorded == for_all_.end()) {
        std::vector<Call> calls;
        std::vector<std::size_t> layers;
        for (const Image& image : inputs_) {
            const Calls own = calls_for(image, all_streams, shared_radius_, probes);
            calls.insert(calls.end(), marks ? 1 : 0, own.mark);
            calls.push_back(own.publish);
            layers.resize(calls.size(), pass_.schedule().steps[image.step].layer);
        }
        calls.insert(calls.end(), beside.begin(), beside.end());
        layers.resize(calls.size(), 0);
        Device& device = *pass_.blueprint().device;
        recorded = for_all_.try_emplace(key, device, std::move(calls), std::move(layers), scratch_[0]).first;
    }
    launcher.replay(recorded->second);
}

void InputChanges::publish(const Launcher& launcher, std::span<const FrameMode> modes, std::span<const Call> beside) {
    // However many streams are held: clearing their masks would take a launch for each.
    if (can_take_all(modes)) {
        enqueue_for_all(launcher, false, beside);
        return;
    }
    for (std::int64_t stream = 0; stream < std::ssize(streams_); ++stream) {
        modes[stream] == FrameMode::hold ? hold(launcher, stream) : publish(launcher, stream);
    }
    launcher.enqueue(beside, 0);
}

void InputChanges::prime_and_probe(const Launcher& launcher, std::span<const FrameMode> modes) {
    for (const FrameMode mode : {FrameMode::probe, FrameMode::prime}) {
        // One call for all would clear the masks of a stream that has just run sparse.
        if (2 * std::ranges::count(modes, mode) > std::ssize(modes) && std::ranges::none_of(modes, caches_layers) &&
            can_take_all(modes)) {
            enqueue_for_all(launcher, mode == FrameMode::probe);
            continue;
        }
        for (std::int64_t stream = 0; stream < std::ssize(modes); ++stream) {
            if (modes[stream] == mode) {
                mode == FrameMode::probe ? probe(launcher, stream) : publish(launcher, stream);
            }
        }
    }
}

void InputChanges::hold(const Launcher& launcher, std::int64_t stream) const {
    for (const Image& image : inputs_) {
        launcher.queue.fill_span(image.each[stream].publish.arguments.changes.value().output, 0);
    }
}

void InputChanges::publish(const Launcher& launcher, std::span<const Tensor> frames) {
    const bool marks = takes_marks(0);
    for (Image& image : inputs_) {
        const Tensor& frame = frames[pass_.schedule().steps[image.step].layer];
        Calls& calls = image.elsewhere;
        if (!calls.publish.plan || calls.publish.arguments.inputs[0].desc() != frame.desc()) {
            const PlanOptions options{.mode = pass_.blueprint().options.mode};
            const Arguments& mark = image.each[0].mark.arguments;
            const Arguments& usual = image.each[0].publish.arguments;
            calls = {prepare(marking_for(pass_.blueprint().model.input, mark.inputs[1].dtype()),
                             {frame, mark.inputs[1], mark.inputs[2]}, mark.outputs, std::nullopt, options),
                     prepare(DetectChanges({.radius = streams_[0].radius}), {frame, usual.inputs[1]}, usual.outputs,
                             usual.changes, options)};
        }
        calls.mark.arguments.inputs[0] = calls.publish.arguments.inputs[0] = frame;
        enqueue(launcher, image, calls, marks);
    }
}

} // namespace convoy::net
