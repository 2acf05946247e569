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

std::vector<std::string> Runner::Impl::kernel_names(bool plain) {
    std::vector<std::string> names(network.layers().size(), "none");
    const net::Sequence& sequence =
        plain ? dense.value().sequence(runs_streams_sequentially ? 0 : net::all_streams, steps)
              : sparse.value().sequence();
    for (std::size_t index = 0; index < sequence.layers.size(); ++index) {
        names[sequence.layers[index]] = sequence.recording->calls()[index].plan->kernel_name();
    }
    const std::vector<net::Step>& all = blueprint.schedule(!plain).steps;
    for (std::size_t step = 0; step < all.size(); ++step) {
        if (all[step].finds_input_changes()) {
            names[all[step].layer] = sparse.value().inputs().kernel_name(step);
        }
    }
    return names;
}

Statistics Runner::Impl::statistics(std::int64_t first, std::int64_t end) {
    queue->synchronize();
    Statistics result;
    std::int64_t plain_frames = 0;
    decltype(Slot::backed_off_frames) backed_off{};
    for (std::int64_t stream = first; stream < end; ++stream) {
        result.frames += slots[stream].frames;
        result.dense_frames += slots[stream].dense_frames;
        plain_frames += slots[stream].plain_frames;
        std::ranges::transform(backed_off, slots[stream].backed_off_frames, backed_off.begin(), std::plus());
    }
    clock.report(result, watch ? watch->dense_seconds() : std::nullopt);
    result.time_share = sparse ? result.time_share : 1;
    result.backed_off_frames = std::accumulate(backed_off.begin(), backed_off.end(), std::int64_t{0});
    if (result.backed_off_frames > 0) {
        result.back_off_reason = static_cast<BackOffReason>(std::ranges::max_element(backed_off) - backed_off.begin());
    }
    const std::vector<std::string> kernels = kernel_names(!sparse || 2 * plain_frames > result.frames);
    for (const Layer& layer : network.layers()) {
        const std::size_t index = result.layers.size();
        result.layers.push_back({layer, kernels[index], 1, seconds[index] / std::max(1.0, double(timed_runs))});
    }
    if (counters && result.frames > 0) {
        counters->collect();
        const std::vector<net::Step>& all = blueprint.schedule(true).steps;
        for (std::size_t step = 0; step < all.size(); ++step) {
            auto shares = static_cast<double>(result.dense_frames);
            for (std::int64_t stream = first; stream < end; ++stream) {
                shares += counters->totals(stream)[step];
            }
            LayerStatistics& entry = result.layers[all[step].layer];
            entry.work_share = all[step].sparsity ? shares / static_cast<double>(result.frames) : 1;
            entry.path = all[step].sparsity && 2 * result.dense_frames <= result.frames ? Path::sparse : Path::dense;
        }
    }
    for (std::int64_t stream = first; watch && stream < end; ++stream) {
        const Audits more = watch->audits(stream);
        Audits& audits = result.audits ? *result.audits : result.audits.emplace(Audits{more.keep});
        audits.agreement += more.agreement;
        audits.dense_frames += more.dense_frames;
    }
    double whole = 0;
    double done = 0;
    for (LayerStatistics& entry : result.layers) {
        if (steps == net::Steps::without_tail && entry.layer.is_replaced_by_detector) {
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
    Slot& slot = slots[stream];
    slot.frames = slot.dense_frames = slot.plain_frames = 0;
    slot.backed_off_frames = {};
    clock.clear();
    if (counters) {
        counters->collect();
        std::ranges::fill(counters->totals(stream), 0);
    }
    if (watch) {
        watch->clear_audits(stream);
    }
}

} // namespace convoy
