// Finds the norms that a graph writes out in means, squares, roots and quotients, and makes one op of each. Fusion then
// gives it the gain, the bias and the activation that follow.

#include "graph/program.hpp"

#include <convoy/ops/norms.hpp>
#include <convoy/ops/pointwise.hpp>
#include <convoy/ops/reduce.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

/// A few threads of a GPU take a whole pixel, so longer lines are quicker as reductions.
constexpr std::int64_t longest_line = 1 << 14;

/// `factor` times the mean of `values`, over the axes that have a size of 1 in `kept`.
struct Mean {
    Value values;
    Shape kept;
    double factor = 1;
};

/// `sqrt(mean(values * values) + epsilon) / gain`, and the same for that mean.
struct Deviation {
    Value values;
    Shape kept;
    double epsilon = 0;
    double gain = 1;
};

class NormFinder {
public:
    explicit NormFinder(Program& program)
        : program_(program), nodes_(std::exchange(program.nodes, {})), producers_(program.shapes.size()) {
        for (const Node& node : nodes_) {
            producers_[node.outputs[0].index] = &node;
        }
    }

    void run() {
        for (Node node : nodes_) {
            if (replace(node)) {
                continue;
            }
            // A group norm is written between two reshapes, and the second then undoes the one after the op.
            if (std::holds_alternative<ReshapeView>(node.action) && regrouped_.contains(node.inputs[0].index)) {
                node.inputs[0] = regrouped_[node.inputs[0].index];
            }
            program_.nodes.push_back(std::move(node));
        }
        program_.remove_dead_nodes();
    }

private:
    template <class OpType> const OpType* maker(Value value) const {
        const Node* node = producers_[value.index];
        return node ? node->op<OpType>() : nullptr;
    }
    Value operand(Value value, std::size_t index) const { return producers_[value.index]->inputs[index]; }

    bool is(Value value, BinaryKind kind) const {
        const auto* binary = maker<Binary>(value);
        return binary && binary->kind() == kind && binary->activation().is_identity();
    }
    bool is(Value value, ActivationKind kind) const {
        return maker<Activate>(value) && maker<Activate>(value)->activation().kind == kind;
    }

    /// The operand on that side, if it is one number and leaves the other's shape as it is.
    std::optional<double> number(Value result, std::size_t side) const {
        const HostTensor& constant = program_.constant(operand(result, side));
        return constant && constant.elements() == 1 &&
                       program_.shape(operand(result, 1 - side)) == program_.shape(result)
                   ? std::optional(constant.get(0))
                   : std::nullopt;
    }

    /// For a sum or a product with one number, the other operand and that number.
    std::optional<std::pair<Value, double>> with_number(Value value, BinaryKind kind) const {
        for (const std::size_t side : {0U, 1U}) {
            if (const std::optional<double> found = is(value, kind) ? number(value, side) : std::nullopt) {
                return std::pair(operand(value, 1 - side), *found);
            }
        }
        return std::nullopt;
    }

    bool is_power(Value value, double exponent) const {
        const auto* pointwise = maker<Pointwise>(value);
        return pointwise && pointwise->kind() == PointwiseKind::power && number(value, 1) == exponent;
    }

    bool is_whole_average(Value value) const {
        const auto* pool = maker<Pool2d>(value);
        if (pool == nullptr || pool->options().kind == PoolKind::max) {
            return false;
        }
        const Pool2dOptions& options = pool->options();
        const Shape &from = program_.shape(operand(value, 0)), &to = program_.shape(value);
        const auto covers = [&](std::size_t axis, std::int64_t taps) {
            return to[axis] == 1 ? taps == from[axis] : taps == 1 && to[axis] == from[axis];
        };
        const auto [top, left, bottom, right] = options.padding;
        return top + left + bottom + right == 0 && options.dilation.height * options.dilation.width == 1 &&
               covers(2, options.kernel_size.height) && covers(3, options.kernel_size.width);
    }

    std::optional<Mean> as_mean(Value value) const {
        double factor = 1;
        for (int step = 0; step < 2; ++step) {
            if (const auto scaled = with_number(value, BinaryKind::multiply)) {
                value = scaled->first;
                factor *= scaled->second;
            } else if (const auto divisor = is(value, BinaryKind::divide) ? number(value, 1) : std::nullopt) {
                value = operand(value, 0);
                factor /= *divisor;
            }
        }
        const auto* reduce = maker<Reduce>(value);
        if (reduce && reduce->options().kind == ReduceKind::sum) {
            factor *= static_cast<double>(element_count(program_.shape(operand(value, 0)))) /
                      static_cast<double>(element_count(program_.shape(value)));
        } else if (reduce ? reduce->options().kind != ReduceKind::mean : !is_whole_average(value)) {
            return std::nullopt;
        }
        return Mean{operand(value, 0), program_.shape(value), factor};
    }

    /// The x of `x - mean(x)`, or unset.
    Value uncentred(Value value, const Shape& kept) const {
        const auto mean = is(value, BinaryKind::subtract) ? as_mean(operand(value, 1)) : std::nullopt;
        return mean && mean->values == operand(value, 0) && mean->kept == kept && mean->factor == 1 ? mean->values
                                                                                                    : Value();
    }

    /// Exporters may subtract the mean anew for each use.
    bool are_equal(Value a, Value b, const Shape& kept) const {
        return a == b || (uncentred(a, kept) && uncentred(a, kept) == uncentred(b, kept));
    }

    std::optional<Deviation> as_root_of(Value variance) const {
        const auto [squares, epsilon] = with_number(variance, BinaryKind::add).value_or(std::pair(variance, 0.0));
        const std::optional<Mean> mean = as_mean(squares);
        if (!mean || !std::isnormal(static_cast<float>(mean->factor)) || mean->factor < 0) {
            return std::nullopt;
        }
        const Value square = mean->values;
        if (!is_power(square, 2) &&
            !(is(square, BinaryKind::multiply) && are_equal(operand(square, 0), operand(square, 1), mean->kept))) {
            return std::nullopt;
        }
        return Deviation{operand(square, 0), mean->kept, epsilon / mean->factor, 1 / std::sqrt(mean->factor)};
    }

    std::optional<Deviation> as_deviation(Value value) const {
        if (const auto* reduce = maker<Reduce>(value);
            reduce && reduce->options().kind == ReduceKind::root_mean_square) {
            return Deviation{operand(value, 0), program_.shape(value), reduce->options().epsilon};
        }
        return is(value, ActivationKind::sqrt) || is_power(value, 0.5) ? as_root_of(operand(value, 0)) : std::nullopt;
    }

    std::optional<Deviation> as_reciprocal_deviation(Value value) const {
        if (is(value, BinaryKind::divide) && number(value, 0) == 1) {
            return as_deviation(operand(value, 1));
        }
        return is(value, ActivationKind::reciprocal) ? as_deviation(operand(value, 0))
               : is_power(value, -0.5)               ? as_root_of(operand(value, 0))
                                                     : std::nullopt;
    }

    bool replace(const Node& node) {
        const Value result = node.outputs[0];
        for (const std::size_t side : {0U, 1U}) {
            const std::optional<Deviation> deviation =
                is(result, BinaryKind::multiply)              ? as_reciprocal_deviation(node.inputs[side])
                : is(result, BinaryKind::divide) && side == 1 ? as_deviation(node.inputs[side])
                                                              : std::nullopt;
            if (deviation && deviation->epsilon >= 0 && element_count(program_.shape(result)) > 0 &&
                are_equal(node.inputs[1 - side], deviation->values, deviation->kept)) {
                name_ = node.name;
                const Value x = uncentred(deviation->values, deviation->kept);
                return (x && add_group_norm(x, *deviation, result)) ||
                       add_layer_norm(x ? x : deviation->values, bool(x), *deviation, result);
            }
        }
        return false;
    }

    Value add(Node::Action action, std::vector<Value> inputs, Value output) {
        program_.nodes.push_back({name_, std::move(action), std::move(inputs), {output}});
        return output;
    }

    void add_norm(std::shared_ptr<const Op> op, Value image, double gain, Value output) {
        const std::int64_t channels = program_.shape(image)[1];
        const Value gains =
            program_.add_constant(HostTensor({channels}, std::vector<float>(channels, static_cast<float>(gain))));
        add(std::move(op), {image, gains, program_.add_constant(HostTensor(DType::float32, {channels}))}, output);
    }

    /// For statistics over all axes after the first one or two, of an image or of its reshape to groups.
    bool add_group_norm(Value x, const Deviation& deviation, Value result) {
        const Shape shape = program_.shape(x);
        const Node* reshape = producers_[x.index];
        const bool is_reshaped = reshape && std::holds_alternative<ReshapeView>(reshape->action) &&
                                 program_.shape(reshape->inputs[0]).size() == 4;
        const Value image = is_reshaped ? reshape->inputs[0] : x;
        const Shape sizes = program_.shape(image);
        if (sizes.size() != 4 || shape.size() < 3 || sizes[0] != shape[0] || std::ranges::max(sizes) > max_extent) {
            return false;
        }
        const std::int64_t groups = deviation.kept[1];
        // A line as short as the last axis is a token's.
        const std::int64_t line = element_count(shape) / element_count(deviation.kept);
        if (deviation.kept[0] != shape[0] || product(deviation.kept, 2, shape.size()) > 1 || sizes[1] % groups != 0 ||
            sizes[2] * sizes[3] == 1 || line <= sizes[3]) {
            return false;
        }
        const Value output = is_reshaped ? program_.add_value(sizes) : result;
        add_norm(std::make_shared<const GroupNorm>(GroupNormOptions{groups, static_cast<float>(deviation.epsilon)}),
                 image, deviation.gain, output);
        if (is_reshaped) {
            regrouped_[add(ReshapeView{}, {output}, result).index] = output;
        }
        return true;
    }

    bool add_layer_norm(Value x, bool subtracts_mean, const Deviation& deviation, Value result) {
        const Shape shape = program_.shape(x);
        const std::int64_t count = element_count(deviation.kept), line = element_count(shape) / count;
        if (line == 1 || line > longest_line || count > max_extent) {
            return false;
        }
        const auto op =
            std::make_shared<const LayerNorm>(LayerNormOptions{static_cast<float>(deviation.epsilon), subtracts_mean});
        if (shape.size() == 4 && deviation.kept == Shape{shape[0], 1, shape[2], shape[3]}) {
            add_norm(op, x, deviation.gain, result);
            return true;
        }
        // The axes of a line go last, and become the channels of an image.
        std::vector<std::size_t> order, back(shape.size());
        for (const bool is_kept : {true, false}) {
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                if ((deviation.kept[axis] == shape[axis]) == is_kept) {
                    back[axis] = order.size();
                    order.push_back(axis);
                }
            }
        }
        const std::int64_t images = deviation.kept[0];
        const Value lines = program_.add_transposed(name_, x, order);
        const Value pixels = program_.add_node(name_, ReshapeView{}, {lines}, {images, 1, count / images, line});
        const Value image = program_.add_transposed(name_, pixels, {0, 3, 1, 2});
        const Value normalised = program_.add_value(program_.shape(image));
        add_norm(op, image, deviation.gain, normalised);
        const Value last = program_.add_transposed(name_, normalised, {0, 2, 3, 1});
        add(TransposeView{back}, {program_.add_node(name_, ReshapeView{}, {last}, program_.shape(lines))}, result);
        return true;
    }

    Program& program_;
    const std::vector<Node> nodes_;
    std::vector<const Node*> producers_;
    std::unordered_map<std::size_t, Value> regrouped_; ///< By value: the group norm's output that it is a reshape of.
    std::string name_;
};

} // namespace

void join_written_norms(Program& program) { NormFinder(program).run(); }

} // namespace convoy::net
