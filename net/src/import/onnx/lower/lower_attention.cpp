// The attention op on stacks of matrices, ONNX's Attention, and Trilu, with which exporters make causal masks.

#include "import/onnx/lower/attention.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net::onnx {
namespace {

const Order swap_heads_and_tokens = {0, 1, 3, 2, 4};

Shape followed_by(Shape shape, const Shape& more) {
    shape.insert(shape.end(), more.begin(), more.end());
    return shape;
}

/// As [1, members, heads, rows, columns], where the members or the heads may broadcast. Streams join along the first
/// axis, whatever the model's own batch.
Term by_heads(Builder& b, const Matrices& matrices, std::int64_t heads) {
    const auto& [x, batch, whole] = matrices;
    const Shape matrix(x.shape.end() - 2, x.shape.end());
    const std::int64_t count = element_count(batch), members = element_count(whole) / heads;
    const auto shaped = [&](const Term& from, std::int64_t own_members, std::int64_t own_heads) {
        return b.reshape(as_plain_view(from), followed_by({1, own_members, own_heads}, matrix));
    };
    if (count == 1) {
        return shaped(x, 1, 1);
    }
    const std::int64_t own_heads = whole.back() == heads ? batch.back() : heads;
    if (count == members * own_heads || (whole.back() == heads && count == own_heads)) {
        return shaped(x, count / own_heads, own_heads);
    }
    Shape wanted = whole;
    wanted.back() = whole.back() == heads ? own_heads : whole.back();
    return shaped(b.expand(b.reshape(x, followed_by(batch, matrix)), followed_by(wanted, matrix)), members, own_heads);
}

/// The inputs are [1, members, heads, rows, columns], and so is the result.
Term apply_attention(Builder& b, std::vector<Term> inputs, const AttentionOptions& options) {
    for (Term& operand : std::span(inputs).first(Attention::first_bias)) {
        operand = b.transpose(operand, swap_heads_and_tokens);
    }
    while (inputs.size() > Attention::first_bias + Attention::max_biases) {
        inputs.end()[-2] = b.plus(inputs.end()[-2], inputs.back());
        inputs.pop_back();
    }
    return b.transpose(b.apply(Attention(options), inputs), swap_heads_and_tokens);
}

/// An input as [batch, heads, tokens, channels].
Term with_heads(Builder& b, NodeReader& node, std::size_t input, std::string_view heads_name) {
    const Term x = as_plain_view(node.input(input));
    require((x.rank() == 3 || x.rank() == 4) && x.rank() == node.input(0).rank(),
            "its query, key and value must all have three axes or all four, unlike ", to_string(x.shape));
    if (x.rank() == 4) {
        require(node.integer(heads_name, x.shape[1]) == x.shape[1], "its ", heads_name, " does not suit ",
                to_string(x.shape));
        return x;
    }
    const std::int64_t heads = node.integer(heads_name);
    require(heads >= 1 && x.shape[2] % heads == 0, "its ", heads_name, " does not divide the channels of ",
            to_string(x.shape));
    return b.transpose(b.reshape(x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads}), {0, 2, 1, 3});
}

Term after_past(Builder& b, const Term& past, const Term& x) {
    require(!past || past.rank() == 4, "its past ", to_string(past.shape), " does not have four axes");
    return past ? b.concat({past, x}, 2) : x;
}

Term mask_bias(Builder& b, NodeReader& node, std::int64_t keys) {
    const Term& mask = node.input(3);
    require(mask.rank() <= 4, "its attn_mask ", to_string(mask.shape), " has over four axes");
    Term bias = mask.type == ElementType::boolean ? b.select(mask, scalar(0), scalar(-HUGE_VAL)) : b.as_real(mask);
    // From opset 24 on a short mask leaves the last keys out, even where it could broadcast.
    if (bias.rank() > 0 && bias.shape.back() < keys && (node.opset() >= 24 || bias.shape.back() != 1)) {
        Shape rest = bias.shape;
        rest.back() = keys - rest.back();
        return b.concat({bias, b.expand(scalar(-HUGE_VAL), rest)}, bias.rank() - 1);
    }
    return bias;
}

/// A matrix that is true where `keeps(column - row)`.
template <class Test> Term diagonals(Builder& b, std::int64_t rows, std::int64_t columns, const Test& keeps) {
    Term mask = b.zeros({rows, columns}, ElementType::boolean);
    for (std::int64_t index = 0; index < rows * columns; ++index) {
        store(mask, index, std::int64_t{keeps(index % columns - index / columns)});
    }
    return mask;
}

/// What a causal mask and a sliding window add to the scores. Unset if there is neither.
Term band_bias(Builder& b, NodeReader& node, std::int64_t queries, std::int64_t keys, std::int64_t past) {
    const std::int64_t left = node.integer("left_window_size", -1), window = node.integer("right_window_size", -1);
    require(std::min(left, window) >= -1, "a window's size is below -1");
    const std::int64_t right = node.integer("is_causal", 0) != 0 ? 0 : window;
    if (left < 0 && right < 0) {
        return {};
    }
    const auto allows = [&](std::int64_t ahead) {
        return (right < 0 || ahead - past <= right) && (left < 0 || past - ahead <= left);
    };
    return b.select(diagonals(b, queries, keys, allows), scalar(0), scalar(-HUGE_VAL));
}

} // namespace

Term as_plain_view(const Term& x) {
    return x.constant ? x : Term{.shape = x.shape, .type = x.type, .value = x.value, .is_view = true};
}

Term attend(Builder& b, const AttentionOperands& operands) {
    const Shape& batch = operands.value.whole;
    const std::int64_t heads = batch.empty() ? 1 : batch.back();
    // The queries give the op its batch and its heads, so they do not broadcast.
    std::vector<Term> inputs = {
        b.expand(by_heads(b, operands.query, heads), {element_count(batch) / heads, heads, 1, 1}),
        by_heads(b, operands.key, heads), by_heads(b, operands.value, heads)};
    for (const Matrices& bias : operands.biases) {
        inputs.push_back(by_heads(b, bias, heads));
    }
    const Term y = apply_attention(b, std::move(inputs), operands.options);
    return b.reshape(y, followed_by(batch, {y.shape[3], y.shape[4]}));
}

Term attention(Builder& b, NodeReader& node) {
    if (node.real("softcap", 0) != 0) {
        unsupported("softcap");
    }
    if (node.optional(6)) {
        unsupported("nonpad_kv_seqlen");
    }
    // Softmax is always in float32, and the scores as an output are refused.
    node.ignore({"softmax_precision", "qk_matmul_output_mode"});
    const Term& past = node.optional(4);
    require(bool(past) == bool(node.optional(5)), "it has only one of past_key and past_value");
    const Term query = with_heads(b, node, 0, "q_num_heads");
    const Term key = after_past(b, past, with_heads(b, node, 1, "kv_num_heads"));
    const Term value = after_past(b, node.optional(5), with_heads(b, node, 2, "kv_num_heads"));
    node.more_outputs = {key, value};

    std::vector<Term> inputs = {query, key, value, node.optional(3) ? mask_bias(b, node, key.shape[2]) : Term(),
                                band_bias(b, node, query.shape[2], key.shape[2], past ? past.shape[2] : 0)};
    std::erase_if(inputs, [](const Term& input) { return !input; });
    for (Term& input : inputs) {
        input = b.reshape(as_plain_view(input), followed_by(Shape(5 - input.rank(), 1), input.shape));
    }
    const std::optional<float> scale = node.has("scale") ? std::optional(node.real("scale", 1)) : std::nullopt;
    const Term y = apply_attention(b, std::move(inputs), {.scale = scale, .zeroes_masked_rows = true});
    const Shape shape(y.shape.begin() + 1, y.shape.end());
    return node.input(0).rank() == 4
               ? b.reshape(y, shape)
               : b.reshape(b.transpose(y, swap_heads_and_tokens), {shape[0], shape[2], shape[1] * shape[3]});
}

Term triangle(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    require(x.rank() >= 2, to_string(x.shape), " holds no matrix");
    require(!node.optional(1) || node.input(1).elements() == 1, "its k is not a single value");
    const std::int64_t first = node.optional(1) ? node.known_integers(1, "k")[0] : 0;
    const bool upper = node.integer("upper", 1) != 0;
    const auto keeps = [&](std::int64_t diagonal) { return upper ? diagonal >= first : diagonal <= first; };
    return b.select(diagonals(b, x.shape[x.rank() - 2], x.shape.back(), keeps), x, scalar(0, x.type));
}

} // namespace convoy::net::onnx
