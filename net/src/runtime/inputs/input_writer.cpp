#include "runtime/inputs/input_writer.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/functions.hpp>

#include <algorithm>

namespace convoy::net {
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

} // namespace

InputWriter::InputWriter(const Pass& pass, Stream& queue, std::span<StreamState> states)
    : pass_(pass), queue_(queue), states_(states), takes_samples_(SampleInput::suits(pass.blueprint())),
      calls_(states.size()), conversions_(pass.schedule().inputs.size()) {}

Tensor InputWriter::tensor(std::size_t input, std::int64_t stream) const {
    require(input < pass_.schedule().inputs.size(), "the network has no input ", input);
    return pass_.bind(pass_.schedule().inputs[input], stream);
}

void InputWriter::mark_written(std::size_t input, std::int64_t stream) {
    require(input < pass_.schedule().inputs.size(), "the network has no input ", input);
    note_input(input, stream, false);
}

void InputWriter::note_input(std::size_t input, std::int64_t stream, bool is_samples) {
    StreamState& state = states_[stream];
    state.has_input[input] = true;
    state.has_new_input = true;
    if (input == 0) {
        state.holds_samples = is_samples;
        has_had_floats_ |= !is_samples;
    }
}

void InputWriter::upload(const HostTensor& frame, Layout layout, std::size_t input, std::int64_t stream) {
    const Tensor target = tensor(input, stream);
    const Shape& shape = target.shape();
    const bool is_image = shape.size() == 4;
    const Shape expected = is_image && layout == Layout::nhwc ? permuted(shape, {0, 2, 3, 1}) : shape;
    require(bool(frame), "the frame is unset");
    if (frame.dtype() != DType::float32 || frame.shape() != expected) {
        fail(ErrorKind::invalid_argument, "the frame is ", frame.desc(), " but the network was made for float32 ",
             to_string(expected));
    }
    const void* values = frame.data();
    if (is_image && layout == Layout::nchw && shape[1] > 1) {
        interleaved_.resize(frame.elements());
        interleave_channels(frame, interleaved_.data());
        values = interleaved_.data();
    }
    const TensorDesc packed =
        is_image ? TensorDesc::channels_last(DType::float32, shape) : TensorDesc::contiguous(DType::float32, shape);
    if (target.desc() == packed) {
        queue_.write_span(target, values);
    } else {
        Call& conversion = conversions_[input];
        if (!conversion.plan) {
            conversion = prepare(Copy(), {queue_.device().empty(packed)}, {target});
        }
        conversion.arguments.outputs[0] = target;
        queue_.write_span(conversion.arguments.inputs[0], values);
        queue_.enqueue(conversion);
    }
    mark_written(input, stream);
}

void InputWriter::write(const Tensor& frame, std::size_t input, std::int64_t stream) {
    if (input == 0 && frame && frame.dtype() == DType::uint8 && takes_samples_) {
        write_samples(frame, stream);
        return;
    }
    check_frame(frame, input);
    copy_in(frame, input, stream);
    mark_written(input, stream);
}

void InputWriter::check_frame(const Tensor& frame, std::size_t input) const {
    const Tensor target = tensor(input, 0);
    const std::string& name = pass_.schedule().layers[input].name;
    require(frame.device().name() == target.device().name(), "the input '", name, "' is on ", frame.device().name(),
            " but the network runs on ", target.device().name());
    if (!is_floating(frame.dtype()) || frame.shape() != target.shape()) {
        fail(ErrorKind::invalid_argument, "the input '", name, "' is ", frame.desc(),
             " but the network was made for floats ", to_string(target.shape()));
    }
}

void InputWriter::copy_in(const Tensor& frame, std::size_t input, std::int64_t stream) {
    Call& copy = calls_[stream].copies[input];
    if (!copy.plan || copy.arguments.inputs[0].desc() != frame.desc()) {
        copy = prepare(Copy(), {frame}, {tensor(input, stream)});
    }
    copy.arguments.inputs[0] = frame;
    queue_.enqueue(copy);
}

SampleInput& InputWriter::samples() {
    return samples_ ? *samples_ : samples_.emplace(pass_.blueprint(), std::ssize(states_));
}

template <class View> void InputWriter::preprocess(const View& picture, std::int64_t stream) {
    const InputFormat& format = pass_.blueprint().model.input;
    const bool as_samples =
        takes_samples_ && !has_had_floats_ && stays_in_8_bits(format, picture.width, picture.height);
    std::optional<Preprocessor>& own = calls_[stream].preprocessor;
    Preprocessor& preprocessor = own ? *own : own.emplace(format);
    preprocessor.enqueue(queue_, picture, as_samples ? samples().frame(stream) : tensor(0, stream));
    note_input(0, stream, as_samples);
}

void InputWriter::write_picture(const RgbView& picture, std::int64_t stream) { preprocess(picture, stream); }
void InputWriter::write_picture(const YuvView& picture, std::int64_t stream) { preprocess(picture, stream); }

void InputWriter::write_samples(const Tensor& frame, std::int64_t stream) {
    const Tensor target = samples().frame(stream);
    require(frame.device().name() == target.device().name() && frame.shape() == target.shape(), "the samples are ",
            frame.desc(), " on ", frame.device().name(), " but the network takes ", to_string(target.shape()), " on ",
            target.device().name());
    Call& copy = calls_[stream].sample_copy;
    if (!copy.plan || copy.arguments.inputs[0].desc() != frame.desc()) {
        queue_.synchronize(); // The call that is replaced may still run.
        copy = sample_conversion(frame, target);
    }
    copy.arguments.inputs[0] = frame;
    queue_.enqueue(copy);
    note_input(0, stream, true);
}

Tensor InputWriter::values(std::size_t input, std::int64_t stream) {
    Tensor floats = tensor(input, stream);
    if (input == 0 && states_[stream].holds_samples) {
        Call& normalising = calls_[stream].normalising;
        if (!normalising.plan) {
            normalising = sample_conversion(samples().frame(stream), floats, samples().normalisation());
        }
        queue_.enqueue(normalising);
    }
    return floats;
}

const SampleInput* InputWriter::unify_form() {
    for (std::int64_t stream = 0; has_had_floats_ && stream < std::ssize(states_); ++stream) {
        if (states_[stream].holds_samples) {
            values(0, stream);
            states_[stream].holds_samples = false;
        }
    }
    return samples_ && !has_had_floats_ ? &*samples_ : nullptr;
}

} // namespace convoy::net
