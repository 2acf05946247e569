#include "import/onnx/heads/origins.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/pointwise.hpp>
#include <convoy/ops/softmax.hpp>

#include <algorithm>

namespace convoy::net::onnx {
namespace {

/// Whatever lies further back than any detector's decoding counts as a layer.
constexpr std::size_t most_depth = 128;
constexpr std::size_t most_visits = 512;
constexpr std::size_t most_steps = 1 << 22;

Origin constant_origin(double number) { return {.low = number, .high = number, .at_rest = number}; }

/// With the sources and the functions of both, and no bounds.
Origin joined(const Origin& a, const Origin& b) {
    Origin both{.sources = a.sources,
                .has_sigmoid = a.has_sigmoid || b.has_sigmoid,
                .has_exp = a.has_exp || b.has_exp,
                .has_square = a.has_square || b.has_square};
    both.sources.insert(b.sources.begin(), b.sources.end());
    return both;
}

/// For a function whose extremes lie at its operands' bounds.
template <class Function> Origin bounded(const Origin& a, const Origin& b, Function function) {
    Origin result = joined(a, b);
    std::swap(result.low, result.high);
    for (const double left : {a.low, a.high}) {
        for (const double right : {b.low, b.high}) {
            const double corner = function(left, right);
            result.low = std::min(result.low, std::isnan(corner) ? 0 : corner);
            result.high = std::max(result.high, std::isnan(corner) ? 0 : corner);
        }
    }
    result.at_rest = function(a.at_rest, b.at_rest);
    return result;
}

Origin combined(BinaryKind kind, const Origin& a, const Origin& b) {
    switch (kind) {
    case BinaryKind::add: return bounded(a, b, std::plus());
    case BinaryKind::subtract: return bounded(a, b, std::minus());
    case BinaryKind::divide: return b.low > 0 || b.high < 0 ? bounded(a, b, std::divides()) : joined(a, b);
    case BinaryKind::minimum: return bounded(a, b, [](double x, double y) { return std::min(x, y); });
    case BinaryKind::maximum: return bounded(a, b, [](double x, double y) { return std::max(x, y); });
    case BinaryKind::prelu: return joined(a, b);
    case BinaryKind::multiply: break;
    }
    Origin product = bounded(a, b, std::multiplies());
    product.has_square |= !a.sources.empty() && a.sources == b.sources;
    return product;
}

Origin activated(const Origin& x, const Activation& activation) {
    const auto monotone = [&](auto function) {
        return bounded(x, constant_origin(0), [&](double value, double /*unused*/) { return function(value); });
    };
    const double alpha = activation.alpha, beta = activation.beta;
    Origin result = joined(x, {});
    switch (activation.kind) {
    case ActivationKind::relu: return monotone([](double value) { return std::max(value, 0.0); });
    case ActivationKind::clip: return monotone([&](double value) { return std::min(std::max(value, alpha), beta); });
    case ActivationKind::affine: return monotone([&](double value) { return alpha * value + beta; });
    case ActivationKind::sqrt: return monotone([](double value) { return std::sqrt(std::max(value, 0.0)); });
    case ActivationKind::tanh: return monotone([](double value) { return std::tanh(value); });
    case ActivationKind::reciprocal: return combined(BinaryKind::divide, constant_origin(1), x);
    case ActivationKind::exp:
        result = monotone([](double value) { return std::exp(value); });
        result.has_exp = true;
        return result;
    case ActivationKind::sigmoid:
    case ActivationKind::hard_sigmoid:
        result.low = 0;
        result.high = 1;
        result.at_rest = 0.5;
        result.has_sigmoid = true;
        return result;
    default: return result;
    }
}

} // namespace

bool Origin::shares_a_source(const Origin& other) const {
    return std::ranges::any_of(sources, [&](const Element& source) { return other.sources.contains(source); });
}

bool Origin::has_the_layers_of(const Origin& other) const {
    return std::ranges::equal(sources, other.sources, {}, &Element::first, &Element::first);
}

bool Origin::is_made_like(const Origin& other) const {
    return last_step == other.last_step && has_the_layers_of(other);
}

OriginFinder::OriginFinder(const Graph& graph) : graph_(graph), producers_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
        producers_[node.outputs[0].index] = &node;
    }
}

Origin OriginFinder::find(Value value, Shape index) {
    visited_.clear();
    return follow(value, std::move(index));
}

void OriginFinder::spend(std::size_t steps) {
    steps_ += steps;
    require(steps_ <= most_steps, "its output takes too many steps to be read as boxes; --decoder none gives it as is");
}

Origin OriginFinder::follow(Value value, Shape index) {
    const Element element(value.index, place_of(index, graph_.shape(value)));
    if (const HostTensor constant = graph_.constant_of(value)) {
        return constant_origin(constant.get(element.second));
    }
    if (const auto known = visited_.find(element); known != visited_.end()) {
        return known->second;
    }
    std::optional<Origin> origin;
    if (const Node* node = producers_[value.index]; node && depth_ < most_depth && visited_.size() < most_visits) {
        spend(node->inputs.size());
        ++depth_;
        origin = made_by(*node, std::move(index));
        --depth_;
    }
    return visited_[element] = origin.value_or(Origin{.sources = {element}, .last_step = value});
}

std::optional<Origin> OriginFinder::made_by(const Node& node, Shape index) {
    const auto operand = [&](std::size_t input) {
        return follow(node.inputs[input], index_in_operand(index, graph_.shape(node.inputs[input])));
    };
    Origin result;
    if (const auto* binary = node.op<Binary>()) {
        result = combined(binary->kind(), operand(0), operand(1));
    } else if (const auto* activate = node.op<Activate>()) {
        result = activated(operand(0), activate->activation());
    } else if (node.op<Softmax>() != nullptr) {
        result = activated(operand(0), ActivationKind::sigmoid);
    } else if (const auto* pointwise = node.op<Pointwise>(); pointwise && pointwise->kind() == PointwiseKind::select) {
        const Origin condition = operand(0);
        const bool is_fixed = condition.sources.empty() && condition.low == condition.high;
        if (is_fixed) {
            return operand(condition.at_rest != 0 ? 1 : 2);
        }
        const Origin yes = operand(1), no = operand(2);
        result = joined(yes, no);
        result.low = std::min(yes.low, no.low);
        result.high = std::max(yes.high, no.high);
    } else if (pointwise && pointwise->kind() == PointwiseKind::power) {
        const Origin base = operand(0), exponent = operand(1);
        result = base.low >= 0 ? bounded(base, exponent, [](double x, double y) { return std::pow(x, y); })
                               : joined(base, exponent);
    } else {
        return moved_by(node, std::move(index));
    }
    result.last_step = node.outputs[0];
    return result;
}

std::optional<Origin> OriginFinder::moved_by(const Node& node, Shape index) {
    std::optional<Moved> moved = moved_from(node, std::move(index), [&](Value value) { return graph_.shape(value); });
    if (!moved) {
        return std::nullopt;
    }
    return moved->value ? follow(moved->value, std::move(moved->index)) : constant_origin(moved->fill);
}

} // namespace convoy::net::onnx
