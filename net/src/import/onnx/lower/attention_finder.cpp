// Attention as exporters write it: a product of matrices, scales and biases, a softmax, and a second product, with
// transpositions and reshapes anywhere between.

#include "import/onnx/lower/attention.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy::net::onnx {
namespace {

/// On a GPU, wider heads are faster as two products.
constexpr std::int64_t most_channels = 128;
/// Of one search, which may try both sides of each sum.
constexpr int most_steps = 128;
/// Adding this to a score gives the same as putting it in the score's place.
constexpr double absorbing_fill = -1e30;

/// One of the model's tensors as matrices. Its other axes, in their order, are the batch.
struct Stack {
    std::string_view name;
    std::size_t rows = 0, columns = 0;

    Stack transposed() const { return {name, columns, rows}; }
    Stack named(std::string_view other) const { return {other, rows, columns}; }

    /// The transposition that puts the matrices last.
    Order order(std::size_t rank) const {
        Order axes = axes_from(0, rank);
        std::erase_if(axes, [&](std::size_t axis) { return axis == rows || axis == columns; });
        axes.insert(axes.end(), {rows, columns});
        return axes;
    }

    Shape batch_of(const Shape& shape) const {
        Shape batch;
        for (const std::size_t axis : order(shape.size())) {
            batch.push_back(shape[axis]);
        }
        batch.resize(batch.size() - 2);
        return batch;
    }
};

/// `result = left * right`, where the batches of both broadcast to the result's.
struct Product {
    Stack left, right, result;

    Product transposed() const { return {right.transposed(), left.transposed(), result.transposed()}; }
};

EinsumLabels matmul_labels(std::size_t left_rank, std::size_t right_rank) {
    const auto batch = [](std::size_t rank) { return std::string("012345").substr(max_rank - rank); };
    static_assert(max_rank == 8);
    return {{batch(left_rank) + "ik", batch(right_rank) + "kj"}, batch(std::max(left_rank, right_rank)) + "ij"};
}

/// Nothing unless it sums over one axis, and keeps the order of the batch.
std::optional<Product> product_of(const NodeProto& node, const EinsumLabels& labels) {
    const std::string &left = labels.operands[0], &right = labels.operands[1], &result = labels.result;
    const std::size_t summed = left.find_first_not_of(result);
    const std::size_t rows = result.find_last_not_of(right), columns = result.find_last_not_of(left);
    if (std::max({summed, rows, columns}) == std::string::npos || right.find(left[summed]) == std::string::npos) {
        return std::nullopt;
    }
    const auto batch = [&](std::string all) {
        std::erase_if(all, [&](char label) {
            return label == left[summed] || label == result[rows] || label == result[columns];
        });
        return all;
    };
    if (!batch(result).ends_with(batch(left)) || !batch(result).ends_with(batch(right))) {
        return std::nullopt;
    }
    return Product{{node.inputs[0], left.find(result[rows]), summed},
                   {node.inputs[1], right.find(left[summed]), right.find(result[columns])},
                   {node.outputs[0], rows, columns}};
}

} // namespace

/// Each node that it meets has been lowered, so its inputs and attributes are valid.
class AttentionFinder::Search {
public:
    explicit Search(const AttentionFinder& finder) : finder_(finder), b_(finder.builder_) {}

    Term run(const NodeProto& node) {
        const std::optional<Product> product = as_product(node);
        if (!product) {
            return {};
        }
        const Term y = from_weights(*product);
        return y ? y : from_weights(product->transposed());
    }

private:
    /// A step's input, and what the step multiplies it by.
    struct Scaled {
        Stack stack;
        double factor = 1;
    };

    struct Bias {
        Stack scores; ///< Those that it joins.
        std::string_view name;
        double factor;
        /// For a mask: what takes the place of the scores where it is true, and where it is false.
        std::optional<std::pair<double, double>> fills;
    };

    const Term& term(std::string_view name) const {
        static const Term none;
        const auto found = finder_.terms_.find(name);
        return found == finder_.terms_.end() ? none : found->second;
    }

    std::int64_t size(const Stack& stack, std::size_t axis) const { return term(stack.name).shape[axis]; }
    Shape batch_of(const Stack& stack) const { return stack.batch_of(term(stack.name).shape); }

    std::optional<double> number(std::string_view name) const {
        const Term& x = term(name);
        return x.constant && x.elements() == 1 ? std::optional(x.constant.get(0)) : std::nullopt;
    }

    /// Null unless a node computes it at run time, and the search may go on.
    const NodeProto* producer(std::string_view name) {
        const auto found = finder_.producers_.find(name);
        return ++steps_ <= most_steps && found != finder_.producers_.end() && term(name).value ? found->second
                                                                                               : nullptr;
    }

    NodeReader reader_of(const NodeProto& node) const {
        std::vector<Term> inputs;
        for (const std::string_view input : node.inputs) {
            inputs.push_back(term(input));
        }
        return {node, std::move(inputs), finder_.opset_};
    }

    /// Of two tensors that are computed at run time.
    std::optional<Product> as_product(const NodeProto& node) const {
        const auto is_matrix = [&](std::string_view name) {
            return term(name).value && term(name).rank() >= 2 && !term(name).is_integer();
        };
        if ((node.op != "MatMul" && node.op != "Einsum") || node.inputs.size() != 2 || node.outputs.empty() ||
            !std::ranges::all_of(node.inputs, is_matrix) || !is_matrix(node.outputs[0])) {
            return std::nullopt;
        }
        NodeReader reader = reader_of(node);
        return product_of(node, node.op == "Einsum" ? einsum_labels(reader)
                                                    : matmul_labels(reader.input(0).rank(), reader.input(1).rank()));
    }

    /// The same matrices before a node that leaves each of them as it is.
    std::optional<Stack> before_move(const NodeProto& node, const Stack& stack) const {
        const Term& y = term(stack.name);
        const Term& x = node.inputs.empty() ? y : term(node.inputs[0]);
        if (node.inputs.empty() || !x.value || x.is_integer()) {
            return std::nullopt;
        }
        if (x.value == y.value && x.shape == y.shape) { // Such as a cast, a dropout, or a product with 1.
            return stack.named(node.inputs[0]);
        }
        if (node.op == "Transpose") {
            Shape reversed(x.rank());
            std::iota(reversed.rbegin(), reversed.rend(), 0);
            const Order order = axes_of(reader_of(node).integers("perm", reversed), x.rank());
            Order batch = stack.order(x.rank());
            batch.resize(batch.size() - 2);
            const bool keeps_batch = std::ranges::is_sorted(batch, {}, [&](std::size_t axis) { return order[axis]; });
            return keeps_batch ? std::optional(Stack{node.inputs[0], order[stack.rows], order[stack.columns]})
                               : std::nullopt;
        }
        const bool reshapes = node.op == "Reshape" || node.op == "Squeeze" || node.op == "Unsqueeze";
        if (!reshapes || x.rank() < 2 || std::min(stack.rows, stack.columns) + 2 != y.rank() ||
            !std::equal(x.shape.end() - 2, x.shape.end(), y.shape.end() - 2)) {
            return std::nullopt;
        }
        return Stack{node.inputs[0], stack.rows + x.rank() - y.rank(), stack.columns + x.rank() - y.rank()};
    }

    /// Whether an input of an elementwise step is computed at run time, and does not broadcast.
    bool carries(std::string_view input, const Stack& output) const {
        return term(input).value && term(input).shape == term(output.name).shape;
    }

    std::optional<Scaled> before_scale(const NodeProto& node, const Stack& stack) const {
        const std::size_t sides = node.op == "Mul" ? 2 : node.op == "Div" ? 1 : 0;
        for (std::size_t side = 0; side < sides; ++side) {
            if (const auto given = number(node.inputs[1 - side]); given && carries(node.inputs[side], stack)) {
                return Scaled{stack.named(node.inputs[side]), node.op == "Div" ? 1 / *given : *given};
            }
        }
        return std::nullopt;
    }

    /// Goes back through every move, and with `scales` through products with a number too.
    Scaled source_of(Scaled from, bool scales) {
        while (const NodeProto* node = producer(from.stack.name)) {
            if (const std::optional<Stack> moved = before_move(*node, from.stack)) {
                from.stack = *moved;
            } else if (const std::optional<Scaled> step = scales ? before_scale(*node, from.stack) : std::nullopt) {
                from = {step->stack, from.factor * step->factor};
            } else {
                break;
            }
        }
        return from;
    }

    /// PyTorch turns the NaN of a row that is wholly masked into zeros.
    bool is_nan_guard(const NodeProto& node, const Stack& stack) {
        const NodeProto* test = node.op == "Where" ? producer(node.inputs[0]) : nullptr;
        if (test == nullptr || test->op != "IsNaN" || test->inputs[0] != node.inputs[2] ||
            !carries(node.inputs[2], stack)) {
            return false;
        }
        const HostTensor& fill = term(node.inputs[1]).constant;
        bool is_zero = bool(fill);
        b_.spend(fill ? fill.elements() / 64 : 0);
        for (std::int64_t index = 0, count = fill ? fill.elements() : 0; is_zero && index < count; ++index) {
            is_zero = fill.get(index) == 0;
        }
        return is_zero;
    }

    /// With the weights on the left.
    Term from_weights(const Product& second) {
        steps_ = 0;
        Stack weights = source_of({second.left}, false).stack;
        const NodeProto* node = producer(weights.name);
        const bool is_guarded = node != nullptr && is_nan_guard(*node, weights);
        if (is_guarded) {
            weights = source_of({weights.named(node->inputs[2])}, false).stack;
            node = producer(weights.name);
        }
        if (node == nullptr || node->op != "Softmax" ||
            element_count(batch_of(weights)) != element_count(batch_of(second.result))) {
            return {};
        }
        NodeReader softmax = reader_of(*node);
        if (softmax_axes(softmax) != Axes{weights.columns} || !find_scores({weights.named(node->inputs[0])})) {
            return {};
        }
        const Scaled query = source_of({first_.left}, true), key = source_of({first_.right.transposed()}, true);
        const Stack value = source_of({second.right}, false).stack;
        const auto scale = static_cast<float>(scale_ * query.factor * key.factor);
        if (!std::isnormal(scale) ||
            std::max(size(key.stack, key.stack.columns), size(value, value.columns)) > most_channels) {
            return {};
        }
        AttentionOperands operands{matrices(query.stack, first_.left, first_.result),
                                   matrices(key.stack, first_.right, first_.result),
                                   matrices(value, second.right, second.result),
                                   {},
                                   {.scale = scale, .zeroes_masked_rows = is_guarded}};
        for (const Bias& bias : biases_) {
            operands.biases.push_back(matrices(bias));
        }
        const Term y = attend(b_, operands);
        const Order order = second.result.order(y.rank());
        Order back(order.size());
        for (std::size_t axis = 0; axis < order.size(); ++axis) {
            back[order[axis]] = axis;
        }
        return b_.transpose(y, back);
    }

    /// Follows the softmax's input back to the first product. On success it has noted that, the scale and the biases.
    bool find_scores(const Scaled& from) {
        const auto [scores, factor] = source_of(from, true);
        const NodeProto* node = producer(scores.name);
        if (node == nullptr || !std::isnormal(static_cast<float>(factor))) {
            return false;
        }
        if (const std::optional<Product> product = as_product(*node)) {
            first_ = product->result.rows == scores.rows ? *product : product->transposed();
            scale_ = factor;
            return first_.result.rows == scores.rows && first_.result.columns == scores.columns;
        }
        const auto continues_in = [&, scores = scores, factor = factor](std::size_t input, const Bias& bias) {
            const bool found =
                carries(node->inputs[input], scores) && find_scores({scores.named(node->inputs[input]), factor});
            biases_.insert(biases_.end(), found ? 1 : 0, bias);
            return found;
        };
        if (node->op == "Add") {
            return continues_in(0, {scores, node->inputs[1], factor}) ||
                   continues_in(1, {scores, node->inputs[0], factor});
        }
        if (node->op == "Sub") {
            return continues_in(0, {scores, node->inputs[1], -factor});
        }
        if (node->op == "Where") {
            const double yes = number(node->inputs[1]).value_or(0), no = number(node->inputs[2]).value_or(0);
            return std::min(yes, no) * factor <= absorbing_fill &&
                   continues_in(yes < no ? 2 : 1, {scores, node->inputs[0], factor, std::pair(yes, no)});
        }
        return false;
    }

    /// `source` has the matrices of a product's `operand`.
    Matrices matrices(const Stack& source, const Stack& operand, const Stack& result) {
        const Term x = as_plain_view(term(source.name));
        return {b_.transpose(x, source.order(x.rank())), batch_of(operand), batch_of(result)};
    }

    Matrices matrices(const Bias& bias) {
        const Term& given = term(bias.name);
        const Term x = as_plain_view(bias.fills         ? b_.select(given, scalar(bias.fills->first * bias.factor),
                                                                    scalar(bias.fills->second * bias.factor))
                                     : bias.factor == 1 ? given
                                                        : b_.times(given, bias.factor));
        Shape shape = x.shape;
        shape.insert(shape.begin(), term(bias.scores.name).rank() - x.rank(), 1);
        return {b_.transpose(b_.reshape(x, shape), bias.scores.order(shape.size())), bias.scores.batch_of(shape),
                batch_of(bias.scores)};
    }

    const AttentionFinder& finder_;
    Builder& b_;
    int steps_ = 0;
    Product first_;
    double scale_ = 1;
    std::vector<Bias> biases_;
};

Term AttentionFinder::fused(const NodeProto& node) {
    if (node.outputs.size() != 1) {
        return {};
    }
    producers_[node.outputs[0]] = &node;
    return Search(*this).run(node);
}

} // namespace convoy::net::onnx
