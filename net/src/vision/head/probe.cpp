#include "vision/head/probe.hpp"

#include "graph/arithmetic.hpp"

#include <convoy/ops/reduce.hpp>
#include <convoy/ops/softmax.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr std::size_t most_depth = 128;
constexpr std::size_t most_steps = 1 << 21;

/// The functions that heads are written with, a sine's series among them. A clip is left out on purpose: it could pass
/// for the identity on the numbers that are tried.
double activated(double x, const Activation& activation) {
    switch (activation.kind) {
    case ActivationKind::identity: return x;
    case ActivationKind::affine: return activation.alpha * x + activation.beta;
    case ActivationKind::abs: return std::abs(x);
    case ActivationKind::floor: return std::floor(x);
    case ActivationKind::reciprocal: return 1 / x;
    case ActivationKind::sigmoid: return 1 / (1 + std::exp(-x));
    case ActivationKind::exp: return std::exp(x);
    default: return NAN;
    }
}

} // namespace

Probe::Probe(const Program& program, IsSource is_source)
    : program_(program), is_source_(std::move(is_source)), producers_(program.shapes.size()) {
    for (const Node& node : program.nodes) {
        producers_[node.outputs[0].index] = &node;
    }
}

void Probe::set_numbers(Numbers numbers) {
    numbers_ = std::move(numbers);
    known_.clear();
    sources_.clear();
}

double Probe::at(Value value, const Shape& index) {
    const Element element(value.index, place_of(index, program_.shape(value)));
    const Node* node = producers_[value.index];
    if (++steps_ > most_steps || depth_ > most_depth) {
        return NAN;
    }
    if (const HostTensor& constant = program_.constant(value)) {
        constants_.insert(value.index);
        return constant.get(element.second);
    }
    if (const auto known = known_.find(element); known != known_.end()) {
        return known->second;
    }
    if (node != nullptr && is_source_(*node)) {
        sources_.insert(element);
        return numbers_(value, index);
    }
    ++depth_;
    const double number = node != nullptr ? made_by(*node, index) : NAN;
    --depth_;
    return known_[element] = number;
}

double Probe::made_by(const Node& node, const Shape& index) {
    const auto operand = [&](std::size_t input) {
        return at(node.inputs[input], index_in_operand(index, program_.shape(node.inputs[input])));
    };
    if (const auto* binary = node.op<Binary>()) {
        return activated(combined(binary->kind(), operand(0), operand(1)), binary->activation());
    }
    if (const auto* activate = node.op<Activate>()) {
        return activated(operand(0), activate->activation());
    }
    if (const auto* softmax = node.op<Softmax>()) {
        return std::exp(operand(0)) / along(node, index, softmax->options().axis, [](double x) { return std::exp(x); });
    }
    if (const auto* reduce = node.op<Reduce>()) {
        const auto& [kind, axes, epsilon] = reduce->options();
        return kind == ReduceKind::sum && axes.size() == 1 ? along(node, index, axes[0], std::identity()) : NAN;
    }
    if (node.op<Conv2d>() != nullptr) {
        return convolved(node, index);
    }
    if (node.op<Copy>() != nullptr) {
        return operand(0);
    }
    const std::optional<Moved> moved = moved_from(node, index, [&](Value value) { return program_.shape(value); });
    return !moved ? NAN : moved->value ? at(moved->value, moved->index) : moved->fill;
}

/// The sum of the terms along an axis of the node's first input.
double Probe::along(const Node& node, Shape index, std::size_t axis, const std::function<double(double)>& term) {
    double sum = 0;
    for (index[axis] = 0; index[axis] < program_.shape(node.inputs[0])[axis] && !std::isnan(sum); ++index[axis]) {
        sum += term(at(node.inputs[0], index));
    }
    return sum;
}

/// Only a window of 1x1, which is how a product with a matrix or a gain for each channel stands in a program.
double Probe::convolved(const Node& node, Shape index) {
    const Conv2d& conv = *node.op<Conv2d>();
    const Conv2dOperands& operands = conv.operands();
    const Shape &weight = program_.shape(node.inputs[operands.weight_index()]), &input = program_.shape(node.inputs[0]);
    const Shape& output = program_.shape(node.outputs[0]);
    const Size2d stride = conv.options().stride;
    if (operands.images != 1 || weight[2] * weight[3] * stride.height * stride.width != 1 || input[2] != output[2] ||
        input[3] != output[3]) {
        return NAN;
    }
    const std::int64_t filter = index[1], first = filter / (weight[0] / conv.options().groups) * weight[1];
    const double residual = operands.residual ? at(node.inputs.back(), index) : 0;
    double sum = operands.bias ? at(node.inputs[operands.bias_index()], {filter}) : 0;
    for (index[1] = first; index[1] < first + weight[1] && !std::isnan(sum); ++index[1]) {
        sum += at(node.inputs[1], {filter, index[1] - first, 0, 0}) * at(node.inputs[0], index);
    }
    return activated(activated(sum, conv.options().activation) + residual, conv.options().residual_activation);
}

} // namespace convoy::net
