// Finds swish, hard swish, mish and GELU where an exporter has written them out as `x * gate(x)`, however it has spread
// the constant factors.

#include "import/onnx/builder.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace convoy::net::onnx {
namespace {

/// `gain * value + shift`
struct Line {
    Value value;
    double gain = 1;
    double shift = 0;
};

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

class GateFinder {
public:
    GateFinder(const Builder& builder, ElementType type)
        : builder_(builder), tolerance_(type == ElementType::float16 ? 1e-3 : 1e-6) {}

    std::optional<std::pair<Value, ActivationKind>> find(Value result) const {
        const Line outer = lines_of(result).back();
        const Node* product = builder_.producer(outer.value);
        const Binary* binary = product ? product->op<Binary>() : nullptr;
        if (binary == nullptr || binary->kind() != BinaryKind::multiply || outer.shift != 0) {
            return std::nullopt;
        }
        for (const std::size_t side : {0U, 1U}) {
            Line gate = lines_of(product->inputs[1 - side]).back();
            for (const Line& x : lines_of(product->inputs[side])) {
                const double factor = outer.gain * x.gain;
                const auto kind = kind_of({gate.value, gate.gain * factor, gate.shift * factor}, x.value);
                if (kind && x.shift == 0) {
                    return std::pair(x.value, *kind);
                }
            }
        }
        return std::nullopt;
    }

private:
    /// Within the rounding of a few constants.
    bool is_near(double value, double wanted) const {
        return std::isfinite(wanted) && std::abs(value - wanted) <= tolerance_ * std::max(std::abs(wanted), 1.0);
    }

    std::optional<Cubic> as_cubic(Value value, Value x, int depth = 6) const {
        if (value == x) {
            return Cubic{0, 1};
        }
        if (const HostTensor constant = builder_.graph().constant_of(value);
            constant && constant.shape().size() <= builder_.graph().shape(x).size() && constant.elements() == 1) {
            return Cubic{constant.get(0)};
        }
        const Node* node = depth > 0 ? builder_.producer(value) : nullptr;
        const Binary* binary = node ? node->op<Binary>() : nullptr;
        if (binary == nullptr || (binary->kind() != BinaryKind::add && binary->kind() != BinaryKind::multiply)) {
            return std::nullopt;
        }
        const auto a = as_cubic(node->inputs[0], x, depth - 1), b = as_cubic(node->inputs[1], x, depth - 1);
        if (!a || !b) {
            return std::nullopt;
        }
        Cubic result{};
        if (binary->kind() == BinaryKind::add) {
            std::ranges::transform(*a, *b, result.begin(), std::plus());
            return result;
        }
        for (std::size_t left = 0; left < result.size(); ++left) {
            for (std::size_t right = 0; right < result.size(); ++right) {
                if (left + right < result.size()) {
                    result[left + right] += (*a)[left] * (*b)[right];
                } else if ((*a)[left] * (*b)[right] != 0) {
                    return std::nullopt;
                }
            }
        }
        return result;
    }

    bool is_tanh_gelu_argument(Value value, Value x) const {
        const double slope = std::sqrt(2 / std::numbers::pi);
        const std::optional<Cubic> cubic = as_cubic(value, x);
        return cubic && std::ranges::equal(*cubic, Cubic{0, slope, 0, 0.044715 * slope},
                                           [&](double found, double wanted) { return is_near(found, wanted); });
    }

    /// The value as a line in itself, and then in each earlier one that only scalar arithmetic separates from it.
    std::vector<Line> lines_of(Value value) const {
        constexpr std::size_t longest = 5;
        std::vector<Line> lines = {{value}};
        while (lines.size() < longest) {
            const Line last = lines.back();
            const std::optional<Line> step = step_to(last.value);
            if (!step) {
                break;
            }
            lines.push_back({step->value, last.gain * step->gain, last.gain * step->shift + last.shift});
        }
        return lines;
    }

    std::optional<Line> step_to(Value value) const {
        const Node* node = builder_.producer(value);
        const Binary* binary = node ? node->op<Binary>() : nullptr;
        if (binary == nullptr) {
            return std::nullopt;
        }
        const Graph& graph = builder_.graph();
        const std::size_t side = graph.constant_of(node->inputs[0]) ? 1 : 0;
        const Value x = node->inputs[side];
        const HostTensor constant = graph.constant_of(node->inputs[1 - side]);
        if (!constant || constant.elements() != 1 || graph.shape(x) != graph.shape(value)) {
            return std::nullopt;
        }
        switch (binary->kind()) {
        case BinaryKind::add: return Line{x, 1, constant.get(0)};
        case BinaryKind::multiply: return Line{x, constant.get(0)};
        case BinaryKind::divide: return side == 0 ? std::optional(Line{x, 1 / constant.get(0)}) : std::nullopt;
        default: return std::nullopt;
        }
    }

    std::optional<ActivationKind> kind_of(const Line& gate, Value x) const {
        const Node* node = builder_.producer(gate.value);
        const Activate* activate = node ? node->op<Activate>() : nullptr;
        if (activate == nullptr) {
            return std::nullopt;
        }
        // Whether the gate is `gain * f(slope * x + offset) + shift`.
        const auto is = [&](double gain, double slope, double offset, double shift) {
            for (const Line& inner : lines_of(node->inputs[0])) {
                if (inner.value == x) {
                    return is_near(gate.gain, gain) && is_near(gate.shift, shift) && is_near(inner.gain, slope) &&
                           is_near(inner.shift, offset);
                }
            }
            return false;
        };
        const auto [kind, alpha, beta] = activate->activation();
        using enum ActivationKind;
        if (kind == sigmoid && is(1, 1, 0, 0)) {
            return swish;
        }
        if (kind == erf && is(0.5, 1 / std::numbers::sqrt2, 0, 0.5)) {
            return gelu;
        }
        if ((kind == hard_sigmoid && is(1, 1 / (6.0 * alpha), (0.5 - beta) / alpha, 0)) ||
            (kind == clip && alpha == 0 && beta > 0 && is(1.0 / beta, beta / 6.0, beta / 2.0, 0))) {
            return hard_swish;
        }
        if (kind == tanh && is_near(gate.gain, 0.5) && is_near(gate.shift, 0.5) &&
            is_tanh_gelu_argument(node->inputs[0], x)) {
            return gelu_tanh;
        }
        const Node* before = builder_.producer(node->inputs[0]);
        const Activate* first = before ? before->op<Activate>() : nullptr;
        if (kind == tanh && first && first->activation().kind == softplus && before->inputs[0] == x &&
            is_near(gate.gain, 1) && gate.shift == 0) {
            return mish;
        }
        return std::nullopt;
    }

    const Builder& builder_;
    double tolerance_;
};

} // namespace

std::optional<std::pair<Value, ActivationKind>> as_gated_activation(const Builder& builder, const Term& product) {
    return GateFinder(builder, product.type).find(product.value);
}

} // namespace convoy::net::onnx
