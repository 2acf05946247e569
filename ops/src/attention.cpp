#include <convoy/ops/attention.hpp>

#include "activation_checks.hpp"
#include "broadcast_batches.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

constexpr const char* op_name = Attention::op_name;

std::int64_t tokens(const TensorDesc& x) { return x.shape[x.rank() - 3]; }
std::int64_t heads(const TensorDesc& x) { return x.shape[x.rank() - 2]; }
std::int64_t channels(const TensorDesc& x) { return x.shape.back(); }

/// The shape that the axes before the tokens broadcast to.
Shape batch_of(Descs operands) {
    Shape batch(operands[0].rank() - 3, 1);
    for (const TensorDesc& operand : operands) {
        for (std::size_t axis = 0; axis < batch.size(); ++axis) {
            const std::int64_t size = operand.shape[axis];
            require(size == 1 || batch[axis] == 1 || size == batch[axis], op_name, ": the batches of the query ",
                    operands[0], ", the key ", operands[1], " and the value ", operands[2], " differ");
            batch[axis] = size == 1 ? batch[axis] : size;
        }
    }
    return batch;
}

} // namespace

std::vector<TensorDesc> Attention::outputs(Descs inputs) const {
    require(inputs.size() >= first_bias && inputs.size() <= first_bias + max_biases, op_name,
            ": it takes a query, a key, a value and up to ", max_biases, " biases, not ", inputs.size(), " inputs");
    require(std::isfinite(options().scale.value_or(1)), op_name, ": the scale is not finite");
    const TensorDesc &query = inputs[0], &key = inputs[1], &value = inputs[2];
    require_floating(op_name, query);
    for (const TensorDesc& operand : inputs.first(first_bias)) {
        require_same_dtype(op_name, query, operand);
        require(operand.rank() == 4 || operand.rank() == 5, op_name, ": ", operand,
                " is not one or two axes of a batch, then tokens, heads and channels");
        require(operand.rank() == query.rank(), op_name, ": ", query, " and ", operand, " differ in rank");
        const auto [least, most] = std::minmax({tokens(operand), heads(operand), channels(operand)});
        require(least >= 1 && most <= max_extent, op_name, ": the tokens, heads and channels of ", operand,
                " must number from 1 to ", max_extent);
        require(heads(query) % heads(operand) == 0, op_name, ": the heads of ", operand,
                " do not divide those of the query ", query);
    }
    require(channels(key) == channels(query), op_name, ": the query ", query, " and the key ", key,
            " differ in their channels");
    require(tokens(key) == tokens(value), op_name, ": the key ", key, " and the value ", value,
            " differ in their tokens");

    Shape shape = batch_of(inputs.first(first_bias));
    Shape scores = shape;
    scores.insert(scores.end(), {heads(query), tokens(query), tokens(key)});
    element_count(scores);
    for (const TensorDesc& bias : inputs.subspan(first_bias)) {
        require_floating(op_name, bias);
        require(bias.rank() <= scores.size() &&
                    std::equal(bias.shape.rbegin(), bias.shape.rend(), scores.rbegin(),
                               [](std::int64_t own, std::int64_t size) { return own == 1 || own == size; }),
                op_name, ": the bias ", bias, " does not broadcast to the scores ", to_string(scores));
    }
    shape.insert(shape.end(), {tokens(query), heads(query), channels(value)});
    return {TensorDesc::contiguous(query.dtype, std::move(shape))};
}

void Attention::check_options(Descs inputs, const PlanOptions& options) const {
    for (const TensorDesc& input : inputs) {
        require_reproducible(op_name, ActivationKind::exp, input.dtype, options);
    }
}

bool Attention::batches(Descs inputs, const std::vector<bool>& is_shared) const {
    return batches_by_broadcasting(*this, inputs, is_shared);
}

std::int64_t Attention::flops(Descs inputs) const {
    const double scores = static_cast<double>(element_count(batch_of(inputs.first(first_bias)))) *
                          static_cast<double>(heads(inputs[0]) * tokens(inputs[0])) *
                          static_cast<double>(tokens(inputs[1]));
    const auto each = static_cast<double>(2 * (channels(inputs[0]) + channels(inputs[2])) + 4);
    return static_cast<std::int64_t>(std::min(scores * each, 0x1p62));
}

} // namespace convoy
