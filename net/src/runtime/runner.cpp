#include "runtime/runner_impl.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy {

ChangeRule ChangeRule::without_back_off() const {
    ChangeRule rule = *this;
    rule.back_off = false;
    return rule;
}

bool Network::takes_samples() const { return net::SampleInput::suits(*impl_); }

Runner::Runner(const Network& network, const RunnerOptions& options)
    : impl_(std::make_unique<Impl>(network, options)) {}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

const Network& Runner::network() const { return impl_->network; }
const RunnerOptions& Runner::options() const { return impl_->options; }
std::size_t Runner::stream_count() const { return impl_->states.size(); }
Stream& Runner::queue() { return impl_->executor.queue(); }

RunnerStream Runner::stream(std::size_t index) {
    require(index < stream_count(), "the runner has no stream ", index, " among its ", stream_count());
    return {*impl_, static_cast<std::int64_t>(index)};
}

void Runner::run() { impl_->run(false); }
void Runner::run_timed() { impl_->run(true); }

void Runner::run(std::span<const Tensor> inputs) {
    require(stream_count() == 1, "a runner with several streams takes frames through `write`");
    std::vector<bool>& has_input = impl_->states[0].has_input;
    require(inputs.size() == has_input.size(), "the network has ", has_input.size(), " inputs, not ", inputs.size());
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        impl_->inputs().check_frame(inputs[input], input);
    }
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        impl_->inputs().mark_written(input, 0);
    }
    impl_->run(false, inputs);
    has_input.assign(inputs.size(), false);
}

void Runner::synchronize() { impl_->synchronize(); }

void Runner::reset() {
    for (std::int64_t index = 0; index < std::ssize(impl_->states); ++index) {
        impl_->reset(index);
    }
}

Statistics Runner::statistics() { return impl_->statistics(0, std::ssize(impl_->states)); }

void Runner::clear_statistics() {
    for (std::int64_t index = 0; index < std::ssize(impl_->states); ++index) {
        impl_->clear_statistics(index);
    }
    impl_->timed_runs = 0;
    std::ranges::fill(impl_->layer_seconds, 0);
}

void Runner::upload(const HostTensor& frame, Layout layout, std::size_t input) {
    stream(0).upload(frame, layout, input);
}
std::vector<HostTensor> Runner::outputs() { return stream(0).outputs(); }
HostTensor Runner::read_layer(std::size_t layer) { return stream(0).read_layer(layer); }
HostTensor Runner::changed_pixels(std::size_t input) { return stream(0).changed_pixels(input); }

std::vector<HostTensor> Runner::infer(const HostTensor& frame, Layout layout) {
    upload(frame, layout);
    run();
    return outputs();
}

Tensor Runner::input_tensor(std::size_t input) const { return impl_->expose_input(input, net::all_streams); }
std::vector<Tensor> Runner::output_tensors() const { return impl_->executor.output_tensors(net::all_streams); }

} // namespace convoy
