// A runner reads its first input as 8-bit samples from the first picture on, until any stream gets floats.

#include "runtime/runner_impl.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy {

bool Network::takes_samples() const { return net::SampleInput::suits(*impl_); }

net::SampleInput& Runner::Impl::sample_input() {
    require(takes_samples, "this network's first input takes floats, not 8-bit samples");
    return samples ? *samples : samples.emplace(blueprint, streams);
}

template <class View> void Runner::Impl::write_picture(const View& picture, std::int64_t stream) {
    const InputFormat& format = network.model().input;
    Slot& slot = slots[stream];
    const bool as_samples = takes_samples && !has_had_floats && stays_in_8_bits(format, picture.width, picture.height);
    Preprocessor& preprocessor = slot.preprocessor ? *slot.preprocessor : slot.preprocessor.emplace(format);
    preprocessor.enqueue(*queue, picture, as_samples ? sample_input().frame(stream) : input_tensor(0, stream));
    note_input(0, stream, as_samples);
}

void RunnerStream::write_picture(const RgbView& picture) { runner_->write_picture(picture, index_); }
void RunnerStream::write_picture(const YuvView& picture) { runner_->write_picture(picture, index_); }

void Runner::Impl::write_samples(const Tensor& frame, std::int64_t stream) {
    const Tensor target = sample_input().frame(stream);
    require(frame.device().name() == target.device().name() && frame.shape() == target.shape(), "the samples are ",
            frame.desc(), " on ", frame.device().name(), " but the network takes ", to_string(target.shape()), " on ",
            target.device().name());
    Call& copy = slots[stream].sample_copy;
    if (!copy.plan || copy.arguments.inputs[0].desc() != frame.desc()) {
        queue->synchronize(); // The call that is replaced may still run.
        copy = net::sample_conversion(frame, target);
    }
    copy.arguments.inputs[0] = frame;
    queue->enqueue(copy);
    note_input(0, stream, true);
}

void Runner::Impl::note_input(std::size_t input, std::int64_t stream, bool is_samples) {
    Slot& slot = slots[stream];
    slot.uploaded[input] = true;
    slot.has_new_input = true;
    if (input == 0) {
        slot.holds_samples = is_samples;
        has_had_floats |= !is_samples;
    }
}

Tensor Runner::Impl::input_values(std::size_t input, std::int64_t stream) {
    Tensor floats = input_tensor(input, stream);
    if (Slot& slot = slots[stream]; input == 0 && slot.holds_samples) {
        if (!slot.normalising.plan) {
            slot.normalising =
                net::sample_conversion(sample_input().frame(stream), floats, sample_input().normalisation());
        }
        queue->enqueue(slot.normalising);
    }
    return floats;
}

Tensor RunnerStream::input_values(std::size_t input) { return runner_->input_values(input, index_); }

HostTensor Runner::Impl::read_samples(std::int64_t stream) {
    const Tensor source = sparse ? sample_input().published(stream) : sample_input().frame(stream);
    const Tensor floats = network.device().empty(pass().schedule().layer_outputs[0].desc);
    const Call call = net::sample_conversion(source, floats, sample_input().normalisation());
    queue->enqueue(call);
    return queue->read(floats).converted(DType::float32);
}

void Runner::Impl::choose_input_form() {
    if (!samples) {
        return;
    }
    for (std::int64_t stream = 0; has_had_floats && stream < streams; ++stream) {
        if (slots[stream].holds_samples) {
            input_values(0, stream);
            slots[stream].holds_samples = false;
        }
    }
    const net::SampleInput* wanted = has_had_floats ? nullptr : &*samples;
    if (wanted == ports.samples && !is_changing_form) {
        return;
    }
    queue->synchronize();
    is_changing_form = true;
    ports.samples = wanted;
    if (dense) {
        dense->read_samples(wanted);
    }
    if (sparse) {
        sparse->read_samples(wanted);
    }
    if (watch) {
        watch->sample(wanted != nullptr ? wanted->frame(net::all_streams) : input_tensor(0, net::all_streams));
    }
    choose_steps(steps);
    for (Slot& slot : slots) {
        slot.wants_refresh |= slot.age > 0; // What it published has the other form.
    }
    is_changing_form = false;
}

} // namespace convoy
