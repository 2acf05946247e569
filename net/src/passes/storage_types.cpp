// Float16 overflows at the square of 256 and has no room for an epsilon of 1e-8, and in either 16-bit type a mean of
// squares less a squared mean cancels to noise. So the steps of a norm that has no op of its own run in float32, from
// its squares, sums and epsilons to the quotient that brings the result back in range.

#include "graph/program.hpp"

#include <convoy/ops/concat.hpp>
#include <convoy/ops/norms.hpp>
#include <convoy/ops/pointwise.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>
#include <convoy/ops/softmax.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr double least_normal_float16 = 0x1p-14;
/// A clip to at most this is a gate, as in a hard sigmoid that is written out.
constexpr float largest_gate = 6;

bool is_tiny(double number) { return number != 0 && std::abs(number) < least_normal_float16; }

bool is(const Node& node, BinaryKind kind) { return node.op<Binary>() && node.op<Binary>()->kind() == kind; }
bool is(const Node& node, PointwiseKind kind) { return node.op<Pointwise>() && node.op<Pointwise>()->kind() == kind; }
bool is(const Node& node, ReduceKind kind) { return node.op<Reduce>() && node.op<Reduce>()->options().kind == kind; }

bool is_mean(const Node& node) {
    return is(node, ReduceKind::mean) || (node.op<Pool2d>() && node.op<Pool2d>()->options().kind != PoolKind::max);
}

bool is_norm(const Node& node) { return node.op<LayerNorm>() || node.op<GroupNorm>(); }

bool moves_values(const Node& node) { return node.op() == nullptr || node.op()->traits().moves_data; }

/// The function that a node ends in.
Activation activation_of(const Node& node) {
    if (const auto* conv = node.op<Conv2d>()) {
        return conv->operands().residual ? conv->options().residual_activation : conv->options().activation;
    }
    const auto* binary = node.op<Binary>();
    return binary ? binary->activation() : node.op<Activate>() ? node.op<Activate>()->activation() : Activation();
}

/// Its result is at most 1 in size, whatever it reads.
bool saturates(const Node& node) {
    using enum ActivationKind;
    const ActivationKind kind = activation_of(node).kind;
    return kind == sigmoid || kind == hard_sigmoid || kind == tanh || kind == erf || node.op<Softmax>() ||
           (node.op<Pointwise>() && is_comparison(node.op<Pointwise>()->kind()));
}

/// Decides which nodes compute in float32.
class Ranges {
public:
    explicit Ranges(const Program& program) : program_(program), values_(program.shapes.size()) {
        for (const Node& node : program.nodes) {
            Facts& result = of(node.outputs[0]);
            result.is_mean = is_mean(node) || (moves_values(node) && of(node.inputs[0]).is_mean);
            if (moves_values(node)) {
                result.moved_from = unmoved(node.inputs[0]);
                result.is_shifted = node.op<Resample2d>() || node.op<Shuffle2d>() || of(node.inputs[0]).is_shifted;
            }
        }
        std::for_each(program.nodes.rbegin(), program.nodes.rend(), [&](const Node& node) { note_uses(node); });
    }

    /// Call it for each node in order.
    bool needs_float32(const Node& node) {
        Facts& result = of(node.outputs[0]);
        const bool carries = is_light(node) || (node.op<Conv2d>() && result.use == Use::root);
        const bool inherits = std::ranges::any_of(node.inputs, [&](Value input) { return of(input).is_out_of_range; });
        const double degree = carries ? degree_of(node) : 1;
        const bool starts = carries && ((std::abs(degree) > 1 && result.use != Use::other) || leaves_range(node));
        const bool is_wide =
            starts || (inherits && (carries || node.op<Softmax>() || is_norm(node) || is_fully_connected(node)));

        const Activation activation = activation_of(node);
        const bool is_gate = saturates(node) || (!is_wide && activation.kind == ActivationKind::clip &&
                                                 std::max(-activation.alpha, activation.beta) <= largest_gate);
        const bool settles =
            !carries || activation.kind == ActivationKind::log || (is_quotient(node) && degree > -1 && degree <= 1);
        result.degree = is_gate                                         ? 0
                        : settles                                       ? 1
                        : activation.kind == ActivationKind::sqrt       ? degree / 2
                        : activation.kind == ActivationKind::reciprocal ? -degree
                                                                        : degree;
        result.is_out_of_range = is_wide && !is_gate && !settles;
        return is_wide;
    }

private:
    /// What a value goes on to, by way of light nodes.
    enum class Use {
        other,
        sum,  ///< A sum or a mean, or a product that goes on to a root.
        root, ///< A root, a logarithm or a divisor.
    };

    struct Facts {
        /// If the layers' outputs grow by a factor, the value grows by this power of it: 2 for a square, 0 for a gate.
        double degree = 1;
        Use use = Use::other;
        Value moved_from;
        bool is_shifted = false; ///< It was moved by a table, and not only by views.
        bool is_mean = false;
        bool is_multiplied_by_mean = false;
        bool is_out_of_range = false; ///< It may be, so its readers compute in float32 too.
    };

    Facts& of(Value value) { return values_[value.index]; }
    const Facts& of(Value value) const { return values_[value.index]; }
    bool varies(Value value) const { return !program_.constant(value); }
    double degree(Value value) const { return varies(value) ? of(value).degree : 0; }

    Value unmoved(Value value) const { return of(value).moved_from ? of(value).moved_from : value; }
    Value weight_of(const Node& conv) const { return conv.inputs[conv.op<Conv2d>()->operands().weight_index()]; }

    /// It costs little in float32. Fusion makes depthwise convolutions of arithmetic with constants.
    bool is_light(const Node& node) const {
        return moves_values(node) || node.op()->traits().elementwise || node.op()->traits().reduces ||
               (node.op<Conv2d>() && program_.shape(weight_of(node))[1] == 1);
    }

    bool is_fully_connected(const Node& node) const {
        const Shape& image = program_.shape(node.inputs[0]);
        return node.op<Conv2d>() && image[2] * image[3] == 1;
    }

    bool is_product(const Node& node) const {
        return is(node, BinaryKind::multiply) && varies(node.inputs[0]) && varies(node.inputs[1]);
    }

    bool is_quotient(const Node& node) const {
        return is(node, BinaryKind::divide) ? varies(node.inputs[0]) && varies(node.inputs[1])
                                            : is_product(node) && degree(node.inputs[0]) * degree(node.inputs[1]) < 0;
    }

    /// A step of a running sum adds a shifted copy of a value to it.
    bool is_running_sum(const Node& node) const {
        return is(node, BinaryKind::add) && unmoved(node.inputs[0]) == unmoved(node.inputs[1]) &&
               of(node.inputs[0]).is_shifted != of(node.inputs[1]).is_shifted;
    }

    /// Of a power. One that is not a single constant counts as a square.
    double exponent_of(const Node& node) const {
        const HostTensor& exponent = program_.constant(node.inputs[1]);
        return exponent && exponent.elements() == 1 ? exponent.get(0) : 2;
    }

    void note_uses(const Node& node) {
        using enum ActivationKind;
        Facts& result = of(node.outputs[0]);
        const ActivationKind last = activation_of(node).kind;
        const bool is_power = is(node, PointwiseKind::power);
        if (last == sqrt || last == reciprocal || last == log || (is_power && exponent_of(node) < 1)) {
            result.use = Use::root;
        }
        Use use = saturates(node) ? Use::other : result.use;
        if (!is_light(node)) {
            use = is_norm(node) || (node.op<Conv2d>() && use == Use::root) ? Use::sum : Use::other;
        } else if (is_product(node) || (is_power && exponent_of(node) > 1) || is(node, ReduceKind::root_mean_square)) {
            use = std::min(use, Use::sum);
        } else if (is_mean(node) || is(node, ReduceKind::sum)) {
            use = std::max(use, Use::sum);
        }
        const bool multiplies_means = is_product(node) && of(node.inputs[0]).is_mean && of(node.inputs[1]).is_mean;
        for (const Value value : node.inputs) {
            Facts& input = of(value);
            input.use = std::max(input.use, use);
            input.is_multiplied_by_mean |= multiplies_means || (result.is_mean && result.is_multiplied_by_mean);
        }
        if (is(node, BinaryKind::divide)) {
            of(node.inputs[1]).use = Use::root;
        }
    }

    /// Before a root or a reciprocal that the node ends in.
    double degree_of(const Node& node) const {
        const double first = degree(node.inputs[0]);
        if (activation_of(node).kind == ActivationKind::exp || is(node, ReduceKind::product)) {
            return 2;
        }
        if (is(node, BinaryKind::multiply)) {
            return node.inputs[0] == node.inputs[1] && first == 0 ? 2 : first + degree(node.inputs[1]);
        }
        if (is(node, BinaryKind::divide)) {
            return first - degree(node.inputs[1]);
        }
        if (is(node, PointwiseKind::power)) {
            return (first == 0 ? 1 : first) * exponent_of(node);
        }
        if (node.op<Conv2d>() && varies(weight_of(node))) {
            return first + degree(weight_of(node));
        }
        double largest = 0;
        for (const Value input : node.inputs) {
            largest = std::abs(degree(input)) > std::abs(largest) ? degree(input) : largest;
        }
        return largest;
    }

    bool has_epsilon(const Node& node) const {
        const auto is_epsilon = [&](Value input) {
            const HostTensor& constant = program_.constant(input);
            bool tiny = bool(constant);
            for (std::int64_t index = 0; tiny && index < constant.elements(); ++index) {
                tiny = is_tiny(constant.get(index));
            }
            return tiny;
        };
        const Activation activation = activation_of(node);
        return is_tiny(activation.alpha) || is_tiny(activation.beta) || std::ranges::any_of(node.inputs, is_epsilon);
    }

    /// Even when its degree does not show it.
    bool leaves_range(const Node& node) const {
        const Facts& result = of(node.outputs[0]);
        if (is(node, ReduceKind::root_mean_square)) {
            // With an ordinary epsilon both the root and its reciprocal fit.
            return std::sqrt(node.op<Reduce>()->options().epsilon) < least_normal_float16;
        }
        return is(node, ReduceKind::sum) || is(node, ReduceKind::product) || is_running_sum(node) ||
               (is_mean(node) && result.is_multiplied_by_mean) ||
               (result.use == Use::root && is_light(node) && has_epsilon(node));
    }

    const Program& program_;
    std::vector<Facts> values_;
};

} // namespace

void assign_storage_types(Program& program, DType dtype) {
    if (dtype == DType::float32) {
        return;
    }
    Ranges ranges(program);
    program.network_dtype = dtype;
    std::ranges::fill(program.dtypes, dtype);
    for (const Node& node : program.nodes) {
        program.dtypes[node.outputs[0].index] = ranges.needs_float32(node) ? DType::float32 : dtype;
    }

    NameCounts names = program.names();
    std::vector<Value> converted(program.shapes.size());
    for (Node& node : std::exchange(program.nodes, {})) {
        const DType wanted = program.dtype(node.outputs[0]);
        for (Value& input : node.inputs) {
            if (program.constant(input) || program.dtype(input) == wanted) {
                continue;
            }
            Value& copy = converted[input.index];
            if (!copy) {
                copy = program.add_value(program.shape(input));
                program.dtypes.back() = wanted;
                program.nodes.push_back(
                    {claim_name(names, node.name + "/copy"), std::make_shared<const Copy>(), {input}, {copy}});
            }
            input = copy;
        }
        program.nodes.push_back(std::move(node));
    }
}

} // namespace convoy::net
