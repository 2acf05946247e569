#include "runtime/runner_access.hpp"

#include "runtime/runner_impl.hpp"

namespace convoy::net {

const GridHead* RunnerAccess::grid_head() const {
    const std::optional<GridHead>& head = runner_->blueprint.grid_head;
    return head ? &*head : nullptr;
}

PlanOptions RunnerAccess::plan_options() const { return runner_->blueprint.plan_options(); }

std::vector<Tensor> RunnerAccess::tensors(std::int64_t stream) const {
    const Schedule& schedule = runner_->pass().schedule();
    return runner_->pass().bind(schedule.taps.empty() ? schedule.outputs : schedule.taps, stream);
}

void RunnerAccess::skip_tail() const { runner_->skip_tail(); }
FrameClock& RunnerAccess::clock() const { return runner_->clock; }
std::int64_t RunnerAccess::streams() const { return runner_->streams; }
std::int64_t RunnerAccess::version(std::int64_t stream) const { return runner_->slots[stream].version; }

} // namespace convoy::net
