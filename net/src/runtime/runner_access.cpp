#include "runtime/runner_access.hpp"

#include "runtime/runner_impl.hpp"

namespace convoy::net {

const Blueprint& RunnerAccess::blueprint() const { return runner_->executor.pass().blueprint(); }
std::vector<Tensor> RunnerAccess::tensors(std::int64_t stream) const { return runner_->executor.box_tensors(stream); }

void RunnerAccess::skip_tail() const {
    runner_->review();
    runner_->executor.skip_tail();
}

void RunnerAccess::attach_detector() const { runner_->attach_detector(); }
void RunnerAccess::review_before_wait() const { runner_->review_before_wait(); }

FrameClock& RunnerAccess::clock() const { return runner_->clock; }
std::int64_t RunnerAccess::streams() const { return std::ssize(runner_->states); }
bool RunnerAccess::has_lanes() const { return runner_->executor.pass().has_lanes(); }
std::int64_t RunnerAccess::version(std::int64_t stream) const { return runner_->states[stream].version; }

} // namespace convoy::net
