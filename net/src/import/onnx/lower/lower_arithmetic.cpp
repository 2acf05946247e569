// Elementwise ops and reductions.

#include "import/onnx/lower/lowering.hpp"

#include <convoy/ops/softmax.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace convoy::net::onnx {
namespace {

using Kind = ActivationKind;
constexpr float infinity = std::numeric_limits<float>::infinity();

template <Kind Function> Term activation(Builder& b, NodeReader& node) { return b.activate(node.input(0), Function); }

template <BinaryKind Operation> Term binary(Builder& b, NodeReader& node) {
    return b.binary(Operation, node.input(0), node.input(1));
}

template <BinaryKind Operation> Term variadic(Builder& b, NodeReader& node) {
    Term result = node.input(0);
    for (std::size_t index = 1; index < node.input_count(); ++index) {
        result = b.binary(Operation, result, node.input(index));
    }
    return result;
}

template <PointwiseKind Function, std::size_t First = 0> Term pointwise(Builder& b, NodeReader& node) {
    return b.pointwise(Function, {node.input(First), node.input(1 - First)});
}

/// Detectors of rotated boxes take these of a few angles, which needs no kernel of its own.
template <bool Cosine> Term sine(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    if (x.constant) {
        return b.fold(x.type, {x}, [](auto values) { return Cosine ? std::cos(values[0]) : std::sin(values[0]); });
    }
    constexpr double pi = std::numbers::pi;
    const Term turns = b.activate(b.activate(x, {Kind::affine, float(0.5 / pi), 0.5F}), Kind::floor);
    // The first part of a turn has few bits, so its multiples are exact.
    Term angle = b.minus(b.minus(x, b.times(turns, 6.28125)), b.times(turns, 2 * pi - 6.28125));
    // The angle within a quarter turn of zero whose sine is the answer.
    if (Cosine) {
        angle = b.activate(b.activate(angle, Kind::abs), {Kind::affine, -1, float(pi / 2)});
    } else {
        angle = b.binary(BinaryKind::minimum, angle, b.minus(scalar(pi), angle));
        angle = b.binary(BinaryKind::maximum, angle, b.minus(scalar(-pi), angle));
    }
    // Taylor's series up to the power 11, from the inside out.
    const Term square = b.times(angle, angle);
    Term series = scalar(1);
    for (int power = 11; power > 1; power -= 2) {
        series = b.activate(b.times(square, series), {Kind::affine, -1.0F / float(power * (power - 1)), 1});
    }
    return b.times(angle, series);
}

Term negation(Builder& b, const Term& x) { return b.pointwise(PointwiseKind::equal, {x, scalar(0, x.type)}); }

Term magnitude(Builder& b, const Term& x) {
    if (x.constant && x.is_integer()) {
        return b.select(b.less(x, scalar(0, x.type)), b.times(x, -1), x);
    }
    return b.activate(x, Kind::abs);
}

Term sign(Builder& b, NodeReader& node) {
    const Term &x = node.input(0), zero = scalar(0, x.type);
    return b.select(b.less(zero, x), scalar(1, x.type), b.select(b.less(x, zero), scalar(-1, x.type), x));
}

/// Halves go to the even neighbour.
Term nearest_whole(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const Term below = b.activate(x, Kind::floor), rest = b.minus(x, below), half = scalar(0.5);
    const Term halved = b.times(below, 0.5);
    const Term is_odd = b.less(b.activate(halved, Kind::floor), halved);
    return b.plus(
        below, b.cast(b.select(b.pointwise(PointwiseKind::equal, {rest, half}), is_odd, b.less(half, rest)), x.type));
}

Term clip(Builder& b, NodeReader& node) {
    Term x = node.input(0);
    const Term &low = node.optional(1), &high = node.optional(2);
    const auto is_number = [](const Term& bound) { return !bound || (bound.constant && bound.elements() == 1); };
    if (!x.is_integer() && is_number(low) && is_number(high)) {
        const float most = x.type == ElementType::float64 ? infinity : std::numeric_limits<float>::max();
        return b.activate(x, {Kind::clip, low ? float(low.constant.get(0)) : node.real("min", -most),
                              high ? float(high.constant.get(0)) : node.real("max", most)});
    }
    x = low ? b.binary(BinaryKind::maximum, x, low) : x;
    return high ? b.binary(BinaryKind::minimum, x, high) : x;
}

Term celu(Builder& b, NodeReader& node) {
    const float alpha = node.real("alpha", 1);
    const Term &x = node.input(0), scaled = b.over(x, scalar(alpha));
    if (alpha > 0) {
        return b.activate(scaled, {Kind::selu, 1, alpha});
    }
    return b.select(b.less(x, scalar(0)), b.times(b.minus(b.activate(scaled, Kind::exp), scalar(1)), alpha), x);
}

Term swish(Builder& b, NodeReader& node) {
    return b.times(node.input(0), b.activate(b.times(node.input(0), node.real("alpha", 1)), Kind::sigmoid));
}

Term modulo(Builder& b, NodeReader& node) {
    const bool truncates = node.integer("fmod", 0) != 0;
    return b.fold(node.input(0).type, {node.known(0, "dividend"), node.known(1, "divisor")}, [&](auto values) {
        auto rest = values[0];
        const auto divisor = values[1];
        if constexpr (std::is_integral_v<decltype(rest)>) {
            require(divisor != 0, "it divides an integer by zero");
            rest = divisor == -1 ? 0 : rest % divisor;
        } else {
            rest = std::fmod(rest, divisor);
        }
        return !truncates && rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
    });
}

Term cast(Builder& b, NodeReader& node, ElementType type) {
    node.ignore({"saturate", "round_mode"}); // Of the 8-bit floats.
    stored_bytes(type);
    return b.cast(node.input(0), type);
}

Term dropout(Builder& b, NodeReader& node) {
    node.ignore({"ratio", "seed"});
    const Term& ratio = node.optional(1);
    const auto is_zero = [](const Term& x) { return x.constant && x.elements() == 1 && x.constant.get(0) == 0; };
    if (node.optional(2) && !is_zero(node.input(2)) && !is_zero(ratio)) {
        unsupported("training mode");
    }
    if (node.output_count() > 1) {
        node.more_outputs = {b.expand(scalar(1, ElementType::boolean), node.input(0).shape)};
    }
    return node.input(0);
}

/// Drops the axes unless the node keeps them.
Term reduced(Builder& b, NodeReader& node, const Term& result, const Axes& axes) {
    Shape shape = result.shape;
    if (node.integer("keepdims", 1) == 0) {
        std::for_each(axes.rbegin(), axes.rend(),
                      [&](std::size_t axis) { shape.erase(shape.begin() + std::ptrdiff_t(axis)); });
    }
    return b.reshape(result, shape);
}

using Reduction = Term (*)(Builder&, const Term&, const Axes&);

template <Reduction Function> Term reduction(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    Axes axes = axes_of(node.integers_from(1, "axes").value_or(Shape()), x.rank());
    std::ranges::sort(axes);
    if (node.integer("noop_with_empty_axes", 0) == 0 && axes.empty()) {
        axes = axes_from(0, x.rank());
    }
    return reduced(b, node, Function(b, x, axes), axes);
}

template <ReduceKind Function> Term plain(Builder& b, const Term& x, const Axes& axes) {
    return b.reduce(x, {Function, axes});
}
constexpr Reduction sum = plain<ReduceKind::sum>, maximum = plain<ReduceKind::maximum>;

Term sum_of_squares(Builder& b, const Term& x, const Axes& axes) { return sum(b, b.times(x, x), axes); }
Term l1_norm(Builder& b, const Term& x, const Axes& axes) { return sum(b, magnitude(b, x), axes); }

Term log_of_sum(Builder& b, const Term& x, const Axes& axes) {
    return b.cast(b.activate(sum(b, b.as_real(x), axes), Kind::log), x.type);
}

Term l2_norm(Builder& b, const Term& x, const Axes& axes) {
    if (x.constant || x.is_integer()) {
        return b.cast(b.activate(sum_of_squares(b, b.cast(x, ElementType::float64), axes), Kind::sqrt), x.type);
    }
    const Term root = b.reduce(x, {ReduceKind::root_mean_square, axes});
    return b.times(root, std::sqrt(static_cast<double>(x.elements()) / static_cast<double>(root.elements())));
}

Term log_sum_exp(Builder& b, const Term& x, const Axes& axes) {
    if (x.is_integer()) {
        return b.cast(log_sum_exp(b, b.as_real(x), axes), x.type);
    }
    // An infinite maximum would give NaN.
    const Term peak = maximum(b, x, axes);
    const Term shift = b.select(b.less(magnitude(b, peak), scalar(infinity)), peak, scalar(0, x.type));
    return b.plus(log_of_sum(b, b.activate(b.minus(x, shift), Kind::exp), axes), shift);
}

template <ReduceKind Extreme> Term index_of(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::size_t axis = axis_of(node.integer("axis", 0), x.rank());
    Shape line(x.rank() - axis, 1);
    line[0] = x.shape[axis];
    require(line[0] >= 1 && line[0] <= max_extent, "it cannot choose among ", line[0], " values");
    const Term indices = b.zeros(line, ElementType::int64);
    std::ranges::generate(indices.integers(), [next = std::int64_t{0}]() mutable { return next++; });
    const bool last = node.integer("select_last_index", 0) != 0;
    const Term hits = b.pointwise(PointwiseKind::equal, {x, b.reduce(x, {Extreme, {axis}})});
    const Term marked = b.select(hits, indices, scalar(last ? 0 : double(line[0] - 1), ElementType::int64));
    return reduced(b, node, b.reduce(marked, {last ? ReduceKind::maximum : ReduceKind::minimum, {axis}}), {axis});
}

/// Each step adds what lies twice as far back as in the step before.
Term running_sum(Builder& b, NodeReader& node) {
    Term x = node.input(0);
    const Shape named = node.known_integers(1, "axis");
    require(named.size() == 1, "it has ", named.size(), " axes");
    const std::size_t axis = axis_of(named[0], x.rank());
    const std::int64_t size = x.shape[axis], direction = node.integer("reverse", 0) != 0 ? 1 : -1;
    require(size <= max_extent, "axis ", axis, " of ", to_string(x.shape), " is too large");
    const auto shifted = [&](std::int64_t distance) {
        b.spend(size);
        return b.resample(x, {{axis, AxisSampling::range(size, direction * distance, size)}}, scalar(0, x.type));
    };
    x = node.integer("exclusive", 0) != 0 && x.elements() > 0 ? shifted(1) : x;
    for (std::int64_t distance = 1; distance < size && x.elements() > 0; distance *= 2) {
        x = b.plus(x, shifted(distance));
    }
    return x;
}

Term softmax(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const Axes axes = softmax_axes(node);
    Shape shape = x.shape;
    if (axes.size() > 1) {
        shape.resize(axes[0]);
        shape.push_back(product(x.shape, axes[0], x.rank()));
    }
    return b.reshape(b.apply(Softmax({axes[0]}), {b.reshape(x, shape)}), x.shape);
}

Term log_softmax(Builder& b, NodeReader& node) {
    const Axes axes = softmax_axes(node);
    const Term shifted = b.minus(node.input(0), maximum(b, node.input(0), axes));
    // The peak's 1 stays out of the sum, where it would swallow a small rest. Softplus of log is log(1 + x).
    const Term peaks = b.cast(b.pointwise(PointwiseKind::equal, {shifted, scalar(0)}), ElementType::float32);
    const Term rest =
        b.plus(sum(b, b.minus(b.activate(shifted, Kind::exp), peaks), axes), b.minus(sum(b, peaks, axes), scalar(1)));
    return b.minus(shifted, b.activate(b.activate(rest, Kind::log), Kind::softplus));
}

Term lp_norm(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::int64_t order = node.integer("p", 2);
    require(order == 1 || order == 2, "its p is ", order, " but must be 1 or 2");
    const Term norm = (order == 1 ? l1_norm : l2_norm)(b, x, {axis_of(node.integer("axis", -1), x.rank())});
    return b.over(x, b.select(norm, norm, scalar(1)));
}

} // namespace

std::vector<Lowering> arithmetic_lowerings() {
    using B = Builder&;
    using N = NodeReader&;
    return {
        {"Add", binary<BinaryKind::add>},
        {"Sub", binary<BinaryKind::subtract>},
        {"Mul", binary<BinaryKind::multiply>},
        {"Div", binary<BinaryKind::divide>},
        {"PRelu", binary<BinaryKind::prelu>},
        {"And", binary<BinaryKind::minimum>},
        {"Or", binary<BinaryKind::maximum>},
        {"Sum", variadic<BinaryKind::add>},
        {"Min", variadic<BinaryKind::minimum>},
        {"Max", variadic<BinaryKind::maximum>},
        {"Mean", [](B b, N n) { return b.over(variadic<BinaryKind::add>(b, n), scalar(double(n.input_count()))); }},
        {"Pow", pointwise<PointwiseKind::power>},
        {"Equal", pointwise<PointwiseKind::equal>},
        {"Less", pointwise<PointwiseKind::less>},
        {"Greater", pointwise<PointwiseKind::less, 1>},
        {"LessOrEqual", pointwise<PointwiseKind::less_or_equal>},
        {"GreaterOrEqual", pointwise<PointwiseKind::less_or_equal, 1>},
        {"Xor", [](B b, N n) { return negation(b, pointwise<PointwiseKind::equal>(b, n)); }},
        {"Not", [](B b, N n) { return negation(b, n.input(0)); }},
        {"IsNaN",
         [](B b, N n) {
             return negation(b, b.pointwise(PointwiseKind::equal, {n.input(0), n.input(0)}));
         }},
        {"Where", [](B b, N n) { return b.select(n.input(0), n.input(1), n.input(2)); }},
        {"Neg", [](B b, N n) { return b.times(n.input(0), -1); }},
        {"Abs", [](B b, N n) { return magnitude(b, n.input(0)); }},
        {"Sign", sign},
        {"Clip", clip},
        {"Mod", modulo},
        {"Round", nearest_whole},
        {"Sin", sine<false>},
        {"Cos", sine<true>},
        {"Cast", [](B b, N n) { return cast(b, n, ElementType(std::clamp<std::int64_t>(n.integer("to"), 0, 999))); }},
        {"CastLike", [](B b, N n) { return cast(b, n, n.input(1).type); }},
        {"Identity", [](B /*b*/, N n) { return n.input(0); }},
        {"Dropout", dropout},

        {"Relu", activation<Kind::relu>},
        {"Sigmoid", activation<Kind::sigmoid>},
        {"Tanh", activation<Kind::tanh>},
        {"HardSwish", activation<Kind::hard_swish>},
        {"Mish", activation<Kind::mish>},
        {"Softplus", activation<Kind::softplus>},
        {"Erf", [](B b, N n) { return b.cast(b.activate(b.as_real(n.input(0)), Kind::erf), n.input(0).type); }},
        {"Exp", activation<Kind::exp>},
        {"Log", activation<Kind::log>},
        {"Sqrt", activation<Kind::sqrt>},
        {"Reciprocal", activation<Kind::reciprocal>},
        {"Floor", activation<Kind::floor>},
        {"Ceil", activation<Kind::ceil>},
        {"LeakyRelu",
         [](B b, N n) {
             return b.activate(n.input(0), {Kind::leaky_relu, n.real("alpha", 0.01F)});
         }},
        {"Elu",
         [](B b, N n) {
             return b.activate(n.input(0), {Kind::elu, n.real("alpha", 1)});
         }},
        {"Selu",
         [](B b, N n) {
             return b.activate(n.input(0), {Kind::selu, n.real("alpha", 1.67326319F), n.real("gamma", 1.05070102F)});
         }},
        {"HardSigmoid",
         [](B b, N n) {
             return b.activate(n.input(0), {Kind::hard_sigmoid, n.real("alpha", 0.2F), n.real("beta", 0.5F)});
         }},
        {"Gelu",
         [](B b, N n) {
             return b.activate(n.input(0),
                               n.choice("approximate", {"none", "tanh"}) == "tanh" ? Kind::gelu_tanh : Kind::gelu);
         }},
        {"Softsign", [](B b, N n) { return b.over(n.input(0), b.plus(magnitude(b, n.input(0)), scalar(1))); }},
        {"ThresholdedRelu",
         [](B b, N n) { return b.select(b.less(scalar(n.real("alpha", 1)), n.input(0)), n.input(0), scalar(0)); }},
        {"Celu", celu},
        {"Swish", swish},

        {"ReduceSum", reduction<sum>},
        {"ReduceMean", reduction<plain<ReduceKind::mean>>},
        {"ReduceMax", reduction<maximum>},
        {"ReduceMin", reduction<plain<ReduceKind::minimum>>},
        {"ReduceProd", reduction<plain<ReduceKind::product>>},
        {"ReduceSumSquare", reduction<sum_of_squares>},
        {"ReduceL1", reduction<l1_norm>},
        {"ReduceL2", reduction<l2_norm>},
        {"ReduceLogSum", reduction<log_of_sum>},
        {"ReduceLogSumExp", reduction<log_sum_exp>},
        {"CumSum", running_sum},
        {"ArgMax", index_of<ReduceKind::maximum>},
        {"ArgMin", index_of<ReduceKind::minimum>},
        {"Softmax", softmax},
        {"LogSoftmax", log_softmax},
        {"LpNormalization", lp_norm},
    };
}

} // namespace convoy::net::onnx
