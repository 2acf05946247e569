#include "runtime/readout.hpp"

#include "runtime/runner_impl.hpp"

namespace convoy::net {

const GridHead* Readout::grid_head() const {
    const std::optional<GridHead>& head = runner_->blueprint.grid_head;
    return head ? &*head : nullptr;
}

PlanOptions Readout::plan_options() const { return runner_->blueprint.plan_options(); }

std::vector<Tensor> Readout::tensors(std::int64_t stream) const {
    const Schedule& schedule = runner_->pass().schedule();
    return runner_->pass().bind(schedule.taps.empty() ? schedule.outputs : schedule.taps, stream);
}

void Readout::rest_tail() const { runner_->rest_tail(); }
FrameClock& Readout::clock() const { return runner_->clock; }
std::int64_t Readout::streams() const { return runner_->streams; }
std::int64_t Readout::version(std::int64_t stream) const { return runner_->slots[stream].version; }

} // namespace convoy::net
