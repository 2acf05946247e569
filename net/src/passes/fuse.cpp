#include "graph/program.hpp"

#include <convoy/ops/norms.hpp>
#include <convoy/ops/pointwise.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

/// A convolution's node, taken apart.
struct ConvParts {
    explicit ConvParts(const Node& node) : name(node.name), options(node.op<Conv2d>()->options()) {
        const Conv2dOperands& operands = node.op<Conv2d>()->operands();
        images.assign(node.inputs.begin(), node.inputs.begin() + static_cast<std::ptrdiff_t>(operands.images));
        weight = node.inputs[operands.weight_index()];
        bias = operands.bias ? node.inputs[operands.bias_index()] : Value();
        residual = operands.residual ? node.inputs[operands.residual_index()] : Value();
    }

    Node node(Value output) const {
        std::vector<Value> inputs = images;
        inputs.insert(inputs.end(), {weight, bias, residual});
        std::erase(inputs, Value());
        const Conv2dOperands operands{images.size(), bool(bias), bool(residual)};
        return {name, std::make_shared<const Conv2d>(options, operands), std::move(inputs), {output}};
    }

    std::string name;
    Conv2dOptions options;
    std::vector<Value> images;
    Value weight, bias, residual;
};

/// The node with an activation, if it is a norm of that type that has none yet.
template <class Norm> std::optional<Node> activated_norm(Node node, const Activation& activation, Value output) {
    const auto* norm = node.op<Norm>();
    if (norm == nullptr || !norm->options().activation.is_identity()) {
        return std::nullopt;
    }
    typename Norm::Options options = norm->options();
    options.activation = activation;
    return Node{node.name, std::make_shared<const Norm>(options), std::move(node.inputs), {output}};
}

std::optional<Node> activated_norm(const Node& node, const Activation& activation, Value output) {
    return node.op<LayerNorm>() ? activated_norm<LayerNorm>(node, activation, output)
                                : activated_norm<GroupNorm>(node, activation, output);
}

/// Each value of its output is one of its input's, so a function of single values may as well come before it.
bool only_picks_values(const Node& node) {
    const auto picks = [](const AxisSampling& axis) {
        return axis.weights.empty() && std::ranges::count(axis.indices, AxisSampling::outside) == 0;
    };
    const auto* resample = node.op<Resample2d>();
    return node.op<Shuffle2d>() || (resample && picks(resample->options().rows) && picks(resample->options().columns));
}

/// Moves a number for each channel of a shuffle's output to its input. Fails if a channel would need two.
bool move_to_sources(std::vector<float>& numbers, const Shuffle2d& shuffle, std::int64_t channels) {
    if (numbers.empty()) {
        return true;
    }
    std::vector<std::optional<float>> moved(channels);
    const std::vector<ShuffleSource>& sources = shuffle.options().sources;
    for (std::size_t index = 0; index < sources.size(); ++index) {
        const float number = numbers[index % numbers.size()];
        if (std::exchange(moved[sources[index].channel], number).value_or(number) != number) {
            return false;
        }
    }
    numbers.resize(channels);
    std::ranges::transform(moved, numbers.begin(), [](std::optional<float> number) { return number.value_or(0); });
    return true;
}

/// A function that jumps turns a rounding error into a whole step.
bool jumps(const Node& node) {
    if (const auto* pointwise = node.op<Pointwise>()) {
        return is_comparison(pointwise->kind()) || pointwise->kind() == PointwiseKind::select;
    }
    const auto* activate = node.op<Activate>();
    const auto* binary = node.op<Binary>();
    const ActivationKind kind = (activate ? activate->activation() : binary ? binary->activation() : Activation()).kind;
    return kind == ActivationKind::floor || kind == ActivationKind::ceil;
}

/// Marks the values that reach such a function with no convolution between, as in arithmetic on indices.
std::vector<bool> values_before_jumps(const Program& program) {
    std::vector<bool> marked(program.shapes.size());
    for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
        if (jumps(*node) || (node->op<Conv2d>() == nullptr && marked[node->outputs[0].index])) {
            for (const Value input : node->inputs) {
                marked[input.index] = true;
            }
        }
    }
    return marked;
}

/// Walks the nodes in order. One that can join the only node to feed it takes that node over, so whatever else it reads
/// is ready.
class Fuser {
public:
    explicit Fuser(Program& program)
        : program_(program), uses_(program.use_counts()), producers_(uses_.size()),
          before_jump_(values_before_jumps(program)) {}

    void run() {
        for (Node& node : program_.nodes) {
            if (std::optional<Node> merged = merge(node)) {
                node = std::move(*merged);
            }
            producers_[node.outputs[0].index] = &node;
        }
    }

private:
    /// A transposed convolution ends in a shuffle and a crop.
    static constexpr int most_moves_passed = 3;

    /// A `Binary` of an image and a constant for each channel.
    struct ChannelStep {
        Value image;
        ChannelAffine affine;
    };

    std::optional<Node> merge(const Node& node) {
        if (const auto* activate = node.op<Activate>()) {
            return activated(node.inputs[0], activate->activation(), node.outputs[0], most_moves_passed);
        }
        const auto* binary = node.op<Binary>();
        if (binary == nullptr) {
            return std::nullopt;
        }
        const std::optional<ChannelStep> step = as_channel_step(node);
        const int moves = binary->activation().is_identity() ? most_moves_passed : 0;
        std::optional<Node> merged = step ? folded(*step, node.outputs[0], moves) : with_residual(node);
        if (merged && !binary->activation().is_identity()) {
            return with_activation(*merged, binary->activation(), node.outputs[0]);
        }
        return merged;
    }

    const Node* sole_producer(Value value) const {
        return value.index < uses_.size() && uses_[value.index] == 1 ? producers_[value.index] : nullptr;
    }

    /// The node that moves values, now with this output, once its own producer has become `earlier`.
    std::optional<Node> after(std::optional<Node> earlier, Node move, Value output) {
        if (!earlier) {
            return std::nullopt;
        }
        *producers_[move.inputs[0].index] = std::move(*earlier);
        move.outputs = {output};
        return move;
    }

    std::optional<Node> activated(Value x, const Activation& activation, Value output, int moves) {
        const Node* producer = sole_producer(x);
        if (producer && moves > 0 && only_picks_values(*producer)) {
            const Value source = producer->inputs[0];
            return after(activated(source, activation, source, moves - 1), *producer, output);
        }
        return producer ? with_activation(*producer, activation, output) : std::nullopt;
    }

    static std::optional<Node> with_activation(const Node& producer, const Activation& activation, Value output) {
        if (producer.op<Conv2d>() != nullptr) {
            ConvParts conv(producer);
            Activation& last = conv.residual ? conv.options.residual_activation : conv.options.activation;
            if (std::exchange(last, activation).is_identity()) {
                return conv.node(output);
            }
        } else if (const auto* binary = producer.op<Binary>(); binary && binary->activation().is_identity()) {
            return Node{
                producer.name, std::make_shared<const Binary>(binary->kind(), activation), producer.inputs, {output}};
        }
        return activated_norm(producer, activation, output);
    }

    std::optional<Node> with_residual(const Node& sum) const {
        if (sum.op<Binary>()->kind() != BinaryKind::add ||
            program_.shape(sum.inputs[0]) != program_.shape(sum.inputs[1])) {
            return std::nullopt;
        }
        for (const std::size_t side : {0U, 1U}) {
            const Node* producer = sole_producer(sum.inputs[side]);
            if (producer && producer->op<Conv2d>() && !producer->op<Conv2d>()->operands().residual &&
                !program_.constant(sum.inputs[1 - side])) {
                ConvParts conv(*producer);
                conv.residual = sum.inputs[1 - side];
                return conv.node(sum.outputs[0]);
            }
        }
        return std::nullopt;
    }

    /// Empty unless the value is a constant that varies along an image's channels at most.
    std::vector<float> per_channel(Value value, const Shape& image) const {
        const HostTensor& constant = program_.constant(value);
        const Shape& shape = program_.shape(value);
        const std::int64_t count = shape.size() >= 3 ? shape[shape.size() - 3] : 1;
        std::vector<float> values;
        if (constant && constant.elements() == count) {
            for (std::int64_t channel = 0; channel < image[1]; ++channel) {
                values.push_back(static_cast<float>(constant.get(channel % count)));
            }
        }
        return values;
    }

    std::optional<ChannelStep> as_channel_step(const Node& node) const {
        const BinaryKind kind = node.op<Binary>()->kind();
        const bool commutes = kind == BinaryKind::add || kind == BinaryKind::multiply;
        const std::size_t side = commutes && program_.constant(node.inputs[0]) ? 1 : 0;
        const Value image = node.inputs[side];
        const Shape& shape = program_.shape(image);
        if (shape.size() != 4 || shape != program_.shape(node.outputs[0]) || element_count(shape) == 0) {
            return std::nullopt;
        }
        std::vector<float> values = per_channel(node.inputs[1 - side], shape);
        for (float& value : values) {
            value = kind == BinaryKind::subtract ? -value : kind == BinaryKind::divide ? 1 / value : value;
        }
        // An infinite gain would turn a sum of products into NaN.
        if (values.empty() || !std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
            return std::nullopt;
        }
        if (kind == BinaryKind::multiply || kind == BinaryKind::divide) {
            return ChannelStep{image, {.gains = std::move(values)}};
        }
        if (kind == BinaryKind::add || kind == BinaryKind::subtract) {
            return ChannelStep{image, {.shifts = std::move(values)}};
        }
        return std::nullopt;
    }

    /// The node as a convolution that ends in its bias. A step for each channel is a depthwise one of 1x1.
    std::optional<ConvParts> as_linear_conv(const Node& node) {
        if (node.op<Conv2d>() != nullptr) {
            ConvParts conv(node);
            const bool fixed = program_.constant(conv.weight) && (!conv.bias || program_.constant(conv.bias));
            return fixed && !conv.residual && conv.options.activation.is_identity() ? std::optional(conv)
                                                                                    : std::nullopt;
        }
        const auto* binary = node.op<Binary>();
        const auto step = binary && binary->activation().is_identity() ? as_channel_step(node) : std::nullopt;
        if (!step || before_jump_[node.outputs[0].index]) {
            return std::nullopt;
        }
        const std::int64_t channels = program_.shape(step->image)[1];
        const Value ones = program_.add_constant(HostTensor({channels, 1, 1, 1}, std::vector<float>(channels, 1)));
        ConvParts conv(
            {node.name, std::make_shared<const Conv2d>(Conv2dOptions{.groups = channels}), {step->image, ones}});
        fold(conv.weight, conv.bias, step->affine);
        return conv;
    }

    std::optional<Node> folded(ChannelStep step, Value output, int moves) {
        const Node* producer = sole_producer(step.image);
        if (producer && moves > 0 && only_picks_values(*producer)) {
            step.image = producer->inputs[0];
            const std::int64_t channels = program_.shape(step.image)[1];
            const auto* shuffle = producer->op<Shuffle2d>();
            if (shuffle && !(move_to_sources(step.affine.gains, *shuffle, channels) &&
                             move_to_sources(step.affine.shifts, *shuffle, channels))) {
                return std::nullopt;
            }
            return after(folded(step, step.image, moves - 1), *producer, output);
        }
        if (std::optional<Node> norm = producer ? activated_norm(*producer, {}, output) : std::nullopt) {
            Value &gain = norm->inputs[1], &bias = norm->inputs[2];
            if (!program_.constant(gain) || !program_.constant(bias)) {
                return std::nullopt;
            }
            fold(gain, bias, step.affine);
            return norm;
        }
        std::optional<ConvParts> conv = producer ? as_linear_conv(*producer) : std::nullopt;
        if (!conv) {
            return std::nullopt;
        }
        fold(conv->weight, conv->bias, step.affine);
        return conv->node(output);
    }

    /// Constants are shared with the graph, so this works on copies.
    void fold(Value& weight, Value& bias, const ChannelAffine& affine) {
        const HostTensor biases = bias ? copy_of(bias) : HostTensor(DType::float32, {program_.shape(weight)[0]});
        if (!affine.gains.empty()) {
            const HostTensor weights = copy_of(weight);
            scale_filters(weights, affine.gains);
            scale_filters(biases, affine.gains);
            weight = program_.add_constant(weights);
        }
        std::ranges::transform(affine.shifts, biases.floats(), biases.floats().begin(), std::plus());
        bias = program_.add_constant(biases);
    }

    HostTensor copy_of(Value constant) const {
        const HostTensor source = program_.constant(constant).converted(DType::float32);
        return {source.shape(), std::vector<float>(source.floats().begin(), source.floats().end())};
    }

    Program& program_;
    std::vector<std::size_t> uses_;
    std::vector<Node*> producers_;
    std::vector<bool> before_jump_;
};

} // namespace

Program fuse(const Graph& graph) {
    Program program{.nodes = graph.nodes(), .inputs = graph.inputs(), .outputs = graph.outputs()};
    for (std::size_t index = 0; index < graph.value_count(); ++index) {
        program.add_value(graph.shape({index}));
        program.constants.back() = graph.constant_of({index});
    }
    program.remove_dead_nodes();
    join_written_norms(program);
    lift_tokens(program);
    Fuser(program).run();
    program.remove_dead_nodes();
    if (gather_before_projections(program)) {
        Fuser(program).run();
        program.remove_dead_nodes();
    }
    stage_large_pools(program);
    chain_pools(program);
    sort_attention_heads(program);
    return program;
}

} // namespace convoy::net
