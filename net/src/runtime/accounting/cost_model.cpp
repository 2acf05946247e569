#include "runtime/accounting/cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

/// About this share of an audited stream's sparse frames is checked.
constexpr double audited_share = 0.035;
/// On a CPU, scattered pixels miss the caches and break up the vectors' runs. That adds this multiple of a step's time
/// for moving bytes, times the share recomputed and the share left. A GPU's `Speed` covers it.
constexpr double scattering_on_cpu = 2;
/// What a CPU spends on the masks and the threshold of a sparse step, and on those of an input's test. All steps
/// together count as at most `largest_upkeep` of a dense frame, so that a tiny network still runs sparse.
constexpr double upkeep_seconds_on_cpu = 10e-6, input_upkeep_seconds_on_cpu = 100e-6, largest_upkeep = 0.2;

bool is_cpu(const Speed& speed) { return speed.call_seconds == 0; }

double moving_seconds(const Step& step, const Speed& speed) {
    std::int64_t bytes = 0;
    for (const Source& input : step.inputs) {
        bytes += input.constant ? 0 : input.view.value_bytes();
    }
    for (const View& output : step.outputs) {
        bytes += output.value_bytes();
    }
    return static_cast<double>(bytes) / speed.bytes_per_second;
}

double seconds_of(const Step& step, const Speed& speed) {
    const double computing = static_cast<double>(step.op->flops(step.input_descs())) / speed.flops_per_second;
    const double moving = moving_seconds(step, speed);
    return std::sqrt(computing * computing + moving * moving); // They overlap in part.
}

/// The device's speed for the pixels of a sparse call.
Speed slowed(Speed speed) {
    speed.flops_per_second /= speed.sparse_flops_slowdown;
    speed.bytes_per_second /= speed.sparse_bytes_slowdown;
    return speed;
}

} // namespace

double cost_of(const Layer& layer) {
    constexpr double flops_per_value = 32;
    return double(layer.flops) + flops_per_value * double(element_count(layer.shape));
}

CostModel::CostModel(const Blueprint& blueprint, On device, std::int64_t streams, bool is_audited) : streams_(streams) {
    const auto speed_of = [&](const Step& step) { return device == On::own_device ? blueprint.speed(step) : Speed(); };
    for (const Step& step : blueprint.schedule(false).steps) {
        if (step.in_tail) {
            continue;
        }
        const Speed speed = speed_of(step);
        dense_calls_ += speed.call_seconds;
        dense_work_ += seconds_of(step, speed);
    }
    const auto sharers = static_cast<double>(streams);
    const double dense = std::max(dense_calls_ / sharers + dense_work_, 1e-12);
    // An audit runs alone, and so pays for every call.
    idle_ = is_audited ? audited_share * (dense_calls_ + dense_work_) / dense : 0;
    double upkeep = 0;
    for (const Step& step : blueprint.schedule(true).steps) {
        if (step.in_tail) {
            steps_.emplace_back();
            continue;
        }
        const Speed speed = speed_of(step);
        const double work = seconds_of(step, speed) / dense;
        idle_ += (step.sparsity ? speed.sparse_call_seconds : speed.call_seconds) / sharers / dense;
        idle_ += step.visits_every_pixel() ? work : 0;
        if (step.sparsity && is_cpu(speed)) {
            upkeep += (step.finds_input_changes() ? input_upkeep_seconds_on_cpu : upkeep_seconds_on_cpu) / dense;
        }
        const double scattering = is_cpu(speed) ? scattering_on_cpu * moving_seconds(step, speed) / dense : 0;
        steps_.push_back(step.sparsity ? StepCost{seconds_of(step, slowed(speed)) / dense, scattering} : StepCost{});
        if (step.finds_input_changes()) {
            probe_ += speed.sparse_call_seconds / dense + 2 * work;
        }
    }
    idle_ += std::min(upkeep, largest_upkeep);
}

double CostModel::of_step(std::size_t step, double share) const {
    return share * (steps_[step].whole + (1 - share) * steps_[step].scattering);
}

CostEstimate CostModel::estimate() const {
    double whole = idle_;
    for (const StepCost& step : steps_) {
        whole += step.whole;
    }
    return {idle_, whole, probe_, !prefers_sequential(streams_)};
}

bool CostModel::prefers_sequential(std::int64_t active) const {
    return static_cast<double>(active - 1) * dense_calls_ <= static_cast<double>(streams_ - active) * dense_work_;
}

} // namespace convoy::net
