#include "runtime/accounting/cost_model.hpp"

#include <convoy/ops/elementwise.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

/// About this share of an audited stream's sparse frames is checked.
constexpr double audited_share = 0.035;
constexpr double share_audited_together = 0.25; ///< Of the streams.
/// A batch's work, over what its calls take to start: in the largest that is worth its memory, and in the smallest.
constexpr double most_work_in_batch = 4, least_work_in_batch = 0.25;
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
    const double dense = dense_ = std::max(dense_calls_ / sharers + dense_work_, 1e-12);
    const Schedule& schedule = blueprint.schedule(false);
    for (const std::vector<View>* views : {&schedule.inputs, &schedule.box_views()}) {
        for (const View& view : *views) {
            const Step copy{.op = std::make_shared<const Copy>(), .inputs = {{view}}, .outputs = {view}};
            copy_calls_ += speed_of(copy).call_seconds;
            copy_work_ += moving_seconds(copy, speed_of(copy));
        }
    }
    const double audited_together = std::clamp(share_audited_together * sharers, 1.0, double(batch_sizes().front()));
    idle_ = is_audited ? audited_share * (dense_calls_ / audited_together + dense_work_) / dense : 0;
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
        refresh_ += steps_.back().whole;
        if (step.finds_input_changes()) {
            probe_ += speed.sparse_call_seconds / dense + 2 * work;
        }
    }
    idle_ += std::min(upkeep, largest_upkeep);
}

CostEstimate CostModel::estimate() const {
    CostEstimate estimate{.idle = idle_, .probe = probe_, .in_batch = !prefers_sequential(streams_)};
    if (estimate.in_batch) {
        estimate.alone = (dense_calls_ + dense_work_) / dense_;
        // As when half of the streams have backed off, and no two of those are neighbours.
        estimate.backed_off = idle_ + std::min(refresh_, in_own_batch(streams_ / 2, streams_ / 2));
    }
    return estimate;
}

double CostModel::in_own_batch(std::int64_t count, std::int64_t groups) const {
    const std::vector<std::int64_t> sizes = batch_sizes();
    double seconds = double(groups) * copy_calls_ + double(count) * copy_work_;
    for (std::int64_t left = count; left > 0; left -= sizes.front()) {
        const auto size = std::find_if(sizes.rbegin(), sizes.rend() - 1, [&](std::int64_t own) { return own >= left; });
        seconds += dense_calls_ + double(*size) * dense_work_;
    }
    return seconds / double(count) / dense_;
}

bool CostModel::prefers_own_batch(std::int64_t count, std::int64_t groups, bool shares_pass) const {
    return in_own_batch(count, groups) < refresh_ + (shares_pass ? 0 : idle_ * double(streams_) / double(count));
}

std::vector<std::int64_t> CostModel::batch_sizes() const {
    const double streams_per_calls = dense_calls_ / std::max(dense_work_, 1e-12);
    const double batches = std::ceil(double(streams_) / std::max(most_work_in_batch * streams_per_calls, 1.0));
    std::vector<std::int64_t> sizes = {std::llround(std::ceil(double(streams_) / batches))};
    while (sizes.back() > 1 && double(sizes.back()) / 2 >= least_work_in_batch * streams_per_calls) {
        sizes.push_back((sizes.back() + 1) / 2);
    }
    return sizes;
}

bool CostModel::prefers_sequential(std::int64_t active) const {
    return static_cast<double>(active - 1) * dense_calls_ <= static_cast<double>(streams_ - active) * dense_work_;
}

} // namespace convoy::net
