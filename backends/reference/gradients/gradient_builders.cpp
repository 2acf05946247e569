#include "reference/gradients/gradient_builders.hpp"

#include <bit>

namespace convoy::portable {
namespace {

/// Sums are made in rounds of about this many, which bounds the scratch whatever the batch. Rounds change no bits.
constexpr std::int64_t sums_in_a_round = 1 << 22;

std::int32_t bits_to_count(std::int64_t count) {
    return static_cast<std::int32_t>(std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(count, 1) - 1)));
}

} // namespace

BackwardLayout::BackwardLayout(const Problem& problem) : outputs_(problem.inputs.size()) {
    const auto& op = problem.as<Backward>();
    for (std::size_t index = 0; index < op.forward_inputs(problem.inputs).size(); ++index) {
        outputs_[Backward::input_index(index)] = op.gradient_index(index);
    }
    forward_output_ = op.forward_output_index();
    activation_ = op.activation();
}

OutputGradient BackwardLayout::output_gradient(const Inputs& inputs) const {
    return {view_of(inputs[0]), forward_output_ ? view_of(inputs[*forward_output_]) : ImageView(),
            activation_.kind == ActivationKind::leaky_relu, activation_.alpha};
}

ImageView BackwardLayout::gradient_of(std::optional<std::size_t> input, const Arguments& arguments) const {
    const std::optional<std::size_t> output = output_for(input);
    if (!output) {
        return {};
    }
    const Tensor& gradient = arguments.outputs[*output];
    return gradient.desc().rank() == 1 ? channel_view_of(gradient) : view_of(gradient);
}

ConvBackwardLayout::ConvBackwardLayout(const Problem& problem) : output(size_of_image(problem.inputs[0].shape)) {
    const auto& op = problem.as<Conv2dBackward>();
    const Conv2dOperands& operands = op.forward().operands();
    window = op.forward().window(op.forward_inputs(problem.inputs));
    images = operands.images;
    weight_index = Backward::input_index(operands.weight_index());
    if (operands.bias) {
        bias_index = Backward::input_index(operands.bias_index());
    }
    groups = static_cast<std::int32_t>(op.forward().options().groups);
    group_inputs = size_of_image(problem.inputs[weight_index].shape).channels;
    group_filters = output.channels / groups;
}

Filters ConvBackwardLayout::filters(const Inputs& inputs) const {
    return {view_of(inputs[weight_index]), inputs[0].dtype(), group_inputs, group_filters};
}

JoinedImages ConvBackwardLayout::joined_images(const Inputs& inputs) const {
    JoinedImages joined;
    for (std::size_t index = 0; index < images; ++index) {
        const Tensor& image = inputs[Backward::input_index(index)];
        joined.append(view_of(image), size_of_image(image.shape()).channels);
    }
    return joined;
}

ParameterGradients::ParameterGradients(const Problem& problem, std::optional<std::size_t> weight_index,
                                       std::optional<std::size_t> bias_index, std::int32_t groups)
    : backward_(problem), weight_index_(weight_index), bias_index_(bias_index) {
    if (!backward_.wants(weight_index) && !backward_.wants(bias_index)) {
        return;
    }
    const ImageSize output = size_of_image(problem.inputs[0].shape);
    const ImageSize weight =
        weight_index ? size_of_image(problem.inputs[*weight_index].shape) : ImageSize{output.channels, 1, 1, 1};
    sums_ = {.output = output,
             .group_inputs = weight.channels,
             .group_filters = weight.images / groups,
             .kernel_columns = weight.width,
             .weight_terms =
                 backward_.wants(weight_index) ? std::int64_t{weight.channels} * weight.height * weight.width : 0,
             .block_pixels = Conv2dBackward::gradient_block(output.pixels())};
    blocks_ = divide_up(output.pixels(), sums_.block_pixels);
    sums_.blocks = std::min(blocks_, divide_up(sums_in_a_round, sums_.count()));
    scratch_bytes_ = (sums_.blocks + 1) * sums_.count() * (needs_double(problem) ? 8 : 4);
}

ConvBackwardBuilder::ConvBackwardBuilder(Device& /*device*/, const Problem& problem)
    : layout_(problem), backward_(problem),
      parameters_(problem, layout_.weight_index, layout_.bias_index, layout_.groups) {}

DeformBackwardBuilder::DeformBackwardBuilder(Device& /*device*/, const Problem& problem)
    : layout_(problem), backward_(problem),
      parameters_(problem, layout_.weight_index, layout_.bias_index, layout_.groups) {
    const ImageSize& size = layout_.input;
    if (backward_.wants(layout_.image_index) && size.images > 0) {
        const std::int64_t image_sums = std::int64_t{size.channels} * size.height * size.width;
        images_at_once_ =
            static_cast<std::int32_t>(std::min<std::int64_t>(size.images, divide_up(sums_in_a_round, image_sums)));
        magnitude_words_ = 2 * size.images + 2;
        scatter_words_ = magnitude_words_ + 2 * images_at_once_ * image_sums;
    }
}

SampleGradientTask DeformBackwardBuilder::sample_task(const Inputs& inputs, const Arguments& arguments) const {
    ScatterTarget target{.size = layout_.input};
    if (scatter_words_ > 0) {
        auto* words = scratch_at<std::int64_t>(arguments, 0);
        target.sums = reinterpret_cast<FixedSum*>(words + magnitude_words_);
        target.gradients = words;
        target.masks = layout_.mask_index ? words + layout_.input.images : nullptr;
        target.weight = layout_.weight_index ? words + 2 * layout_.input.images : nullptr;
        target.filter_bits = bits_to_count(layout_.group_filters);
        target.count_bits =
            bits_to_count(std::int64_t{layout_.output.height} * layout_.output.width * layout_.samples.taps);
    }
    return {.input = view_of(inputs[layout_.image_index]),
            .field = layout_.field(inputs),
            .gradient = backward_.output_gradient(inputs),
            .filters = layout_.filters(inputs),
            .target = target,
            .offset_gradient = backward_.gradient_of(layout_.offset_index, arguments),
            .mask_gradient = backward_.gradient_of(layout_.mask_index, arguments),
            .offset_channels = layout_.offset_channels};
}

std::array<MagnitudeTask, 3> DeformBackwardBuilder::magnitude_tasks(const SampleGradientTask& task,
                                                                    const Arguments& arguments) const {
    auto* words = scratch_at<std::int64_t>(arguments, 0);
    const SampleLayout& samples = layout_.samples;
    const ImageSize& output = layout_.output;
    const ImageSize masks{output.images, layout_.mask_index ? samples.groups * samples.taps : 0, output.height,
                          output.width};
    const ImageSize weight{output.channels, layout_.group_inputs, samples.window.rows.taps,
                           samples.window.columns.taps};
    const std::int32_t first_mask = samples.mask_channel(0, 0);
    return {MagnitudeTask{task.gradient, output, words, 1},
            {{task.field.mask},
             masks,
             words + output.images,
             1,
             first_mask,
             samples.taps,
             samples.mask_channel(1, 0) - first_mask},
            {{task.filters.weight}, weight, words + 2 * output.images, 0}};
}

} // namespace convoy::portable
