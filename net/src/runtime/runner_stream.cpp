#include "runtime/runner_impl.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy {
namespace {

void require_frame(std::int64_t age) { require(age > 0, "no frame has run since the stream began or was reset"); }

} // namespace

void RunnerStream::write_picture(const RgbView& picture) { runner_->inputs().write_picture(picture, index_); }
void RunnerStream::write_picture(const YuvView& picture) { runner_->inputs().write_picture(picture, index_); }

void RunnerStream::upload(const HostTensor& frame, Layout layout, std::size_t input) {
    runner_->inputs().upload(frame, layout, input, index_);
}

void RunnerStream::write(const Tensor& frame, std::size_t input) { runner_->inputs().write(frame, input, index_); }
Tensor RunnerStream::input_tensor(std::size_t input) const { return runner_->expose_input(input, index_); }
Tensor RunnerStream::input_values(std::size_t input) { return runner_->executor.inputs().values(input, index_); }
void RunnerStream::mark_written(std::size_t input) { runner_->inputs().mark_written(input, index_); }

std::vector<Tensor> RunnerStream::output_tensors() const { return runner_->executor.output_tensors(index_); }

std::vector<HostTensor> RunnerStream::outputs() {
    require_frame(age());
    std::vector<HostTensor> values;
    for (const Tensor& output : output_tensors()) {
        values.push_back(runner_->executor.queue().read(output).converted(DType::float32));
    }
    return values;
}

void RunnerStream::reset() { runner_->reset(index_); }
void RunnerStream::refresh() { runner_->states[index_].wants_refresh = true; }
const ChangeRule& RunnerStream::rule() const { return runner_->policy(index_).rule(); }

void RunnerStream::set_rule(const ChangeRule& rule) {
    net::Policy& policy = runner_->policy(index_);
    runner_->executor.check_rule(rule);
    runner_->executor.set_rule(index_, rule);
    policy.set_rule(rule);
}

std::int64_t RunnerStream::age() const { return runner_->states[index_].age; }
bool RunnerStream::ran_dense() const {
    return age() > 0 && runner_->states[index_].last_mode != net::FrameMode::sparse;
}

std::optional<BackOffReason> RunnerStream::back_off_reason() const {
    return runner_->policies.empty() ? std::nullopt : runner_->policy(index_).back_off_reason();
}

bool RunnerStream::misses_keep() const { return !runner_->policies.empty() && runner_->policy(index_).misses_keep(); }

// A review changes neither of these two, so they do not wait for one.
bool RunnerStream::is_backed_off() const {
    return !runner_->policies.empty() && runner_->policies[index_].is_backed_off();
}

std::optional<Activity> RunnerStream::activity() const {
    return runner_->policies.empty() ? std::nullopt : runner_->policies[index_].activity();
}

Statistics RunnerStream::statistics() { return runner_->statistics(index_, index_ + 1); }
void RunnerStream::clear_statistics() { runner_->clear_statistics(index_); }

HostTensor RunnerStream::read_layer(std::size_t layer) {
    const net::Schedule& schedule = runner_->executor.pass().schedule();
    require(layer < schedule.layers.size(), "the network has no layer ", layer);
    const net::View& view = schedule.layer_outputs[layer];
    require(runner_->options.keep_layers || schedule.buffers[view.buffer].persistent, "later layers reuse the ",
            "memory of ", schedule.layers[layer].name, "; make the runner with keep_layers to read it");
    require_frame(age());
    runner_->review();
    return runner_->executor.read_layer(layer, index_);
}

HostTensor RunnerStream::changed_pixels(std::size_t input) {
    const net::Schedule& schedule = runner_->executor.pass().schedule();
    require(input < schedule.inputs.size() && schedule.inputs[input].desc.rank() == 4, "input ", input,
            " of the network is not an image");
    require_frame(age());
    const Shape& shape = schedule.inputs[input].desc.shape;
    HostTensor changed(DType::uint8, {shape[0], shape[2], shape[3]});
    auto* pixel = static_cast<std::uint8_t*>(changed.data());
    const net::Step* step = ran_dense() ? nullptr : &schedule.steps[input];
    if (step == nullptr || !step->sparsity) {
        std::fill_n(pixel, changed.elements(), 1);
        return changed;
    }
    const HostTensor mask =
        runner_->executor.queue().read(runner_->executor.pass().bind(step->sparsity->output_mask, index_));
    const auto* words = static_cast<const std::uint32_t*>(mask.data());
    for (std::int64_t row = 0; row < shape[0] * shape[2]; ++row, words += mask.shape()[2]) {
        for (std::int64_t column = 0, width = shape[3]; column < width; ++column) {
            *pixel++ = words[column / 32] >> (column % 32) & 1U;
        }
    }
    return changed;
}

} // namespace convoy
