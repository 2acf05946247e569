#include "ops/table/attention_case.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cases {
namespace {

/// The element at that index, whose last axes are the array's. Axes of size 1 broadcast.
double broadcast_at(const Array& array, std::initializer_list<std::int64_t> index) {
    std::int64_t position = 0;
    const std::int64_t* at = index.end() - array.shape.size();
    for (const std::int64_t size : array.shape) {
        position = position * size + *at++ % size;
    }
    return array.values[position];
}

struct Query {
    std::int64_t outer, inner, token, head;
};

/// A query's softmax. Each estimate's errors are shares of its value.
std::vector<Estimate> weights_of(const AttentionLayer& layer, const std::vector<Array>& inputs, const Query& query) {
    const auto [outer, inner, token, head] = query;
    const double scale = layer.options.scale.value_or(static_cast<float>(1 / std::sqrt(layer.key_channels)));
    std::vector<Estimate> weights;
    double highest = -infinity, total = 0;
    for (std::int64_t key = 0; key < layer.keys; ++key) {
        double score = 0, magnitude = 0;
        for (std::int64_t channel = 0; channel < layer.key_channels; ++channel) {
            const double product =
                broadcast_at(inputs[0], {outer, inner, token, head, channel}) * scale *
                broadcast_at(inputs[1], {outer, inner, key, head / (layer.heads / layer.key_heads), channel});
            score += product;
            magnitude += std::abs(product);
        }
        double error = static_cast<double>(layer.key_channels + 2) * magnitude;
        for (const Array& bias : std::span(inputs).subspan(3)) {
            score += broadcast_at(bias, {outer, inner, head, token, key});
            error += std::abs(score);
        }
        weights.push_back({score, error, magnitude});
        highest = std::max(highest, score);
    }
    for (Estimate& weight : weights) {
        const double exponent = weight.value - (highest == -infinity ? 0 : highest);
        // Besides the score's own error: the differences from each highest score so far, and their exponentials.
        const double rescalings = static_cast<double>(layer.keys) / 16 + 2;
        weight.accumulation = exponent == -infinity ? 0 : weight.accumulation - 2 * exponent + 4 * rescalings;
        total += weight.value = std::exp(exponent);
    }
    for (Estimate& weight : weights) {
        weight.value /= total == 0 && layer.options.zeroes_masked_rows ? 1 : total;
    }
    return weights;
}

Estimate output_of(const AttentionLayer& layer, const Array& values, const std::vector<Estimate>& weights,
                   const Query& query, std::int64_t channel) {
    const auto value = [&](std::int64_t key) {
        return broadcast_at(values,
                            {query.outer, query.inner, key, query.head / (layer.heads / layer.key_heads), channel});
    };
    Estimate result;
    for (std::int64_t key = 0; key < layer.keys; ++key) {
        result.value += weights[key].value * value(key);
    }
    for (std::int64_t key = 0; key < layer.keys; ++key) {
        // A weight that is off moves the result towards its value. One that is rounded, to a subnormal float16 at
        // worst, is not rounded in the total.
        const Estimate& weight = weights[key];
        const double pull = weight.value * std::abs(value(key) - result.value);
        const double term = weight.value * std::abs(value(key));
        result.accumulation += weight.accumulation * pull +
                               static_cast<double>(layer.keys + 2) * (term + weight.value * std::abs(result.value));
        result.factors += weight.factors * pull + term;
        result.intermediates += term / 2 + (weight.value > 0 ? 0x1p-15 * std::abs(value(key)) : 0);
    }
    return result;
}

} // namespace

Case attention_case(const AttentionLayer& layer) {
    const auto shape = [](Shape batch, std::int64_t tokens, std::int64_t heads, std::int64_t channels) {
        batch.insert(batch.end(), {tokens, heads, channels});
        return batch;
    };
    Case made{.op = std::make_shared<Attention>(layer.options),
              .inputs = {{shape(layer.batch, layer.queries, layer.heads, layer.key_channels)},
                         {shape(layer.key_batch, layer.keys, layer.key_heads, layer.key_channels)},
                         {shape(layer.key_batch, layer.keys, layer.key_heads, layer.value_channels)}},
              .always_rounds = true};
    made.inputs[0].fill = made.inputs[1].fill = uniform(2, 2);
    made.name = text("attention ", shape_name(made.inputs[0].shape), " on ", shape_name(made.inputs[2].shape));
    for (const Shape& bias : layer.biases) {
        made.name += " plus " + shape_name(bias);
        made.inputs.push_back({bias, Role::bias, [](Random& random, bool whole) {
                                   return random.chance(0.2) ? -infinity : uniform(4, 4)(random, whole);
                               }});
    }
    made.name += layer.options.zeroes_masked_rows ? " guarded" : "";
    made.oracle = [=](const std::vector<Array>& inputs, bool /*whole*/) {
        Expected expected{shape(layer.batch, layer.queries, layer.heads, layer.value_channels)};
        for (std::int64_t row = 0; row < element_count(layer.batch) * layer.queries * layer.heads; ++row) {
            const std::int64_t token = row / layer.heads, member = token / layer.queries;
            const Query query{member / layer.batch.back(), member % layer.batch.back(), token % layer.queries,
                              row % layer.heads};
            const std::vector<Estimate> weights = weights_of(layer, inputs, query);
            for (std::int64_t channel = 0; channel < layer.value_channels; ++channel) {
                expected.elements.push_back(output_of(layer, inputs[2], weights, query, channel));
            }
        }
        return std::vector{expected};
    };
    return made;
}

std::vector<Case> attention_cases() {
    constexpr AttentionOptions guarded{.zeroes_masked_rows = true};
    const std::vector<AttentionLayer> layers = {
        {{1, 1}, 2, 70, 135, 32, 64},
        {{2, 1}, 2, 33, 64, 64, 64},
        {{2, 2}, 2, 49, 49, 32, 32, {{2, 49, 49}, {2, 1, 49, 49}}},
        {{1, 1}, 1, 17, 67, 128, 128},
        {{1, 1}, 2, 9, 40, 80, 72, {{9, 40}}},
        {{1, 1}, 1, 5, 66, 136, 130},
        {{1, 1}, 1, 131, 9, 16, 24, {}, {.scale = -0.5F}},
        {{1, 1}, 1, 3, 333, 8, 8, {}, {.scale = 4.0F}},
        {{2}, 3, 7, 5, 3, 5},
        {{1}, 1, 1, 1, 1, 1},
        {{0}, 2, 3, 4, 8, 8},
        // Heads and members of the batch that share their keys.
        {{2, 3}, 6, 10, 13, 8, 16, {{2, 1, 1, 1, 13}}, {}, 2, {2, 1}},
        {{3}, 4, 6, 11, 24, 8, {{3, 4, 6, 11}}, {}, 1, {1}},
        // Rows that are wholly masked.
        {{1, 2}, 2, 40, 70, 8, 8, {{40, 1}}},
        {{1, 2}, 2, 40, 70, 8, 8, {{40, 1}, {70}}, guarded},
    };
    std::vector<Case> cases(layers.size());
    std::ranges::transform(layers, cases.begin(), attention_case);

    // The first blocks of keys are masked, and the later ones are not.
    Case late = attention_case({{1, 1}, 1, 20, 150, 8, 8, {{150}}});
    late.name += " masked at first";
    late.inputs[3].fill = [count = std::make_shared<int>()](Random& /*random*/, bool /*whole*/) {
        return (*count)++ % 150 < 130 ? -infinity : 0;
    };
    cases.push_back(late);
    return cases;
}

} // namespace convoy::cases
