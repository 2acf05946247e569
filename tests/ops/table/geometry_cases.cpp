#include "ops/table/geometry_cases.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/attention.hpp>
#include <convoy/ops/concat.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/geometry.hpp>
#include <convoy/ops/pointwise.hpp>
#include <convoy/ops/pool2d.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/separable_conv2d.hpp>
#include <convoy/ops/shuffle2d.hpp>
#include <convoy/ops/softmax.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <algorithm>

namespace convoy::cases {
namespace {

using Index = std::int64_t;
using Inputs = std::vector<CaseInput>;

template <class Kind> Case case_of(Kind op, const Inputs& inputs) {
    return {.op = std::make_shared<Kind>(std::move(op)), .inputs = inputs};
}

template <class Enum> Enum up_to(Random& random, Enum last) {
    return static_cast<Enum>(random.integer(0, static_cast<int>(last)));
}

/// From 1 to one of the limits.
Index count(Random& random, const std::vector<Index>& limits) { return random.integer(1, random.pick(limits)); }

Index channels(Random& random) {
    return random.chance(0.5) ? random.integer(1, 20) : random.pick<Index>({3, 8, 16, 32, 37, 64, 83});
}

Shape image(Random& random, Index depth) {
    return {random.integer(1, 2), depth, random.integer(1, 11), count(random, {12, 80})};
}

Shape image(Random& random) { return image(random, channels(random)); }

/// One to five axes, of which one is long.
Shape array(Random& random) {
    Shape shape(random.integer(1, 5));
    std::ranges::generate(shape, [&] { return count(random, {3, 6}); });
    shape[random.integer(0, std::ssize(shape) - 1)] = count(random, {40, 700});
    return shape;
}

/// Sets some axes to 1, so that they broadcast.
Shape with_ones(Random& random, Shape shape) {
    for (Index& size : shape) {
        size = random.chance(0.25) ? 1 : size;
    }
    return shape;
}

Size2d size(Random& random, const std::vector<Index>& limits) {
    const Index limit = random.pick(limits);
    return {random.integer(1, limit), random.integer(1, limit)};
}

Padding2d padding(Random& random) {
    return {random.integer(0, 2), random.integer(0, 2), random.integer(0, 2), random.integer(0, 2)};
}

Activation activation(Random& random) {
    using enum ActivationKind;
    if (random.chance(0.5)) {
        return {random.pick<ActivationKind>({identity, relu, leaky_relu}), random.pick<float>({0.1F, 1, 0, -0.5F, 2})};
    }
    return {up_to(random, log), 0.25F, 0.75F};
}

CaseInput parameter(Random& random, Shape shape, Role role) {
    return {.shape = std::move(shape), .role = role, .always_operand = random.chance(0.25)};
}

/// Images that have the shape's channels between them.
Inputs joined_images(Random& random, Shape shape) {
    Inputs images;
    for (Index left = shape[1]; left > 0; left -= shape[1]) {
        shape[1] = random.chance(0.33) ? random.integer(1, left) : left;
        images.push_back({shape});
    }
    return images;
}

CaseInput residual(const Shape& input, Index filters, Size2d kernel, Size2d stride, Padding2d pads, Size2d dilation) {
    const auto [rows, columns] =
        make_window("test", TensorDesc::contiguous(DType::float32, input), kernel, stride, pads, dilation);
    return {{input[0], filters, rows.output, columns.output}};
}

Case conv(Random& random, const Shape& input, Index filters, Size2d kernel, Index groups = 1) {
    Conv2dOptions options{size(random, {1, 3}), random.chance(0.33) ? 0 : padding(random), size(random, {1, 2}), groups,
                          activation(random)};
    Inputs inputs = joined_images(random, input);
    const Conv2dOperands operands{inputs.size(), random.chance(0.67), random.chance(0.3)};
    inputs.push_back(parameter(random, {filters, input[1] / groups, kernel.height, kernel.width}, Role::weight));
    if (operands.bias) {
        inputs.push_back(parameter(random, {filters}, Role::bias));
    }
    if (operands.residual) {
        inputs.push_back(residual(input, filters, kernel, options.stride, options.padding, options.dilation));
        options.residual_activation = activation(random);
    }
    return case_of(Conv2d(options, operands), inputs);
}

Case grouped_conv(Random& random) {
    const auto groups = random.pick<Index>({1, 1, 2, 5});
    const Shape input = image(random, groups * random.integer(1, 12));
    const Index filters = groups == 1 ? channels(random) : groups * random.integer(1, 18);
    return conv(random, input, filters, size(random, {1, 3, 4}), groups);
}

Case depthwise_conv(Random& random) {
    const Shape input = image(random);
    const Size2d kernel = random.chance(0.33) ? size(random, {5}) : Size2d(random.pick<Index>({3, 3, 5, 7}));
    return conv(random, input, input[1], kernel, input[1]);
}

Case upsampled_conv(Random& random) {
    const Size2d factor = size(random, {4});
    const Shape small{random.integer(1, 2), random.integer(14, 20), random.integer(1, 7), count(random, {5, 60})};
    const Index filters = channels(random), kernel = filters < 9 ? random.pick<Index>({1, 3}) : 1;
    const Conv2d plain({.padding = kernel / 2, .activation = activation(random)}, {.images = 2});
    return case_of(UpsampledConv2d(plain, {factor, 1}),
                   {{small},
                    {{small[0], 3, small[2] * factor.height, small[3] * factor.width}},
                    parameter(random, {filters, small[1] + 3, kernel, kernel}, Role::weight)});
}

Case separable(Random& random, const Shape& input, Index hidden, Index filters, Size2d kernel) {
    Inputs inputs = {{input}};
    for (const Shape& weight :
         {Shape{hidden, input[1], 1, 1}, {hidden, 1, kernel.height, kernel.width}, {filters, hidden, 1, 1}}) {
        inputs.push_back(parameter(random, weight, Role::weight));
        inputs.push_back(parameter(random, {weight[0]}, Role::bias));
    }
    SeparableConv2dOptions options{size(random, {1, 3}),
                                   random.chance(0.125) ? Padding2d(6) : padding(random),
                                   1,
                                   activation(random),
                                   activation(random),
                                   activation(random)};
    const bool adds = random.chance(0.5);
    if (adds) {
        inputs.push_back(residual(input, filters, kernel, options.stride, options.padding, 1));
        options.residual_activation = activation(random);
    }
    return case_of(SeparableConv2d(options, {.expansion = true, .residual = adds}), inputs);
}

Case small_separable(Random& random) {
    const Shape input = image(random, random.integer(1, 3));
    const Index hidden = channels(random), filters = random.integer(1, 18);
    return separable(random, input, hidden, filters, random.chance(0.33) ? size(random, {5}) : 3);
}

Case tall_separable(Random& random) {
    const Shape input{2, 2, 110, random.integer(1, 40)};
    return separable(random, input, 5, 3, {random.pick<Index>({1, 3, 15}), 3});
}

Case attention(Random& random) {
    const Index batch = random.integer(1, 2), key_heads = random.integer(1, 2);
    const Index heads = key_heads * random.integer(1, 2), queries = random.integer(1, 110);
    const Index keys = count(random, {20, 140}), depth = random.integer(1, 20);
    Inputs inputs = {{{batch, queries, heads, depth}},
                     {{random.pick<Index>({batch, 1}), keys, key_heads, depth}},
                     {{batch, keys, key_heads, random.integer(1, 20)}}};
    for (Index biases = random.integer(0, 2); biases > 0; --biases) {
        inputs.push_back(parameter(random, with_ones(random, {batch, heads, queries, keys}), Role::bias));
    }
    return case_of(Attention({.zeroes_masked_rows = random.chance(0.5)}), inputs);
}

Case pool(Random& random) {
    const Pool2d op({up_to(random, PoolKind::average_with_padding), size(random, {4, 7}), size(random, {1, 3}),
                     padding(random), size(random, {1, 2}), random.chance(0.5)});
    return case_of(op, {{image(random)}});
}

AxisSampling sampling(Random& random, Index length) {
    if (random.chance(0.25)) {
        return AxisSampling::repeat(length, random.integer(1, 3));
    }
    if (random.chance(0.33)) {
        const Index first = random.integer(-3, 3);
        return AxisSampling::range(length, first, length + 2, random.integer(1, 2));
    }
    AxisSampling axis{.taps = static_cast<std::int32_t>(random.integer(1, 3))};
    for (Index left = axis.taps * random.integer(1, 2 * length); left > 0; --left) {
        axis.indices.push_back(static_cast<std::int32_t>(random.integer(AxisSampling::outside, length - 1)));
        axis.weights.push_back(static_cast<float>(random.integer(-9, 9)) / 7);
    }
    return axis;
}

Case resample(Random& random) {
    const Shape input = image(random);
    return case_of(Resample2d({sampling(random, input[2]), sampling(random, input[3]), 1.5F}), {{input}});
}

Case shuffle(Random& random) {
    Shuffle2dOptions options{random.integer(1, 3), random.integer(1, 3)};
    Shape input = image(random);
    input[2] *= options.input_block;
    input[3] *= options.input_block;
    const auto below = [&](Index end) { return static_cast<std::int32_t>(random.integer(0, end - 1)); };
    for (Index left = options.output_block * options.output_block * channels(random); left > 0; --left) {
        options.sources.push_back({below(input[1]), below(options.input_block), below(options.input_block)});
    }
    return case_of(Shuffle2d(options), {{input}});
}

Case depth_to_space(Random& random) {
    const Shape input = image(random, 4 * channels(random));
    Shuffle2dOptions options{1, 2};
    for (std::int32_t channel = 0; channel < input[1]; ++channel) {
        options.sources.push_back({channel});
    }
    return case_of(Shuffle2d(options), {{input}});
}

Case image_binary(Random& random) {
    const Shape input = image(random);
    Shape other = with_ones(random, input);
    other.erase(other.begin(), other.begin() + (random.chance(0.25) ? random.integer(1, 3) : 0));
    const Binary op{up_to(random, BinaryKind::prelu), activation(random)};
    Inputs inputs = {{input}, {other}};
    random.shuffle(inputs);
    return case_of(op, inputs);
}

Case array_binary(Random& random) {
    const Shape shape = array(random);
    const Binary op(BinaryKind::subtract, activation(random));
    return case_of(op, {{with_ones(random, shape)}, {with_ones(random, shape)}});
}

Case activate(Random& random) {
    const Activate op(activation(random));
    return case_of(op, {{image(random)}});
}

Case pointwise(Random& random) {
    const PointwiseKind kind = up_to(random, PointwiseKind::select);
    const Shape shape = random.chance(0.5) ? array(random) : image(random);
    Inputs inputs(kind == PointwiseKind::select ? 3 : 2);
    std::ranges::generate(inputs, [&] { return CaseInput{with_ones(random, shape)}; });
    return case_of(Pointwise(kind), inputs);
}

Case softmax(Random& random) {
    const Shape shape = array(random);
    return case_of(Softmax({static_cast<std::size_t>(random.integer(0, std::ssize(shape) - 1))}), {{shape}});
}

Case reduce(Random& random) {
    const Shape shape = array(random);
    ReduceOptions options{up_to(random, ReduceKind::maximum), {}, 0.5F};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        options.axes.insert(options.axes.end(), random.chance(0.5) ? 1 : 0, axis);
    }
    return case_of(Reduce(options), {{shape}});
}

Case detect_changes(Random& random) {
    const auto radius = random.pick<Index>({0, 0, 1, 3, 40});
    const Index depth = random.chance(0.5) ? random.pick<Index>({1, 3}) : channels(random);
    Case made = case_of(DetectChanges({radius}), {{image(random, depth)}});
    made.reads = [=](std::size_t, std::size_t, Index index) {
        return Sliding{2 * radius + 1, 1, radius, radius, 1}.positions(index);
    };
    made.finds_changes = true;
    return made;
}

/// What the op itself says that it reads. The cases that have an oracle check that.
Reads declared_reads(const Op& op, Descs inputs) {
    std::vector<std::optional<Reach>> reaches;
    for (std::size_t input = 0; input < inputs.size(); ++input) {
        reaches.push_back(op.reach(inputs, input));
    }
    return [reaches](std::size_t input, std::size_t axis, Index output) {
        const AxisReach& along = axis == 0 ? reaches[input].value().rows : reaches[input].value().columns;
        std::vector<Index> indices(along.spans[output].count);
        for (Index tap = 0; tap < std::ssize(indices); ++tap) {
            indices[tap] = along.spans[output].first + tap * along.step;
        }
        return indices;
    };
}

double sometimes_extreme(Random& random, bool /*whole*/) {
    return random.chance(1.0 / 60) ? random.pick<double>({not_a_number, infinity, -infinity, -0.0, 0, 1e-40, 1e-6})
                                   : random.real(-1.5, 1.5);
}

} // namespace

std::optional<Case> Geometries::at(int seed) const {
    const std::string title = text(name, " #", seed);
    Random random(title);
    Case made;
    std::vector<TensorDesc> descs;
    try {
        made = draw(random);
        for (const CaseInput& input : made.inputs) {
            descs.push_back(TensorDesc::contiguous(DType::float32, input.shape));
        }
        made.op->outputs(descs);
    } catch (const Error&) {
        return std::nullopt;
    }
    made.name = text(title, " on ", shape_name(descs[0].shape));
    made.data = {Data::reals};
    if (random.chance(0.25)) {
        for (CaseInput& input : made.inputs) {
            input.fill = sometimes_extreme;
        }
    }
    if (made.op->converts() && random.chance(0.67)) {
        made.output_dtype = random.pick<DType>({DType::float32, DType::float16});
    }
    if (!made.reads && made.op->runs_sparse(descs)) {
        made.reads = declared_reads(*made.op, descs);
    }
    return made;
}

std::vector<Geometries> all_geometries() {
    return {
        {"conv", 150, grouped_conv},
        {"conv with weights beyond the cache", 6,
         [](Random& random) {
             return conv(random, {1, 130, 7, 17}, 67, 3);
         }},
        {"conv for several threads", 12,
         [](Random& random) {
             return conv(random, {2, 2, 90, 70}, 9, 2);
         }},
        {"conv of many images", 20,
         [](Random& random) {
             return conv(random, {41, 3, 2, count(random, {5})}, 19, 1);
         }},
        {"depthwise conv", 150, depthwise_conv},
        {"upsampled conv", 40, upsampled_conv},
        {"separable", 100, small_separable, true},
        {"separable, taller than its ring of rows", 12, tall_separable, true},
        {"wide separable", 4,
         [](Random& random) {
             return separable(random, {1, 1, 9, 400}, 130, 2, 3);
         },
         true},
        {"attention", 60, attention},
        {"pool", 200, pool},
        {"resample", 150, resample},
        {"shuffle", 60, shuffle},
        {"depth to space", 20, depth_to_space},
        {"binary of images", 150, image_binary},
        {"binary of arrays", 150, array_binary},
        {"activate", 150, activate},
        {"copy of an image", 75, [](Random& random) { return case_of(Copy(), {{image(random)}}); }},
        {"copy of three channels", 25, [](Random& random) { return case_of(Copy(), {{image(random, 3)}}); }},
        {"copy of an array", 150, [](Random& random) { return case_of(Copy(), {{array(random)}}); }},
        {"concat", 50, [](Random& random) { return case_of(Concat(), joined_images(random, image(random))); }},
        {"pointwise", 150, pointwise},
        {"softmax", 150, softmax},
        {"reduce", 250, reduce},
        {"detect changes", 200, detect_changes},
    };
}

} // namespace convoy::cases
