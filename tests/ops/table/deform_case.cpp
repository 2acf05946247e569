#include "ops/table/deform_case.hpp"

#include "ops/table/sampled_oracle.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cases {
namespace {

using Kind = Sampling::Kind;

// Whole data keeps every sample within bfloat16's eight bits: values to 3, weights in sixteenths, masks in halves to 2.

double quarters(Random& random, std::int64_t limit) {
    return static_cast<double>(random.integer(-4 * limit, 4 * limit)) / 4;
}

double scattered_offset(Random& random, bool whole, std::int64_t extent) {
    const std::int64_t kind = random.integer(0, 9);
    if (kind == 0) {
        return static_cast<double>(random.integer(-1, 1));
    }
    const std::int64_t limit = kind == 1 ? std::min<std::int64_t>(extent, 40) : kind < 5 ? 1 : 3;
    return whole ? quarters(random, limit) : random.real(-1, 1) * static_cast<double>(limit);
}

double normal_offset(Random& random, bool whole, std::int64_t deviation) {
    double sum = 0;
    for (int term = 0; term < 3; ++term) {
        sum += whole ? quarters(random, deviation) : random.real(-1, 1) * static_cast<double>(deviation);
    }
    return sum;
}

double mask_value(Random& random, bool whole, Offsets offsets) {
    if (offsets == Offsets::normal) {
        return whole ? static_cast<double>(random.integer(0, 2)) / 2 : random.real(0, 1);
    }
    return whole ? static_cast<double>(random.integer(-2, 4)) / 2 : random.real(-0.5, 1.5);
}

/// Draws an offset or a packed tensor. Its values are drawn in order, so a count tells which one is asked for.
class FieldFill {
public:
    FieldFill(const Sampling& sampling, const Shape& image, Shape field, Offsets offsets, std::int64_t deviation)
        : sampling_(sampling), size_(image[2], image[3]), field_(std::move(field)), offsets_(offsets),
          deviation_(deviation) {}

    double operator()(Random& random, bool whole) {
        if (offsets_ == Offsets::normal) {
            return normal_offset(random, whole, deviation_);
        }
        const std::int64_t index = drawn_++;
        const std::int64_t taps = sampling_.taps();
        const std::int64_t place =
            index / (field_[2] * field_[3]) % field_[1] % ((sampling_.kind == Kind::packed ? 3 : 2) * taps);
        if (place >= 2 * taps) {
            return mask_value(random, whole, offsets_);
        }
        if (offsets_ == Offsets::scattered) {
            return scattered_offset(random, whole, std::max(size_.height, size_.width));
        }
        const std::int64_t tap = place / 2;
        const bool convolves = sampling_.kind == Kind::deformable;
        const Sliding& rows = sampling_.rows;
        const Sliding& columns = sampling_.columns;
        const std::int64_t ky = convolves ? tap / columns.taps : tap % rows.taps;
        const std::int64_t kx = convolves ? tap % columns.taps : tap / rows.taps;
        const std::int64_t distance = (place % 2 == 0) == convolves
                                          ? size_.height / 2 - rows.position(index / field_[3] % field_[2], ky)
                                          : size_.width / 2 - columns.position(index % field_[3], kx);
        return static_cast<double>(distance) +
               (whole ? static_cast<double>(random.integer(0, 3)) / 4 : random.real(0, 1));
    }

private:
    Sampling sampling_;
    Size2d size_;
    Shape field_;
    Offsets offsets_;
    std::int64_t deviation_;
    std::int64_t drawn_ = 0;
};

Shape output_shape(const Sampling& sampling, const Shape& image, std::int64_t channels) {
    return {image[0], channels, sampling.rows.outputs(image[2]), sampling.columns.outputs(image[3])};
}

CaseInput offset_input(const Sampling& sampling, const Shape& image, std::int64_t channels, Offsets offsets,
                       bool in_float32, std::int64_t deviation = 2) {
    const Shape shape = output_shape(sampling, image, channels);
    // In a packed tensor these could land on masks, whose infinities give results that depend on the order.
    const std::vector<double> extremes = {not_a_number, infinity, -infinity, 1e30, -1e30, 0x1p31, -0x1p32, -0.0};
    return {shape, Role::data, FieldFill(sampling, image, shape, offsets, deviation),
            sampling.kind == Kind::packed ? std::vector{not_a_number, not_a_number} : extremes,
            in_float32 ? std::optional(DType::float32) : std::nullopt};
}

CaseInput mask_input(const Sampling& sampling, const Shape& image, Offsets offsets, bool in_float32) {
    return {.shape = output_shape(sampling, image, sampling.offset_groups * sampling.taps()),
            .fill = [=](Random& random, bool whole) { return mask_value(random, whole, offsets); },
            .dtype = in_float32 ? std::optional(DType::float32) : std::nullopt};
}

Padding2d padding_of(const Sampling& sampling) {
    return {sampling.rows.before, sampling.columns.before, sampling.rows.after, sampling.columns.after};
}

std::string field_words(bool in_float32, Offsets offsets) {
    return text(in_float32 ? " f32-fields" : "", offsets == Offsets::converging ? " converging" : "");
}

Sampling sampling_of(const DeformLayer& layer) {
    return {Kind::deformable,     layer.conv.rows(), layer.conv.columns(), layer.offset_groups, 1, false,
            layer.conv.activation};
}

SampledInputs inputs_of(const DeformLayer& layer, const Array* inputs) {
    return {inputs, inputs + 1, layer.mask ? inputs + 3 : nullptr, inputs + 2,
            layer.conv.bias ? inputs + (layer.mask ? 4 : 3) : nullptr};
}

/// The depthwise convolution of the same geometry.
ConvLayer plain_form(const AggregateLayer& layer) {
    const std::int64_t channels = layer.groups * layer.width;
    return {{channels}, channels, layer.size, layer.kernel, layer.batch, layer.stride, layer.padding, layer.dilation};
}

Sampling sampling_of(const AggregateLayer& layer) {
    const ConvLayer plain = plain_form(layer);
    return {layer.packing == Packing::separate ? Kind::aggregated : Kind::packed,
            plain.rows(),
            plain.columns(),
            layer.groups,
            layer.scale,
            layer.remove_center};
}

SampledInputs inputs_of(const AggregateLayer& layer, const Array* inputs) {
    return {inputs, inputs + 1, inputs + (layer.packing == Packing::separate ? 2 : 1)};
}

template <class Layer> void add_oracles(Case& made, const Layer& layer) {
    const Sampling sampling = sampling_of(layer);
    made.oracle = [=](const std::vector<Array>& inputs, bool whole) {
        return std::vector{sampled_forward(sampling, inputs_of(layer, inputs.data()), whole)};
    };
    made.reads = [](std::size_t /*input*/, std::size_t /*axis*/, std::int64_t output) { return std::vector{output}; };
    made.samples = [=](const std::vector<Array>& inputs) {
        return sampled_pixels(sampling, inputs_of(layer, inputs.data()));
    };
}

/// The gradient of each of the forward's inputs, from the backward op's inputs.
using AllGradients = std::function<std::vector<Expected>(const std::vector<Array>& inputs, bool whole)>;

Case backward_case(const Case& forward, const Shape& output, const std::shared_ptr<const Backward>& op,
                   const AllGradients& all) {
    Case made{.name = "backward " + forward.name, .op = op, .inputs = {{output, Role::data, uniform(2, 1)}}};
    made.inputs.insert(made.inputs.end(), forward.inputs.begin(), forward.inputs.end());
    if (!op->activation().is_identity()) {
        made.inputs.push_back({.shape = output, .specials = {-0.0}});
    }
    std::string wanted;
    for (std::size_t index = 0; index < forward.inputs.size(); ++index) {
        wanted += op->gradient_index(index) ? '1' : '0';
    }
    made.name += wanted.find('0') != std::string::npos ? " wanting " + wanted : "";
    made.data = forward.data;
    made.oracle = [=](const std::vector<Array>& inputs, bool whole) {
        std::vector<Expected> gradients = all(inputs, whole);
        std::vector<Expected> chosen;
        for (std::size_t index = 0; index < wanted.size(); ++index) {
            if (wanted[index] == '1') {
                chosen.push_back(std::move(gradients[index]));
            }
        }
        return chosen;
    };
    return made;
}

/// Calls `action(image, first, count)` for each stretch of the joined image's values, which is one image's from
/// `first`.
template <class Action> void for_each_stretch(const ConvLayer& layer, const Action& action) {
    for (std::int64_t n = 0; n < layer.batch; ++n) {
        for (std::size_t image = 0; image < layer.channels.size(); ++image) {
            const std::int64_t count = layer.channels[image] * layer.size.height * layer.size.width;
            action(image, n * count, count);
        }
    }
}

std::vector<Expected> conv_gradients(const ConvLayer& layer, const std::vector<Array>& inputs, bool whole) {
    const std::size_t images = layer.channels.size();
    const Array& weight = inputs[1 + images];
    Array joined{{layer.batch, weight.shape[1] * layer.groups, layer.size.height, layer.size.width}};
    for_each_stretch(layer, [&](std::size_t image, std::int64_t first, std::int64_t count) {
        const auto source = inputs[1 + image].values.begin() + first;
        joined.values.insert(joined.values.end(), source, source + count);
    });
    const Sampling sampling{Kind::plain, layer.rows(), layer.columns(), 1, 1, false, layer.activation};
    const SampledGradients all =
        sampled_backward(sampling, {.image = &joined, .weight = &weight}, inputs[0], inputs.back(), whole);

    std::vector<Expected> gradients;
    for (std::size_t image = 0; image < images; ++image) {
        gradients.push_back({inputs[1 + image].shape});
    }
    auto next = all.image.elements.begin();
    for_each_stretch(layer, [&](std::size_t image, std::int64_t /*first*/, std::int64_t count) {
        gradients[image].elements.insert(gradients[image].elements.end(), next, next + count);
        next += count;
    });
    gradients.insert(gradients.end(), {all.weight, all.bias});
    return gradients;
}

} // namespace

Case deform_case(const DeformLayer& layer) {
    const ConvLayer& conv = layer.conv;
    const Sampling sampling = sampling_of(layer);
    const Case plain = conv_case(conv);
    const DeformConv2dOptions options{conv.stride, padding_of(sampling), conv.dilation, conv.activation};
    Case made{.name = text("deform ", plain.name, " og", layer.offset_groups, layer.mask ? "" : " unmasked",
                           field_words(layer.float32_fields, layer.offsets)),
              .op = std::make_shared<DeformConv2d>(options, DeformConv2dOperands{layer.mask, conv.bias}),
              .data = plain.data};
    const Shape& image = plain.inputs[0].shape;
    made.inputs = {plain.inputs[0],
                   offset_input(sampling, image, 2 * layer.offset_groups * sampling.taps(), layer.offsets,
                                layer.float32_fields, layer.deviation),
                   plain.inputs[1]};
    if (layer.mask) {
        made.inputs.push_back(mask_input(sampling, image, layer.offsets, layer.float32_fields));
    }
    if (conv.bias) {
        made.inputs.push_back(plain.inputs[2]);
    }
    add_oracles(made, layer);
    return made;
}

Case aggregate_case(const AggregateLayer& layer) {
    const Sampling sampling = sampling_of(layer);
    const Case plain = conv_case(plain_form(layer));
    const bool packed = layer.packing != Packing::separate;
    const DeformAggregateOptions options{layer.kernel, layer.stride, padding_of(sampling), layer.dilation,
                                         layer.groups, layer.scale,  layer.remove_center};
    Case made{.name = text("aggregate ", layer.groups, 'x', layer.width, plain.name.substr(plain.name.find(" on ")),
                           packed ? layer.packing == Packing::padded ? " padded" : " packed" : "",
                           layer.scale != 1 ? text(" scale ", layer.scale) : "", layer.remove_center ? " hollow" : "",
                           field_words(layer.float32_fields, layer.offsets)),
              .op = std::make_shared<DeformAggregate>(options, DeformAggregateOperands{packed})};
    const Shape& image = plain.inputs[0].shape;
    std::int64_t channels = (packed ? 3 : 2) * layer.groups * sampling.taps();
    channels += layer.packing == Packing::padded ? -channels & 7 : 0;
    made.inputs = {plain.inputs[0], offset_input(sampling, image, channels, layer.offsets, layer.float32_fields)};
    if (!packed) {
        made.inputs.push_back(mask_input(sampling, image, layer.offsets, layer.float32_fields));
    }
    add_oracles(made, layer);
    if (static_cast<float>(static_cast<int>(2 * layer.scale)) != 2 * layer.scale) {
        made.data = {Data::reals};
    }
    return made;
}

Case conv_backward_case(const ConvLayer& layer, Conv2dGradients wanted) {
    const Case forward = conv_case(layer);
    const auto& op = dynamic_cast<const Conv2d&>(*forward.op);
    return backward_case(
        forward, output_shape({Kind::plain, layer.rows(), layer.columns()}, forward.inputs[0].shape, layer.filters),
        std::make_shared<Conv2dBackward>(op.options(), op.operands(), wanted),
        [=](const std::vector<Array>& inputs, bool whole) { return conv_gradients(layer, inputs, whole); });
}

Case deform_backward_case(const DeformLayer& layer, DeformConv2dGradients wanted) {
    const Case forward = deform_case(layer);
    const Sampling sampling = sampling_of(layer);
    const auto& op = dynamic_cast<const DeformConv2d&>(*forward.op);
    return backward_case(
        forward, output_shape(sampling, forward.inputs[0].shape, layer.conv.filters),
        std::make_shared<DeformConv2dBackward>(op.options(), op.operands(), wanted),
        [=](const std::vector<Array>& inputs, bool whole) {
            const SampledGradients all =
                sampled_backward(sampling, inputs_of(layer, &inputs[1]), inputs[0], inputs.back(), whole);
            return std::vector{all.image, all.offset, all.weight, layer.mask ? all.mask : all.bias, all.bias};
        });
}

Case aggregate_backward_case(const AggregateLayer& layer, DeformAggregateGradients wanted) {
    const Case forward = aggregate_case(layer);
    const Sampling sampling = sampling_of(layer);
    const auto& op = dynamic_cast<const DeformAggregate&>(*forward.op);
    return backward_case(forward, output_shape(sampling, forward.inputs[0].shape, layer.groups * layer.width),
                         std::make_shared<DeformAggregateBackward>(op.options(), op.operands(), wanted),
                         [=](const std::vector<Array>& inputs, bool whole) {
                             const SampledGradients all =
                                 sampled_backward(sampling, inputs_of(layer, &inputs[1]), inputs[0], {}, whole);
                             return std::vector{all.image, all.offset, all.mask};
                         });
}

} // namespace convoy::cases
