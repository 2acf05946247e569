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
    double of_step(std::size_t step, double share) const;
    CostEstimate estimate() const;
    /// Whether so many streams run dense sooner one at a time than with the others in a batch.
    bool prefers_sequential(std::int64_t active) const;

    /// Whether calls cost nothing to start, as on a CPU. Then waiting for one costs nothing either.
    bool has_free_calls() const { return dense_calls_ == 0; }

private:
    struct StepCost {
        double whole = 0, scattering = 0;
    };

    std::int64_t streams_;
    double dense_calls_ = 0; ///< Seconds, as is the next.
    double dense_work_ = 0;
    double idle_ = 0;
    double probe_ = 0;
    std::vector<StepCost> steps_;
};

} // namespace convoy::net
