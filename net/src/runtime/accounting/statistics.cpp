#include "control/rule_scale.hpp"
#include "runtime/runner_impl.hpp"

#include <algorithm>
#include <numeric>

namespace convoy {

const char* name_of(Path path) { return path == Path::sparse ? "sparse" : "dense"; }

const char* name_of(BackOffReason reason) {
    constexpr std::array names = {"too_much_changes", "cannot_pay", "unsteady_picture"};
    return names.at(static_cast<std::size_t>(reason));
}

const char* name_of(Verdict verdict) {
    constexpr std::array names = {"unproven", "held", "missed"};
    return names.at(static_cast<std::size_t>(verdict));
}

Verdict Audits::verdict() const {
    // Among a few boxes, one that is lost may be chance.
    if (agreement.loss.count < net::least_evidence(agreement.measure) && agreement.loss.error < 2) {
        return Verdict::unproven;
    }
    return net::misses(agreement.measure, agreement.loss, keep) ? Verdict::missed : Verdict::held;
}

Statistics Runner::Impl::statistics(std::int64_t first, std::int64_t end) {
    review();
    executor.queue().synchronize();
    Statistics result;
    std::int64_t dense_pass_frames = 0;
    decltype(net::StreamState::Totals::backed_off_frames) backed_off{};
    for (std::int64_t stream = first; stream < end; ++stream) {
        const net::StreamState::Totals& totals = states[stream].totals;
        result.frames += totals.frames;
        result.dense_frames += totals.dense_frames;
        dense_pass_frames += totals.dense_pass_frames;
        std::ranges::transform(backed_off, totals.backed_off_frames, backed_off.begin(), std::plus());
    }
    const bool is_sparse = !policies.empty();
    clock.report(result, options.keep ? executor.auditor().dense_seconds() : std::nullopt);
    result.time_share = is_sparse ? result.time_share : 1;
    result.backed_off_frames = std::accumulate(backed_off.begin(), backed_off.end(), std::int64_t{0});
    if (result.backed_off_frames > 0) {
        result.back_off_reason = static_cast<BackOffReason>(std::ranges::max_element(backed_off) - backed_off.begin());
    }
    const std::vector<std::string> kernels = executor.kernel_names(!is_sparse || 2 * dense_pass_frames > result.frames);
    for (const Layer& layer : network.layers()) {
        const std::size_t index = result.layers.size();
        result.layers.push_back({layer, kernels[index], 1, layer_seconds[index] / std::max(1.0, double(timed_runs))});
    }
    if (is_sparse && result.frames > 0) {
        executor.counters().collect();
        const std::vector<net::Step>& all = executor.pass().schedule().steps;
        for (std::size_t step = 0; step < all.size(); ++step) {
            auto shares = static_cast<double>(result.dense_frames);
            for (std::int64_t stream = first; stream < end; ++stream) {
                shares += executor.counters().totals(stream)[step];
            }
            LayerStatistics& entry = result.layers[all[step].layer];
            entry.work_share = all[step].sparsity ? shares / static_cast<double>(result.frames) : 1;
            entry.path = all[step].sparsity && 2 * result.dense_frames <= result.frames ? Path::sparse : Path::dense;
        }
    }
    if (options.keep) {
        Audits& audits = result.audits.emplace(Audits{*options.keep});
        Tally over_frames;
        for (std::int64_t stream = first; stream < end; ++stream) {
            count_pending_audit(stream);
            audits.agreement += states[stream].totals.audited;
            audits.dense_frames += states[stream].totals.audit_cost;
            over_frames.error += states[stream].totals.loss_over_frames.error;
            over_frames.count += states[stream].totals.loss_over_frames.count;
        }
        audits.agreement.measure = executor.auditor().measure();
        // Audits are closest together while the rule is still being found, which would skew a mean error.
        if (!net::counts_disagreements(audits.agreement.measure)) {
            audits.agreement.loss.error = over_frames.mean() * audits.agreement.loss.count;
        }
    }
    double whole = 0;
    double done = 0;
    for (LayerStatistics& entry : result.layers) {
        if (executor.skips_tail() && entry.layer.is_replaced_by_detector) {
            entry.work_share = 0;
            continue;
        }
        whole += double(entry.layer.flops);
        done += double(entry.layer.flops) * entry.work_share;
    }
    result.work_share = whole > 0 ? done / whole : result.layers.back().work_share;
    return result;
}

void Runner::Impl::clear_statistics(std::int64_t stream) {
    review();
    count_pending_audit(stream);
    states[stream].totals = {};
    clock.clear();
    if (!policies.empty()) {
        executor.counters().collect();
        std::ranges::fill(executor.counters().totals(stream), 0);
    }
}

} // namespace convoy
