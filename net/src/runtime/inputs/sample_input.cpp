#include "runtime/inputs/sample_input.hpp"

#include "passes/batching.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/picture_conv2d.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

using detail::PictureConv2d;

std::shared_ptr<const Plan> test_for(const Blueprint& blueprint, const TensorDesc& samples, std::int64_t radius) {
    return blueprint.device->plan(DetectChanges({.radius = radius, .of_samples = true}),
                                  {samples, mask_desc(samples.shape)}, {samples}, blueprint.plan_options(true));
}

/// The step that alone reads the first input, if it is a plain convolution of that.
const Step* sole_convolution(const Schedule& schedule) {
    const View& input = schedule.layer_outputs[0];
    const auto reads = [&](const Source& source) { return !source.constant && source.view.buffer == input.buffer; };
    const auto is_reader = [&](const Step& step) { return std::ranges::any_of(step.inputs, reads); };
    if (std::ranges::count_if(schedule.steps, is_reader) != 1 ||
        std::ranges::count(schedule.taps, input.buffer, &View::buffer) > 0) {
        return nullptr;
    }
    const Step& step = *std::ranges::find_if(schedule.steps, is_reader);
    const auto* conv = dynamic_cast<const Conv2d*>(step.op.get());
    const bool is_plain = conv != nullptr && conv->options().groups == 1 && !conv->operands().residual &&
                          conv->operands().images == 1 && reads(step.inputs[0]) &&
                          step.inputs[0].view.desc == input.desc &&
                          step.inputs[0].view.byte_offset == input.byte_offset &&
                          std::all_of(step.inputs.begin() + 1, step.inputs.end(),
                                      [](const Source& source) { return bool(source.constant); });
    return is_plain ? &step : nullptr;
}

} // namespace

Call sample_conversion(const Tensor& samples, const Tensor& target, const Normalisation& normalisation) {
    const Shape& shape = samples.shape();
    const bool is_grey = shape[1] == 1;
    return prepare(Preprocess({.yuv = is_grey ? std::optional(YuvCoding{.full_range = true}) : std::nullopt,
                               .width = shape[3],
                               .height = shape[2],
                               .place = {0, 0, shape[3], shape[2]},
                               .channels = is_grey ? PixelChannels::grey : PixelChannels::rgb,
                               .gains = normalisation.gains,
                               .offsets = normalisation.offsets,
                               .resizing = Resizing::opencv,
                               .keeps_samples = target.dtype() == DType::uint8}),
                   {samples}, {target});
}

bool SampleInput::suits(const Blueprint& blueprint) {
    const Schedule& schedule = blueprint.schedule(true);
    const InputFormat& format = blueprint.model.input;
    if (schedule.inputs.empty() || !schedule.steps[0].finds_input_changes() ||
        (format.channels != 1 && format.channels != 3) ||
        schedule.inputs[0].desc.shape != Shape{1, format.channels, format.height, format.width}) {
        return false;
    }
    try {
        test_for(blueprint, TensorDesc::channels_last(DType::uint8, {1, format.channels, 1, 1}), 0);
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::unsupported) {
            throw;
        }
        return false;
    }
    return true;
}

SampleInput::SampleInput(const Blueprint& blueprint, std::int64_t streams)
    : blueprint_(blueprint), normalisation_(normalisation_of(blueprint.model.input)) {
    Device& device = *blueprint.device;
    Shape shape = blueprint.schedule(true).inputs[0].desc.shape;
    shape[0] = streams;
    frames_ = device.zeros(TensorDesc::channels_last(DType::uint8, shape));
    published_ = device.zeros(frames_.desc());
    if (const Step* step = sole_convolution(blueprint.schedule(true)); step != nullptr && has_quick_kernel(*step)) {
        convolution_layer_ = step->layer;
    } else {
        no_thresholds_ = device.zeros(TensorDesc::contiguous(DType::float32, {streams}));
        unread_marks_ = device.zeros(mask_desc(shape));
    }
}

SampleInput SampleInput::first(std::int64_t streams) const {
    SampleInput part = *this;
    for (Tensor* tensor : {&part.frames_, &part.published_, &part.no_thresholds_, &part.unread_marks_}) {
        *tensor = *tensor ? tensor->slice(0, 0, streams) : Tensor();
    }
    return part;
}

Tensor SampleInput::part_of(const Tensor& all, std::int64_t stream) const {
    return stream == all_streams ? all : all.slice(0, stream, 1);
}

std::shared_ptr<const Plan> SampleInput::convolution(const Step& step, const TensorDesc& samples,
                                                     const TensorDesc& output) const {
    std::vector<Operand> inputs = {samples};
    for (const Source& parameter : std::span(step.inputs).subspan(1)) {
        inputs.emplace_back(parameter.constant);
    }
    const PictureConv2d op(
        {dynamic_cast<const Conv2d&>(*step.op).options(), normalisation_.gains, normalisation_.offsets});
    return blueprint_.device->plan(op, inputs, {output}, blueprint_.plan_options(bool(step.sparsity)));
}

/// Otherwise the floats and the usual convolution are quicker.
bool SampleInput::has_quick_kernel(const Step& step) const {
    const View& output = step.outputs[0];
    const TensorDesc all =
        batched_desc(output.desc, blueprint_.schedule(true).buffers[output.buffer].pitch, frames_.shape()[0]);
    return convolution(step, frames_.desc(), all)->kernel_name() != "general";
}

void SampleInput::adapt(Call& call, const Step& step, std::int64_t stream, std::int64_t radius) const {
    const bool is_test = step.layer == 0;
    if (!is_test && step.layer != convolution_layer_) {
        return;
    }
    Tensor &input = call.arguments.inputs[0], &output = call.arguments.outputs[0];
    input = is_test || !step.sparsity ? frame(stream) : published(stream);
    output = is_test ? published(stream) : output;
    std::shared_ptr<const Plan>& plan = plans_[{&step, input.shape()[0], radius}];
    if (!plan) {
        plan = is_test ? test_for(blueprint_, input.desc(), radius) : convolution(step, input.desc(), output.desc());
    }
    call.plan = plan;
}

std::optional<Call> SampleInput::conversion(const Pass& pass, std::int64_t stream) const {
    if (convolution_layer_) {
        return std::nullopt;
    }
    const bool sparse = pass.options().sparse;
    const Tensor floats = pass.bind(pass.schedule().layer_outputs[0], stream);
    const std::int64_t channels = floats.shape()[1];
    if (!sparse && floats.dtype() == DType::float32 && floats.desc().pixel_stride() == channels) {
        return sample_conversion(frame(stream), floats, normalisation_);
    }
    // A convolution that changes nothing has a sparse form, and writes any type and layout.
    HostTensor identity(DType::float32, {channels, channels, 1, 1});
    for (std::int64_t index = 0; index < identity.elements(); ++index) {
        identity.set(index, index % (channels + 1) == 0 ? 1 : 0);
    }
    std::optional<Changes> changes;
    if (sparse) {
        changes = {{{0, pass.bind(pass.schedule().steps[0].sparsity.value().output_mask, stream)}},
                   part_of(unread_marks_, stream),
                   part_of(no_thresholds_, stream)};
    }
    return prepare(PictureConv2d({{}, normalisation_.gains, normalisation_.offsets}),
                   {sparse ? published(stream) : frame(stream), identity}, {floats}, changes,
                   blueprint_.plan_options(sparse));
}

} // namespace convoy::net
