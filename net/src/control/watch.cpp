#include "control/watch.hpp"

#include "control/rule_scale.hpp"
#include "runtime/sample_input.hpp"

#include <convoy/ops/functions.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

/// Frames from an audit's start to its effect. Streams that began together are audited together, a few in each frame.
constexpr std::int64_t audit_lag = 5;
constexpr std::int64_t samples_per_side = 14;
constexpr float much_noise = 2;

std::int64_t sampled_channel(std::int64_t channels) { return channels >= 3 ? 1 : 0; }

Tensor grid_of(const Tensor& images) {
    Tensor grid = images.slice(1, sampled_channel(images.shape()[1]), 1);
    for (const std::size_t axis : {2, 3}) {
        const std::int64_t size = images.shape()[axis];
        const std::int64_t count = std::min(size, samples_per_side);
        grid = grid.slice(axis, (size - 1 - (count - 1) * (size / count)) / 2, count, size / count);
    }
    return grid;
}

/// A letterbox's bars stay as they are whatever the light does.
void drop_bars(std::vector<float>& samples, const InputFormat& format) {
    const std::int64_t channel = sampled_channel(format.channels);
    const float bar = (format.fill * format.scale - format.mean[channel]) / format.deviation[channel];
    const auto is_bar = [&](float sample) { return std::abs(sample - bar) < format.range() / 2048; };
    if (format.fit == Fit::letterbox || format.fit == Fit::letterbox_top_left) {
        std::ranges::replace_if(samples, is_bar, NAN);
    }
}

} // namespace

Watch::Watch(Runner& runner, const Keep& keep)
    : queue_(runner.queue()), keep_(keep), measure_(measure_for(runner.network().model(), keep)),
      format_(runner.network().model().input), cautious_(ChangeRule::cautious(runner.network(), keep)),
      auditor_(runner, measure_) {
    for (std::size_t stream = 0; stream < runner.stream_count(); ++stream) {
        const ChangeRule& rule = runner.stream(stream).rule();
        watched_.push_back({runner.stream(stream), rule, rule, controller_for(rule), new_scene()});
    }
    Device& device = queue_.device();
    if (format_.width > 0 && runner.input_tensor().desc().elements() > 0) {
        samples_ = device.empty(TensorDesc::contiguous(DType::float32, grid_of(runner.input_tensor()).shape()));
        sample(runner.input_tensor());
    } else {
        samples_ = device.zeros(TensorDesc::contiguous(DType::float32, {std::ssize(watched_)}));
    }
    readback_ = Readback::create(queue_, samples_);
}

void Watch::sample(const Tensor& images) {
    if (images.dtype() != DType::uint8) {
        sampling_ = prepare(Copy(), {grid_of(images)}, {samples_});
        return;
    }
    const auto [gains, offsets] = normalisation_of(format_);
    const std::int64_t channel = sampled_channel(format_.channels);
    sampling_ = sample_conversion(grid_of(images), samples_, {{gains[channel]}, {offsets[channel]}});
}

AuditController Watch::controller_for(const ChangeRule& rule) const {
    // Past this, a detector's accuracy falls faster than a few audits can tell. And frames without the rare thing that
    // matters to a model's features say little about how it would fare.
    const double cautious = cautious_scale(rule, cautious_);
    const double largest = measure_ == Measure::boxes      ? std::max(2 * cautious, 1.0)
                           : measure_ == Measure::features ? 2.5
                                                           : INFINITY;
    return AuditController({.measure = measure_,
                            .keep = keep_,
                            .cautious_scale = cautious,
                            .largest_scale = std::min(largest_scale(rule), largest),
                            .audit_cost = auditor_.cost(),
                            .audit_coverage = auditor_.coverage()});
}

Scene Watch::new_scene() const { return Scene(std::clamp<std::int64_t>(format_.width, 1, samples_per_side)); }

void Watch::before_run() {
    if (sampling_.plan) {
        queue_.enqueue(sampling_);
    }
    readback_->start();
}

void Watch::after_run() {
    const std::span all(static_cast<const float*>(readback_->wait()), samples_.desc().elements());
    auditor_.advance();
    // Audits that fall due come first, as finishing one may launch any that has started.
    for (std::size_t stream = 0; stream < watched_.size(); ++stream) {
        if (Watched& watched = watched_[stream]; watched.due == watched.stream.age()) {
            watched.due.reset();
            if (const Agreement found = finish_audit(stream);
                found.frames > 0 && watched.controller.audit_finished(found)) {
                watched.stream.refresh();
            }
        }
    }
    const std::size_t each = all.size() / watched_.size();
    for (std::size_t stream = 0; stream < watched_.size(); ++stream) {
        if (Watched& watched = watched_[stream]; watched.age != watched.stream.age()) {
            follow(watched, stream, all.subspan(stream * each, each));
        }
    }
}

void Watch::follow(Watched& watched, std::size_t stream, std::span<const float> samples) {
    const std::int64_t age = watched.age = watched.stream.age();
    const bool ran_dense = watched.stream.ran_dense();
    watched.sparse_frames = ran_dense ? 0 : watched.sparse_frames + 1;

    picture_samples_.assign(samples.begin(), samples.end());
    drop_bars(picture_samples_, format_);
    for (float& sample : picture_samples_) {
        sample *= 255 / format_.range();
    }
    // Scores bear more drift than a mean error does.
    const float drift = watched.applied.adaptive && counts_disagreements(measure_) ? 0.4F : 0.25F;
    const Scene::Change change =
        watched.scene.observe(picture_samples_, ran_dense, std::clamp(watched.applied.level, 5.F, 16.F), drift);
    watched.controller.set_dim_or_noisy(dim_light_scale(watched.scene.contrast()) < 1 ||
                                        watched.scene.usual_noise() > much_noise);
    watched.unsteady_frames = change == Scene::Change::none ? 0 : watched.unsteady_frames + 1;
    if (change != Scene::Change::none || watched.controller.wants_refresh(watched.sparse_frames)) {
        watched.stream.refresh();
    }
    if (change == Scene::Change::view) {
        watched.controller.forget_evidence(age);
    }
    if (const std::optional<Activity> activity = watched.stream.activity()) {
        watched.controller.observe(*activity, age);
    }

    if (age == 1 && counts_disagreements(measure_) && watched.stream.back_off_reason() != BackOffReason::cannot_pay) {
        auditor_.start_baseline(stream);
        watched.due = age + audit_lag;
        watched.is_counted = false;
    } else if (!watched.due && watched.controller.wants_audit(age, watched.sparse_frames)) {
        auditor_.start(stream, watched.turn++);
        watched.controller.audit_started(age, watched.sparse_frames);
        watched.due = age + audit_lag;
        watched.is_counted = false;
    }
    apply_scale(watched);
}

void Watch::apply_scale(Watched& watched) const {
    if (watched.stream.rule() != watched.applied) { // The user gave it another.
        watched.base = watched.applied = watched.stream.rule();
        watched.controller = controller_for(watched.base);
        watched.controller.begin_at(watched.age);
        watched.scale = watched.light_scale = 1;
    }
    const bool follows_light = watched.base.taper < 1 && sampling_.plan;
    const double light_scale = follows_light ? dim_light_scale(watched.scene.least_contrast()) : 1;
    if (watched.scale != watched.controller.scale() || watched.light_scale != light_scale) {
        watched.scale = watched.controller.scale();
        watched.light_scale = light_scale;
        watched.applied = with_scaled_layers(scaled(watched.base, watched.scale), light_scale);
        watched.stream.set_rule(watched.applied);
    }
}

Agreement Watch::finish_audit(std::size_t stream) {
    const Agreement found = auditor_.finish(stream);
    if (Watched& watched = watched_[stream]; !std::exchange(watched.is_counted, true)) {
        // A picture in which nothing changed has no error, and that proves nothing.
        const bool is_void = !counts_disagreements(measure_) && watched.controller.audited_still_picture() &&
                             found.loss.mean() < rounding_loss;
        watched.audits.agreement += is_void ? Agreement{measure_, found.frames} : found;
        watched.audits.dense_frames += found.frames > 0 ? auditor_.cost() : 0;
    }
    return found;
}

Audits Watch::audits(std::size_t stream) {
    if (!watched_[stream].is_counted) {
        queue_.synchronize();
        finish_audit(stream);
    }
    Audits result = watched_[stream].audits;
    result.keep = keep_;
    result.agreement.measure = measure_;
    return result;
}

void Watch::clear_audits(std::size_t stream) {
    audits(stream);
    watched_[stream].audits = {};
}

void Watch::reset(std::size_t stream) {
    Watched& watched = watched_[stream];
    const ChangeRule base = watched.stream.rule() == watched.applied ? watched.base : watched.stream.rule();
    watched = {.stream = watched.stream,
               .base = base,
               .applied = base,
               .controller = controller_for(base),
               .scene = new_scene(),
               .audits = audits(stream)};
    watched.stream.set_rule(base);
}

} // namespace convoy::net
