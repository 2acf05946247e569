#pragma once

#include "control/back_off.hpp"
#include "graph/network_impl.hpp"

namespace convoy::net {

/// In arithmetic operations, on no device in particular. It counts the values written too, as these bound thin layers.
double cost_of(const Layer& layer);

/// Estimates of what a frame costs one of a runner's streams. They depend on how many streams there are, and not on
/// what the others do. A tail does not count, as it is mostly skipped.
class CostModel {
public:
    /// On the network's device, or on the default one of `Speed`.
    enum class On { own_device, any_device };

    CostModel(const Blueprint& blueprint, On device, std::int64_t streams, bool is_audited);

    /// A sparse frame in which nothing is recomputed, with its share of the audits, relative to a dense frame.
    double idle() const { return idle_; }
    /// What recomputing a share of a sparse step's pixels adds to that.
    double of_step(std::size_t step, double share) const {
        return share * (steps_[step].whole + (1 - share) * steps_[step].scattering);
    }
    CostEstimate estimate() const;
    /// Whether so many streams run dense sooner one at a time than with the others in a batch.
    bool prefers_sequential(std::int64_t active) const;
    /// Whether so many backed-off streams run sooner in a dense batch of their own than as refreshes in the sparse
    /// pass. They lie in `groups` of adjacent streams. Unless `shares_pass`, the sparse pass would run for them alone.
    bool prefers_own_batch(std::int64_t count, std::int64_t groups, bool shares_pass) const;
    /// For dense runs of some of the streams, largest first. Larger batches would take memory and save little, and
    /// smaller ones would be hardly quicker.
    std::vector<std::int64_t> batch_sizes() const;

    /// Whether calls cost nothing to start, as on a CPU. Then waiting for one costs nothing either.
    bool has_free_calls() const { return dense_calls_ == 0; }

private:
    struct StepCost {
        double whole = 0, scattering = 0;
    };

    /// What one of so many streams adds in a batch of their own, relative to a dense frame.
    double in_own_batch(std::int64_t count, std::int64_t groups) const;

    std::int64_t streams_;
    double dense_calls_ = 0; ///< Seconds, as are the next four.
    double dense_work_ = 0;
    double dense_ = 0; ///< A stream's part of a dense run of all.
    /// For bringing a stream's inputs to another batch, and its results back.
    double copy_calls_ = 0, copy_work_ = 0;
    double idle_ = 0;
    double refresh_ = 0; ///< What recomputing everything adds to an idle frame.
    double probe_ = 0;
    std::vector<StepCost> steps_;
};

} // namespace convoy::net
