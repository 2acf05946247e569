#include "runtime/runner_impl.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/functions.hpp>

#include <algorithm>

namespace convoy {
namespace {

void interleave_channels(const HostTensor& planar, float* interleaved) {
    const Shape& shape = planar.shape();
    const std::int64_t channels = shape[1];
    const std::int64_t pixels = shape[2] * shape[3];
    constexpr std::int64_t block = 256; // Pixels whose channels stay in the cache while they are gathered.
    const float* source = planar.floats().data();
    for (std::int64_t image = 0; image < shape[0]; ++image) {
        for (std::int64_t first = 0; first < pixels; first += block) {
            const std::int64_t end = std::min(first + block, pixels);
            for (std::int64_t channel = 0; channel < channels; ++channel) {
                for (std::int64_t pixel = first; pixel < end; ++pixel) {
                    interleaved[pixel * channels + channel] = source[channel * pixels + pixel];
                }
            }
        }
        source += channels * pixels;
        interleaved += channels * pixels;
    }
}

void require_frame(std::int64_t age) { require(age > 0, "no frame has run since the stream began or was reset"); }

net::SparsePass& require_sparse(std::optional<net::SparsePass>& sparse) {
    if (!sparse) {
        fail(ErrorKind::invalid_argument, "a dense runner has no change rule; make it with one");
    }
    return *sparse;
}

} // namespace

void RunnerStream::upload(const HostTensor& frame, Layout layout, std::size_t input) {
    const Tensor target = input_tensor(input);
    const Shape& shape = target.shape();
    const bool is_image = shape.size() == 4;
    const Shape expected = is_image && layout == Layout::nhwc ? net::permuted(shape, {0, 2, 3, 1}) : shape;
    require(bool(frame), "the frame is unset");
    if (frame.dtype() != DType::float32 || frame.shape() != expected) {
        fail(ErrorKind::invalid_argument, "the frame is ", frame.desc(), " but the network was made for float32 ",
             to_string(expected));
    }
    const void* values = frame.data();
    if (is_image && layout == Layout::nchw && shape[1] > 1) {
        runner_->interleaved.resize(frame.elements());
        interleave_channels(frame, runner_->interleaved.data());
        values = runner_->interleaved.data();
    }
    const TensorDesc packed =
        is_image ? TensorDesc::channels_last(DType::float32, shape) : TensorDesc::contiguous(DType::float32, shape);
    Stream& queue = *runner_->queue;
    if (target.desc() == packed) {
        queue.write_span(target, values);
    } else {
        Call& conversion = runner_->conversions[input];
        if (!conversion.plan) {
            conversion = prepare(Copy(), {queue.device().empty(packed)}, {target});
        }
        conversion.arguments.outputs[0] = target;
        queue.write_span(conversion.arguments.inputs[0], values);
        queue.enqueue(conversion);
    }
    mark_written(input);
}

void RunnerStream::write(const Tensor& frame, std::size_t input) {
    if (input == 0 && frame && frame.dtype() == DType::uint8 && runner_->takes_samples) {
        runner_->write_samples(frame, index_);
        return;
    }
    runner_->check_frame(frame, input);
    runner_->copy_in(frame, input, index_);
    mark_written(input);
}

Tensor RunnerStream::input_tensor(std::size_t input) const { return runner_->input_tensor(input, index_); }

void RunnerStream::mark_written(std::size_t input) {
    require(input < runner_->ports.inputs.size(), "the network has no input ", input);
    runner_->note_input(input, index_, false);
}

std::vector<Tensor> RunnerStream::output_tensors() const { return runner_->output_tensors(index_); }

std::vector<HostTensor> RunnerStream::outputs() {
    require_frame(age());
    std::vector<HostTensor> values;
    for (const Tensor& output : output_tensors()) {
        values.push_back(runner_->queue->read(output).converted(DType::float32));
    }
    return values;
}

void RunnerStream::reset() { runner_->reset(index_); }
void RunnerStream::refresh() { runner_->slots[index_].wants_refresh = true; }
const ChangeRule& RunnerStream::rule() const { return require_sparse(runner_->sparse).rule(index_); }
void RunnerStream::set_rule(const ChangeRule& rule) { require_sparse(runner_->sparse).set_rule(index_, rule); }

std::int64_t RunnerStream::age() const { return runner_->slots[index_].age; }
bool RunnerStream::ran_dense() const {
    return age() > 0 && runner_->slots[index_].back_off.last() != net::FrameMode::sparse;
}
bool RunnerStream::is_backed_off() const { return runner_->slots[index_].back_off.is_backed_off(); }
std::optional<BackOffReason> RunnerStream::back_off_reason() const { return runner_->back_off_reason(index_); }
bool RunnerStream::misses_keep() const {
    return runner_->watch && runner_->watch->misses_keep(index_) && !is_backed_off();
}
std::optional<Activity> RunnerStream::activity() const { return runner_->slots[index_].activity; }

Statistics RunnerStream::statistics() { return runner_->statistics(index_, index_ + 1); }
void RunnerStream::clear_statistics() { runner_->clear_statistics(index_); }

HostTensor RunnerStream::read_layer(std::size_t layer) {
    const net::Schedule& schedule = runner_->pass().schedule();
    require(layer < schedule.layers.size(), "the network has no layer ", layer);
    const net::View& view = schedule.layer_outputs[layer];
    require(runner_->options.keep_layers || schedule.buffers[view.buffer].persistent, "later layers reuse the ",
            "memory of ", schedule.layers[layer].name, "; make the runner with keep_layers to read it");
    require_frame(age());
    if (schedule.layers[layer].is_replaced_by_detector) {
        runner_->enable_tail();
    }
    runner_->restore_layers(index_);
    if (layer == 0 && runner_->ports.samples != nullptr) {
        return runner_->read_samples(index_);
    }
    return runner_->queue->read(runner_->pass().bind(view, index_)).converted(DType::float32);
}

HostTensor RunnerStream::changed_pixels(std::size_t input) {
    const net::Schedule& schedule = runner_->pass().schedule();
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
    const HostTensor mask = runner_->queue->read(runner_->pass().bind(step->sparsity->output_mask, index_));
    const auto* words = static_cast<const std::uint32_t*>(mask.data());
    for (std::int64_t row = 0; row < shape[0] * shape[2]; ++row, words += mask.shape()[2]) {
        for (std::int64_t column = 0, width = shape[3]; column < width; ++column) {
            *pixel++ = words[column / 32] >> (column % 32) & 1U;
        }
    }
    return changed;
}

} // namespace convoy
