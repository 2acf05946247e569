#pragma once

#include "runtime/costs.hpp"
#include "runtime/sparse_pass.hpp"

#include <convoy/core/readback.hpp>

namespace convoy::net {

/// Brings the device's counters to the host a few runs late, and keeps each stream's accounts.
class Ledger {
public:
    /// Of each step of the sparse schedule, the sum of its shares recomputed in sparse frames.
    using Totals = std::vector<double>;

    Ledger(const SparsePass& sparse, const Costs& costs, Stream& queue);

    /// Call it before each run. It waits for the run `Activity::lag` before, which has nearly always ended.
    void begin_run();
    /// After the run's work is enqueued. `ages` are those before the run.
    void end_run(std::span<const Move> moves, std::span<const std::int64_t> ages, bool ran_sparse_pass);
    /// Waits for all runs.
    void settle();

    /// Of one of a stream's last few frames, if that counted anything and is settled.
    std::optional<Count> count(std::int64_t stream, std::int64_t age) const;
    /// The stream's ages start again.
    void forget(std::int64_t stream);
    Totals& totals(std::int64_t stream) { return streams_[stream].totals; }

private:
    static constexpr std::int64_t depth = Activity::lag + 1;
    static constexpr std::int64_t no_age = -1;

    struct Run {
        std::unique_ptr<Readback> readback;
        std::vector<Move> moves;
        std::vector<std::int64_t> ages;
        bool is_open = false;
    };
    struct Account {
        std::array<std::pair<std::int64_t, Count>, depth> counts; ///< With their ages.
        Totals totals;
    };

    void settle(Run& run);
    Count read(const std::int64_t* counters, std::int64_t stream, Move move);

    const Schedule& schedule_;
    const Rows& rows_;
    const Costs& costs_;
    std::vector<double> work_; ///< Each step's share of the network's arithmetic.
    std::array<Run, depth> runs_;
    std::int64_t run_count_ = 0;
    std::vector<std::int64_t> settled_counters_;
    std::vector<Account> streams_;
};

} // namespace convoy::net
