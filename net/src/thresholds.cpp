#include "thresholds.hpp"

#include <convoy/ops/functions.hpp>
#include <convoy/ops/rms_threshold.hpp>

#include <bit>

namespace convoy::net {
namespace {

constexpr std::int64_t measuring_period = 32;

bool measures_after(std::int64_t age) {
    return age % measuring_period == 0 || (age < measuring_period && std::has_single_bit(std::uint64_t(age)));
}

/// A step of exactly `level` is no change, so this leaves room for the rounding of two samples to the type.
float input_threshold(float level, float range, DType dtype) {
    const float slack = dtype == DType::float32 ? 1.0F / 512 : dtype == DType::float16 ? 0.25F : 0.5F;
    return level > 0 ? (level + slack) / 255 * range : 0;
}

} // namespace

Thresholds::Thresholds(Device& device, const std::vector<Subject>& subjects, const ChangeRule& rule, float input_range,
                       Mode mode) {
    std::vector<float> fixed;
    for (const auto& [kind, published] : subjects) {
        const bool is_input = kind == ThresholdKind::input_level;
        fixed.insert(fixed.end(), published.shape()[0],
                     is_input ? input_threshold(rule.level, input_range, published.dtype()) : 0);
        starts_.push_back(std::ssize(fixed));
    }
    const Shape shape = {starts_.back()};
    const auto table = [&](float value) { return device.upload({shape, std::vector<float>(shape[0], value)}); };
    const auto call = [&](const Op& op, const std::vector<Input>& inputs, const Tensor& output) {
        return prepare(op, inputs, {output}, std::nullopt, {.mode = mode});
    };

    current_ = table(0);
    const Tensor wanted = device.upload({shape, std::move(fixed)});
    const Tensor limit = table(0);
    refresh_ = device.record({call(Copy(), {table(refresh_threshold)}, current_), call(Copy(), {table(0)}, limit)});
    settle_ = device.record({call(Copy(), {wanted}, current_)});

    std::vector<Call> calls;
    const Tensor shares = table(rule.layer_threshold);
    for (std::size_t index = 0; index < subjects.size(); ++index) {
        if (subjects[index].kind == ThresholdKind::share_of_rms && rule.layer_threshold > 0) {
            calls.push_back(call(RmsThreshold(), {subjects[index].published, row(shares, index)}, row(wanted, index)));
        }
    }
    if (calls.empty()) {
        measure_ = settle_;
        return;
    }
    // Values that a large threshold held back would stay wrong once it fell, as nothing recomputes them. So `limit`
    // keeps half the largest threshold since a layer's last refresh, and a layer that falls below it is refreshed.
    // `verdict` is huge or negative, which lets a minimum choose.
    const Tensor verdict = table(0);
    const Tensor kept_limit = table(0);
    const Tensor new_limit = table(0);
    calls.push_back(call(Binary(BinaryKind::subtract, {ActivationKind::affine, 1e30F}), {wanted, limit}, verdict));
    calls.push_back(call(Binary(BinaryKind::minimum), {wanted, verdict}, current_));
    calls.push_back(call(Binary(BinaryKind::minimum), {limit, verdict}, kept_limit));
    calls.push_back(call(Activate({ActivationKind::affine, 0.5F}), {wanted}, new_limit));
    calls.push_back(call(Binary(BinaryKind::maximum), {kept_limit, new_limit}, limit));
    measure_ = device.record(std::move(calls));
}

Tensor Thresholds::row(const Tensor& table, std::size_t subject) const {
    return table.slice(0, starts_[subject], starts_[subject + 1] - starts_[subject]);
}

void Thresholds::before_frame(Stream& stream, std::int64_t age) const {
    if (age == 0) {
        stream.replay(*refresh_);
    }
}

void Thresholds::after_frame(Stream& stream, std::int64_t age) const {
    if (measures_after(age)) {
        stream.replay(*measure_);
    } else if (measures_after(age - 1)) {
        stream.replay(*settle_);
    }
}

} // namespace convoy::net
