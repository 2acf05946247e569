#include "net/random_graph.hpp"

#include "net/frames.hpp"
#include "net/token_layers.hpp"
#include "ops/table/random.hpp"

#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/involution2d.hpp>
#include <convoy/ops/norms.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>
#include <convoy/ops/softmax.hpp>

namespace convoy::testing {
namespace {

using Index = std::int64_t;

// Each draw has a statement or braces of its own, since the order of a call's arguments is not fixed.
class GraphGrower {
public:
    explicit GraphGrower(unsigned seed) : random_("graph " + std::to_string(seed)) {}

    Graph grow(NodeKinds kinds) {
        using Step = Value (GraphGrower::*)(Value);
        using G = GraphGrower;
        std::vector<Step> steps = {&G::any_conv,   &G::any_conv,  &G::any_conv,    &G::separable,  &G::residual,
                                   &G::batch_norm, &G::activated, &G::with_number, &G::joined,     &G::joined,
                                   &G::channels,   &G::pooled,    &G::resized,     &G::shuffled,   &G::channel_gate,
                                   &G::pixel_gate, &G::deformed,  &G::aggregated,  &G::involution, &G::pyramid};
        steps.push_back(&G::layer_norm);
        if (kinds == NodeKinds::all) {
            steps.insert(steps.end(), {&G::group_norm, &G::through_tokens, &G::through_tokens, &G::through_tokens});
            steps.insert(steps.end(), {&G::transposed, &G::rolled, &G::softmax, &G::centred, &G::with_constant});
        }
        const Index batch = random_.integer(1, 2);
        for (Index inputs = random_.integer(1, 2); inputs > 0; --inputs) {
            images_.push_back(graph_.input(inputs == 1 ? "a" : "b", {batch, some_channels(), extent(), extent()}));
        }
        for (Index count = random_.integer(2, 10); count > 0; --count) {
            const Step step = random_.pick(steps);
            const Value grown = (this->*step)(pick());
            images_.push_back(graph_.shape(grown)[1] > 128 ? conv(grown, 16) : grown);
        }
        graph_.output("last", images_.back());
        graph_.output("other", pick());
        graph_.output("another", pick());
        return std::move(graph_);
    }

private:
    Index extent() { return random_.chance(0.15) ? random_.integer(1, 3) : random_.integer(4, 37); }
    Index some_channels() { return random_.chance(0.5) ? random_.integer(1, 9) : random_.pick<Index>({8, 16, 24, 32}); }
    Index channels_of(Value x) const { return graph_.shape(x)[1]; }
    Value pick() { return random_.chance(0.6) ? images_.back() : random_.pick(images_); }

    Index divisor_of(Index number) {
        Index divisor = random_.integer(1, number);
        while (number % divisor != 0) {
            --divisor;
        }
        return divisor;
    }

    HostTensor numbers(const Shape& shape, float low = -1, float high = 1) {
        return random_tensor(shape, random_.next() % 1'000'000, low, high);
    }

    HostTensor weight(const Shape& shape) {
        const float limit = 1.5F / std::sqrt(static_cast<float>(shape[1] * shape[2] * shape[3]));
        return numbers(shape, -limit, limit);
    }

    Activation some_activation() {
        using enum ActivationKind;
        return random_.pick<Activation>(
            {identity, relu, relu, {leaky_relu, 0.1F}, {clip, 0, 6}, hard_swish, sigmoid, tanh, swish, mish});
    }

    /// A window that fits, though it may be wider than the image.
    WindowAxis some_window(Index size) {
        const auto draw = [&](Index low, Index high) { return static_cast<std::int32_t>(random_.integer(low, high)); };
        WindowAxis axis{.taps = draw(1, 5),
                        .stride = random_.chance(0.7) ? 1 : draw(2, 3),
                        .dilation = random_.chance(0.7) ? 1 : draw(2, 3)};
        const std::int32_t span = (axis.taps - 1) * axis.dilation;
        axis.padding = draw(0, span / 2);
        axis.padding_after = draw(std::max<Index>(span + 1 - size - axis.padding, 0), span - axis.padding);
        return axis;
    }

    Value conv(Value x, Index filters, Size2d kernel, const Conv2dOptions& options) {
        const HostTensor bias = random_.chance(0.7) ? numbers({filters}) : HostTensor();
        const Shape shape{filters, channels_of(x) / options.groups, kernel.height, kernel.width};
        return graph_.conv2d("conv", x, weight(shape), bias, options);
    }

    Value conv(Value x, Index filters, Index kernel = 1, Activation activation = {}) {
        return conv(x, filters, kernel, {.padding = kernel / 2, .activation = activation});
    }

    Value any_conv(Value x) {
        const Shape shape = graph_.shape(x);
        const Index groups = random_.chance(0.6) ? 1 : divisor_of(shape[1]);
        const Index filters = groups == 1 ? some_channels() : groups * random_.integer(1, 3);
        const Activation activation = some_activation();
        if (random_.chance(0.4)) {
            return conv(x, filters, 3, {.padding = 1, .groups = groups, .activation = activation});
        }
        const WindowAxis rows = some_window(shape[2]);
        const WindowAxis columns = some_window(shape[3]);
        return conv(x, filters, {rows.taps, columns.taps},
                    {.stride = {rows.stride, columns.stride},
                     .padding = {rows.padding, columns.padding, rows.padding_after, columns.padding_after},
                     .dilation = {rows.dilation, columns.dilation},
                     .groups = groups,
                     .activation = activation});
    }

    Value separable(Value x) {
        const Activation activation = some_activation();
        const Value wide = random_.chance(0.3) ? x : conv(x, 8 * random_.integer(1, 6), 1, activation);
        const Index kernel = random_.pick<Index>({3, 3, 5});
        const Index stride = random_.pick<Index>({1, 1, 2});
        const Index width = channels_of(wide);
        const Value filtered = conv(
            wide, width, kernel, {.stride = stride, .padding = kernel / 2, .groups = width, .activation = activation});
        return stride == 1 && random_.chance(0.5)
                   ? graph_.binary("sum", BinaryKind::add, conv(filtered, channels_of(x)), x)
                   : conv(filtered, some_channels());
    }

    /// Another image of the graph, brought to the size of `x`.
    Value partner_of(Value x) {
        const Shape shape = graph_.shape(x);
        const Value other = pick();
        const Shape found = graph_.shape(other);
        return found[2] == shape[2] && found[3] == shape[3] ? other : resize(other, {shape[2], shape[3]});
    }

    Value resize(Value x, Size2d size) {
        const bool blends = random_.chance(0.5);
        const auto sampling = [&](Index from, Index to) {
            AxisSampling axis{.taps = blends ? 2 : 1};
            for (Index index = 0; index < to; ++index) {
                axis.indices.push_back(static_cast<std::int32_t>(index * from / to));
                if (blends) {
                    const float share = static_cast<float>(index * from % to) / static_cast<float>(to);
                    axis.indices.push_back(static_cast<std::int32_t>(std::min(index * from / to + 1, from - 1)));
                    axis.weights.insert(axis.weights.end(), {1 - share, share});
                }
            }
            return axis;
        };
        const Shape shape = graph_.shape(x);
        return graph_.apply("resize", Resample2d({sampling(shape[2], size.height), sampling(shape[3], size.width)}),
                            {x});
    }

    Value resized(Value x) {
        const Shape shape = graph_.shape(x);
        return shape[2] * shape[3] < 300 && random_.chance(0.7)
                   ? graph_.upsample2d("upsample", x, {random_.integer(1, 3), 2})
                   : resize(x, {extent(), extent()});
    }

    Value residual(Value x) {
        const Value other = partner_of(x);
        const Value branch = conv(other, channels_of(x), random_.pick<Index>({1, 3}));
        return activated(graph_.binary("sum", BinaryKind::add, x, random_.chance(0.5) ? activated(branch) : branch));
    }

    Value batch_norm(Value x) {
        const Shape channels = {channels_of(x)};
        return graph_.batch_norm("norm", x,
                                 {numbers(channels), numbers(channels), numbers(channels), numbers(channels, 0.5F, 2)});
    }

    /// With a large epsilon, or a few equal values would magnify their rounding.
    template <class Norm> Value normalised(Value x, typename Norm::Options options) {
        options.epsilon = 0.25F;
        const Shape channels = {channels_of(x)};
        return graph_.apply("norm", Norm(options),
                            {x, graph_.constant(numbers(channels)), graph_.constant(numbers(channels))});
    }

    Value layer_norm(Value x) { return normalised<LayerNorm>(x, {.subtracts_mean = random_.chance(0.7)}); }
    Value group_norm(Value x) { return normalised<GroupNorm>(x, {.groups = divisor_of(channels_of(x))}); }

    Value through_tokens(Value image) {
        const Shape shape = graph_.shape(image);
        Value x = tokens_.flattened(image);
        for (Index count = random_.integer(1, 4); count > 0; --count) {
            x = token_step(x, shape);
        }
        return tokens_.as_image(x, shape);
    }

    /// From [N, T, C] to the same with any number of channels.
    Value token_step(Value x, const Shape& image) {
        const Shape shape = graph_.shape(x);
        const Index batch = shape[0], count = shape[1], channels = shape[2];
        switch (random_.integer(0, 7)) {
        case 0: return tokens_.mlp(x);
        case 1: return tokens_.linear(x, some_channels());
        case 2: // Every way to broadcast.
            return tokens_.plus(x, tokens_.constant({random_.pick<Index>({1, batch}), random_.pick<Index>({1, count}),
                                                     random_.pick<Index>({1, channels})}));
        case 3: { // A gate.
            const Value both = tokens_.linear(x, 2 * channels);
            const Value gate = activated(graph_.slice("gate", both, 2, channels, channels));
            return tokens_.times(graph_.slice("part", both, 2, 0, channels), gate);
        }
        case 4: { // A class token, or one of zeros.
            const Value first = tokens_.constant({batch, 1, channels}, 0, random_.pick<float>({0, 1}));
            return graph_.slice("patches", tokens_.mlp(graph_.concat("cat", {first, x}, 1)), 1, 1, count);
        }
        case 5: { // A mix of the tokens, as attention is.
            const Value mixed = graph_.apply("softmax", Softmax({.axis = 1}), {x});
            return tokens_.plus(x, tokens_.linear(mixed, channels));
        }
        case 6: return tokens_.times(x, graph_.apply("mean", Reduce({ReduceKind::mean, {1}}), {activated(x)}));
        default: return tokens_.plus(x, in_shifted_windows(x, image));
        }
    }

    Value in_shifted_windows(Value x, const Shape& image) {
        const Index batch = image[0], height = image[2], width = image[3], channels = tokens_.channels(x);
        const Index rows = divisor_of(height);
        const Index columns = divisor_of(width);
        const Shape nhwc = {batch, height, width, channels};
        const std::size_t axis = random_.integer(1, 2);
        const Value shifted = tokens_.rolled(graph_.reshape("grid", x, nhwc), axis, nhwc[axis] / 3);
        const Value windows =
            tokens_.regrouped(shifted, {batch, height / rows, rows, width / columns, columns, channels},
                              {batch * height / rows * width / columns, rows * columns, channels});
        const Value mixed = random_.chance(0.5) ? graph_.apply("softmax", Softmax({.axis = 1}), {windows}) : windows;
        return tokens_.regrouped(tokens_.linear(mixed, channels),
                                 {batch, height / rows, width / columns, rows, columns, channels}, graph_.shape(x));
    }

    Value activated(Value x) { return graph_.activate("act", x, some_activation()); }

    Value with_number(Value x) {
        const Value number = graph_.constant(numbers({random_.chance(0.5) ? channels_of(x) : 1, 1, 1}, 1, 2));
        const auto kind = static_cast<BinaryKind>(random_.integer(0, 5));
        return random_.chance(0.5) || kind == BinaryKind::divide ? graph_.binary("with", kind, x, number)
                                                                 : graph_.binary("with", kind, number, x);
    }

    Value joined(Value x) {
        std::vector<Value> parts = {x};
        for (Index count = random_.integer(1, 3); count > 0; --count) {
            const Value other = partner_of(x);
            parts.push_back(random_.chance(0.5) ? other : conv(other, some_channels()));
        }
        random_.shuffle(parts);
        const Value whole = graph_.concat("cat", parts);
        return random_.chance(0.5) ? whole : any_conv(whole);
    }

    Value channels(Value x) {
        const Index first = random_.integer(0, channels_of(x) - 1);
        const Index step = random_.integer(1, 2);
        return graph_.slice("part", x, 1, first, random_.integer(1, (channels_of(x) - 1 - first) / step + 1), step);
    }

    Value pooled(Value x) {
        const Shape shape = graph_.shape(x);
        const Size2d kernel{random_.integer(1, std::min<Index>(shape[2], 5)),
                            random_.integer(1, std::min<Index>(shape[3], 5))};
        return graph_.pool2d("pool", x,
                             {.kind = static_cast<PoolKind>(random_.integer(0, 2)),
                              .kernel_size = kernel,
                              .stride = random_.integer(1, 2),
                              .padding = {random_.integer(0, kernel.height / 2), random_.integer(0, kernel.width / 2)},
                              .ceil_mode = random_.chance(0.3)});
    }

    Value pyramid(Value x) {
        const auto pool = [&](Index size) {
            return graph_.pool2d("pool", x, {.kernel_size = size, .stride = 1, .padding = size / 2});
        };
        return graph_.concat("cat", {x, pool(3), pool(7)});
    }

    Value shuffled(Value x) {
        const Shape shape = graph_.shape(x);
        const Value even = resize(x, {shape[2] + shape[2] % 2, shape[3] + shape[3] % 2});
        return graph_.apply("shuffle", Shuffle2d::space_to_depth(shape[1], 2), {even});
    }

    Value channel_gate(Value x) {
        const Shape shape = graph_.shape(x);
        const Size2d whole{shape[2], shape[3]};
        const Value means =
            graph_.pool2d("squeeze", x, {.kind = PoolKind::average, .kernel_size = whole, .stride = whole});
        const Value hidden = conv(means, some_channels(), 1, ActivationKind::relu);
        return graph_.binary("gate", BinaryKind::multiply, x, conv(hidden, shape[1], 1, ActivationKind::sigmoid));
    }

    Value pixel_gate(Value x) {
        const Value gate = conv(x, random_.chance(0.5) ? 1 : channels_of(x), 3, ActivationKind::sigmoid);
        return graph_.binary("gate", BinaryKind::multiply, gate, x);
    }

    Value deformed(Value x) {
        const Index offset_groups = random_.chance(0.5) && channels_of(x) % 2 == 0 ? 2 : 1;
        const Value guide = partner_of(x);
        const Index stride = random_.integer(1, 2);
        const Value fields = conv(guide, 27 * offset_groups, 3, {.stride = stride, .padding = 1});
        const Value offset = graph_.slice("offset", fields, 1, 0, 18 * offset_groups);
        const Value mask = graph_.slice("mask", fields, 1, 18 * offset_groups, 9 * offset_groups);
        const Value filters = graph_.constant(weight({some_channels(), channels_of(x), 3, 3}));
        return graph_.apply("deform", DeformConv2d({.stride = stride, .padding = 1}, {.mask = true}),
                            {x, offset, filters, graph_.activate("act", mask, ActivationKind::sigmoid)});
    }

    Value aggregated(Value x) {
        const Index groups = random_.chance(0.5) && channels_of(x) % 2 == 0 ? 2 : 1;
        return graph_.apply("aggregate", DeformAggregate({.padding = 1, .groups = groups}, {.packed = true}),
                            {x, conv(partner_of(x), 27 * groups, 1, ActivationKind::tanh)});
    }

    Value involution(Value x) {
        const Index groups = random_.chance(0.5) && channels_of(x) % 2 == 0 ? 2 : 1;
        const Index size = random_.pick<Index>({3, 3, 5});
        const Value kernel = conv(partner_of(x), groups * size * size, 1, ActivationKind::tanh);
        return graph_.apply("involution", Involution2d({.dilation = random_.integer(1, 2), .kernel_size = size}),
                            {x, kernel});
    }

    Value transposed(Value x) { return graph_.transpose("flip", x, {0, 1, 3, 2}); }

    Value rolled(Value x) {
        const std::size_t axis = random_.integer(2, 3);
        const Index size = graph_.shape(x)[axis];
        const Index cut = size / 3;
        return cut == 0
                   ? transposed(x)
                   : graph_.concat(
                         "roll",
                         {graph_.slice("end", x, axis, cut, size - cut), graph_.slice("start", x, axis, 0, cut)}, axis);
    }

    Value softmax(Value x) {
        const Shape shape = graph_.shape(x);
        const Value rows = graph_.reshape("rows", x, {shape[0], shape[1] * shape[2], shape[3]});
        return graph_.reshape("image", graph_.apply("softmax", Softmax({.axis = 1}), {rows}), shape);
    }

    Value centred(Value x) {
        const auto axes = random_.pick<std::vector<std::size_t>>({{1}, {2, 3}, {3}});
        const Value mean = graph_.apply("mean", Reduce({.kind = ReduceKind::mean, .axes = axes}), {x});
        return graph_.binary("centre", BinaryKind::subtract, x, mean);
    }

    Value with_constant(Value x) {
        const Shape shape = graph_.shape(x);
        return graph_.concat("cat", {x, graph_.constant(numbers({shape[0], 1, shape[2], shape[3]}))});
    }

    cases::Random random_;
    Graph graph_;
    TokenLayers tokens_{graph_};
    std::vector<Value> images_;
};

} // namespace

Graph random_graph(unsigned seed, NodeKinds kinds) { return GraphGrower(seed).grow(kinds); }

} // namespace convoy::testing
