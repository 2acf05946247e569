#include "runtime/accounting/counters.hpp"

#include <algorithm>
#include <numeric>

namespace convoy::net {

Counters::Counters(const SparsePass& sparse, const CostModel& costs, Stream& queue)
    : rows_(sparse.rows()), costs_(costs), collected_(sparse.counters().desc().elements()), recomputed_(collected_),
      streams_(sparse.pass().options().streams) {
    const std::vector<Step>& steps = sparse.pass().schedule().steps;
    std::vector<double> work(steps.size());
    std::ranges::transform(steps, work.begin(), [](const Step& step) {
        return step.in_tail ? 0 : static_cast<double>(step.op->flops(step.input_descs()));
    });
    if (std::ranges::max(work) == 0) {
        work.back() = 1;
    }
    const double all = std::accumulate(work.begin(), work.end(), 0.0);
    for (std::size_t index = 0; index < steps.size(); ++index) {
        if (const Step& step = steps[index]; step.sparsity) {
            const Shape& shape = step.outputs[0].desc.shape;
            steps_.push_back(
                {index, step.finds_input_changes(), double(shape[0] * shape[2] * shape[3]), work[index] / all});
        }
    }
    for (Run& run : runs_) {
        run = {Readback::create(queue, sparse.counters()), std::vector<FrameMode>(streams_.size()),
               std::vector<std::int64_t>(streams_.size())};
    }
    for (std::int64_t stream = 0; stream < std::ssize(streams_); ++stream) {
        totals(stream).resize(steps.size());
        forget(stream);
    }
}

void Counters::collect_lagged_run() { collect(runs_[(run_count_ + depth - Activity::lag) % depth]); }

void Counters::end_run(std::span<const FrameMode> modes, std::span<const StreamState> states, bool ran_sparse_pass) {
    collect_lagged_run();
    Run& run = runs_[run_count_++ % depth];
    // Priming also raises counters. But those are next used after a refresh, whose readback becomes their baseline.
    if (!ran_sparse_pass && std::ranges::count(modes, FrameMode::probe) == 0) {
        return;
    }
    std::ranges::copy(modes, run.modes.begin());
    std::ranges::transform(states, run.ages.begin(), &StreamState::age);
    unstarted_ = run.readback.get();
    run.is_pending = true;
}

void Counters::start_readback() {
    if (unstarted_ != nullptr) {
        unstarted_->start();
        unstarted_ = nullptr;
    }
}

void Counters::collect() {
    start_readback();
    for (std::int64_t run = run_count_; run < run_count_ + depth; ++run) {
        collect(runs_[run % depth]);
    }
}

void Counters::collect(Run& run) {
    if (!std::exchange(run.is_pending, false)) {
        return;
    }
    // One pass in order, since the reads that follow are scattered and the device's writes are in no cache.
    const auto* counters = static_cast<const std::int64_t*>(run.readback->wait());
    for (std::size_t row = 0; row < collected_.size(); ++row) {
        recomputed_[row] = counters[row] - std::exchange(collected_[row], counters[row]);
    }
    for (std::int64_t stream = 0; stream < std::ssize(streams_); ++stream) {
        if (run.modes[stream] == FrameMode::sparse || run.modes[stream] == FrameMode::probe) {
            const FrameCounts count = read(stream, run.modes[stream]);
            if (const std::int64_t age = run.ages[stream]; age != no_age) {
                streams_[stream].counts[age % depth] = {age, count};
            }
        }
    }
}

FrameCounts Counters::read(std::int64_t stream, FrameMode mode) {
    double changed = 0;
    double input_pixels = 0;
    double* const shares = totals(stream).data();
    double cost = costs_.idle(), work_share = 1;
    for (const auto& [index, is_input, pixels, work] : steps_) {
        if (mode == FrameMode::probe && !is_input) {
            continue;
        }
        const std::int64_t first = rows_.first(index, stream) + (mode == FrameMode::probe ? rows_.size() : 0);
        double recomputed = 0;
        for (std::int64_t row = first; row < first + rows_.count(index, stream); ++row) {
            recomputed += static_cast<double>(recomputed_[row]);
        }
        if (is_input) {
            changed += recomputed;
            input_pixels += pixels;
        }
        if (mode == FrameMode::sparse) {
            const double share = recomputed / pixels;
            shares[index] += share;
            cost += costs_.of_step(index, share);
            work_share -= (1 - share) * work;
        }
    }
    return {mode, input_pixels > 0 ? changed / input_pixels : 1, std::max(work_share, 0.0), cost};
}

std::optional<FrameCounts> Counters::lagged(std::int64_t stream, std::int64_t age) {
    collect_lagged_run();
    age -= Activity::lag;
    if (age < 0) {
        return std::nullopt;
    }
    const auto& [counted_age, count] = streams_[stream].counts[age % depth];
    return counted_age == age ? std::optional(count) : std::nullopt;
}

void Counters::forget(std::int64_t stream) {
    streams_[stream].counts.fill({no_age, {}});
    for (Run& run : runs_) {
        run.ages[stream] = no_age;
    }
}

} // namespace convoy::net
