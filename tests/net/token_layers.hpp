#pragma once

#include "net/frames.hpp"

#include <convoy/ops/reduce.hpp>

/// Layers on a value whose last axis has the channels, as a model's file writes them: in views and arithmetic.
namespace convoy::testing {

class TokenLayers {
public:
    explicit TokenLayers(Graph& graph) : graph_(graph) {}

    Value constant(const Shape& shape, float low = -1, float high = 1) {
        return graph_.constant(random_tensor(shape, static_cast<unsigned>(graph_.value_count()), low, high));
    }
    Value plus(Value a, Value b) { return graph_.binary("plus", BinaryKind::add, a, b); }
    Value times(Value a, Value b) { return graph_.binary("times", BinaryKind::multiply, a, b); }
    std::int64_t channels(Value x) const { return graph_.shape(x).back(); }

    /// [N, H * W, C]
    Value flattened(Value image) {
        const Shape shape = graph_.shape(image);
        return graph_.transpose("tokens", graph_.reshape("flat", image, {shape[0], shape[1], shape[2] * shape[3]}),
                                {0, 2, 1});
    }

    /// With the batch, the height and the width of `like`.
    Value as_image(Value x, const Shape& like) {
        return graph_.transpose("image", graph_.reshape("grid", x, {like[0], like[2], like[3], channels(x)}),
                                {0, 3, 1, 2});
    }

    Value linear(Value x, std::int64_t outputs) {
        Shape shape = graph_.shape(x);
        const float limit = 1 / std::sqrt(static_cast<float>(shape.back()));
        const Value row = as_image(x, {shape[0], 0, 1, element_count(shape) / shape[0] / shape.back()});
        const Value y = graph_.apply("linear", Conv2d(), {row, constant({outputs, shape.back(), 1, 1}, -limit, limit)});
        shape.back() = outputs;
        return plus(graph_.reshape("tokens", graph_.transpose("last", y, {0, 2, 3, 1}), shape), constant({outputs}));
    }

    Value norm(Value x) {
        const Reduce mean({ReduceKind::mean, {graph_.shape(x).size() - 1}});
        const Value centred = graph_.binary("centred", BinaryKind::subtract, x, graph_.apply("mean", mean, {x}));
        const Value variance = plus(graph_.apply("mean", mean, {times(centred, centred)}), constant({}, 0.1F, 0.2F));
        const Value unit =
            graph_.binary("norm", BinaryKind::divide, centred, graph_.activate("root", variance, ActivationKind::sqrt));
        const Value scaled = times(unit, constant({channels(x)}));
        return plus(scaled, constant({channels(x)}));
    }

    /// With its norm, a layer scale and the residual.
    Value mlp(Value x) {
        const Value hidden = graph_.activate("gelu", linear(norm(x), 2 * channels(x)), ActivationKind::gelu);
        const Value branch = linear(hidden, channels(x));
        return plus(x, times(branch, constant({channels(x)})));
    }

    Value rolled(Value x, std::size_t axis, std::int64_t cut) {
        const Value end = graph_.slice("end", x, axis, cut, graph_.shape(x)[axis] - cut);
        return graph_.concat("roll", {end, graph_.slice("start", x, axis, 0, cut)}, axis);
    }

    /// Swaps the middle two of [N, a, b, c, d, C], which cuts [N, H, W, C] into windows or joins them again.
    Value regrouped(Value x, const Shape& parts, const Shape& result) {
        return graph_.reshape("windows",
                              graph_.transpose("swap", graph_.reshape("parts", x, parts), {0, 1, 3, 2, 4, 5}), result);
    }

private:
    Graph& graph_;
};

} // namespace convoy::testing
