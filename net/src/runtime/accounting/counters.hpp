#pragma once

#include "runtime/accounting/cost_model.hpp"
#include "runtime/execution/sparse_pass.hpp"
#include "runtime/stream_state.hpp"

#include <convoy/core/readback.hpp>

namespace convoy::net {

/// Brings the device's counts of recomputed pixels to the host a few runs late, and sums them for each stream.
class Counters {
public:
    /// Of each step of the sparse schedule, the sum of its shares recomputed in sparse frames.
    using Totals = std::vector<double>;

    Counters(const SparsePass& sparse, const CostModel& costs, Stream& queue);

    /// After the run's work is enqueued, and before the states' ages count it.
    void end_run(std::span<const FrameMode> modes, std::span<const StreamState> states, bool ran_sparse_pass);
    /// For the run that has ended, unless it has started. It must come before any work that counts.
    void start_readback();
    /// Waits for the run whose counts the next one needs, which is the one before the last.
    void collect_lagged_run();
    /// Waits for all runs.
    void collect();

    /// Before a stream's frame at this age: the counts of its frame `Activity::lag` earlier, if that counted anything.
    /// It waits for the run so many before, which has nearly always ended.
    std::optional<FrameCounts> lagged(std::int64_t stream, std::int64_t age);
    /// The stream's ages start again.
    void forget(std::int64_t stream);
    Totals& totals(std::int64_t stream) { return streams_[stream].totals; }

private:
    static constexpr std::int64_t depth = Activity::lag + 1;
    static constexpr std::int64_t no_age = -1;

    struct Run {
        std::unique_ptr<Readback> readback;
        std::vector<FrameMode> modes;
        std::vector<std::int64_t> ages;
        bool is_pending = false;
    };
    struct Counted {
        std::size_t step = 0;
        bool is_input = false;
        double pixels = 0;
        double work = 0; ///< Its share of the network's arithmetic.
    };
    struct History {
        std::array<std::pair<std::int64_t, FrameCounts>, depth> counts; ///< With their ages.
        Totals totals;
    };

    void collect(Run& run);
    FrameCounts read(std::int64_t stream, FrameMode mode);

    const Rows& rows_;
    const CostModel& costs_;
    std::vector<Counted> steps_; ///< The sparse ones.
    std::array<Run, depth> runs_;
    Readback* unstarted_ = nullptr;
    std::int64_t run_count_ = 0;
    std::vector<std::int64_t> collected_, recomputed_; ///< Up to the last run that was collected, and in it.
    std::vector<History> streams_;
};

} // namespace convoy::net
