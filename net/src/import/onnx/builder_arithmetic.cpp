#include "import/onnx/builder.hpp"

#include "graph/arithmetic.hpp"

#include <convoy/ops/pointwise.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net::onnx {
namespace {

bool all_constant(const std::vector<Term>& operands) {
    return std::ranges::all_of(operands, [](const Term& operand) { return bool(operand.constant); });
}

/// The value of a constant of one element that leaves the shape of `other` as it is.
std::optional<double> scalar_beside(const Term& x, const Term& other) {
    return x.constant && x.elements() == 1 && x.rank() <= other.rank() ? std::optional(x.constant.get(0))
                                                                       : std::nullopt;
}

double raised(double base, double exponent) { return std::pow(base, exponent); }

std::int64_t raised(std::int64_t base, std::int64_t exponent) {
    std::int64_t result = exponent < 0 && base != 1 && base != -1 ? 0 : 1;
    for (; exponent != 0; exponent /= 2, base = combined(BinaryKind::multiply, base, base)) {
        result = exponent % 2 != 0 ? combined(BinaryKind::multiply, result, base) : result;
    }
    return result;
}

template <class Number> Number evaluated(PointwiseKind kind, std::span<Number> values) {
    switch (kind) {
    case PointwiseKind::power: return raised(values[0], values[1]);
    case PointwiseKind::equal: return values[0] == values[1];
    case PointwiseKind::less: return values[0] < values[1];
    case PointwiseKind::less_or_equal: return values[0] <= values[1];
    case PointwiseKind::select: break;
    }
    return values[values[0] != 0 ? 1 : 2];
}

/// Nothing for the activations that no model applies to a constant that it needs at load.
std::optional<double> activated(double x, const Activation& activation) {
    switch (activation.kind) {
    case ActivationKind::relu: return std::max(x, 0.0);
    case ActivationKind::clip: return std::min<double>(std::max<double>(x, activation.alpha), activation.beta);
    case ActivationKind::abs: return std::abs(x);
    case ActivationKind::floor: return std::floor(x);
    case ActivationKind::ceil: return std::ceil(x);
    case ActivationKind::sqrt: return std::sqrt(x);
    case ActivationKind::reciprocal: return 1 / x;
    case ActivationKind::sigmoid: return 1 / (1 + std::exp(-x));
    case ActivationKind::tanh: return std::tanh(x);
    case ActivationKind::exp: return std::exp(x);
    case ActivationKind::log: return std::log(x);
    default: return std::nullopt;
    }
}

} // namespace

Term Builder::add_in_frame(const std::shared_ptr<const Op>& op, std::vector<Term> operands) {
    Shape shape;
    for (const Term& operand : operands) {
        shape = broadcast_shape(shape, operand.shape);
    }
    std::optional<Frame> frame;
    for (const Term& operand : operands) {
        frame = !frame && operand.shape == shape ? frame_of(operand) : frame;
    }
    if (frame) {
        std::ranges::transform(operands, operands.begin(), [&](const Term& x) { return into(*frame, x); });
    }
    Term result = add(op, operands);
    if (const auto gated = result.value ? as_gated_activation(*this, result) : std::nullopt) {
        result.value = graph_.activate(name_, gated->first, gated->second);
    }
    return frame ? out_of(*frame, result) : result;
}

Term Builder::binary(BinaryKind kind, const Term& a, const Term& b) {
    if (a.constant && b.constant) {
        return fold(a.type, {a, b}, [&](auto values) { return combined(kind, values[0], values[1]); });
    }
    if (const std::optional<double> number = scalar_beside(b, a)) {
        if (*number == 1 && (kind == BinaryKind::multiply || kind == BinaryKind::divide)) {
            return a;
        }
        if (kind == BinaryKind::prelu) {
            return activate(a, {ActivationKind::leaky_relu, static_cast<float>(*number)});
        }
    }
    if (kind == BinaryKind::divide && a.is_integer()) {
        return integer_quotient(a, b);
    }
    return add_in_frame(std::make_shared<const Binary>(kind), {a, b});
}

/// A division may run as a product with the reciprocal, which can fall just short of a whole quotient. So this takes
/// the nearest whole number, and steps back where that is too large.
Term Builder::integer_quotient(const Term& dividend, const Term& divisor) {
    const Term a = as_real(dividend), b = as_real(divisor);
    const Term whole = activate(a, ActivationKind::abs), part = activate(b, ActivationKind::abs);
    const Term nearest = activate(plus(over(whole, part), scalar(0.5)), ActivationKind::floor);
    const Term size = minus(nearest, less(whole, times(nearest, part)));
    Term result = select(less(times(a, b), scalar(0)), minus(scalar(0), size), size);
    if (result.constant) {
        return zeros(result.shape, dividend.type);
    }
    result.type = dividend.type;
    return result;
}

/// Products and roots are quicker and closer than the general formula.
Term Builder::power(const Term& base, const Term& exponent) {
    const double number = scalar_beside(exponent, base).value_or(0);
    if (number == 1 || number == 2 || number == 3 || number == 4) {
        return number == 1 ? base : times(base, power(base, scalar(number - 1)));
    }
    const Term real = cast(base, ElementType::float32);
    if (number == 0.5 || number == -1) {
        return cast(activate(real, number == -1 ? ActivationKind::reciprocal : ActivationKind::sqrt), base.type);
    }
    if (base.is_integer()) {
        unsupported("a power of integers that are computed at run time");
    }
    return add_in_frame(std::make_shared<const Pointwise>(PointwiseKind::power), {base, exponent});
}

Term Builder::pointwise(PointwiseKind kind, const std::vector<Term>& operands) {
    const ElementType type =
        is_comparison(kind) ? ElementType::boolean : operands[kind == PointwiseKind::select ? 1 : 0].type;
    if (all_constant(operands)) {
        return fold(type, operands, [&](auto values) { return evaluated(kind, values); });
    }
    if (kind == PointwiseKind::power) {
        return power(operands[0], operands[1]);
    }
    Term result = add_in_frame(std::make_shared<const Pointwise>(kind), operands);
    if (result.constant) {
        return zeros(result.shape, type);
    }
    result.type = type;
    return result;
}

Term Builder::activate(const Term& x, Activation activation) {
    if (x.constant && activated(0, activation)) {
        return fold(x.type, {x}, [&](auto values) { return activated(double(values[0]), activation).value(); });
    }
    return add_in_frame(std::make_shared<const Activate>(activation), {x});
}

Term Builder::cast(const Term& x, ElementType type) {
    if (type == x.type) {
        return x;
    }
    if (x.constant) {
        if (type == ElementType::float16 || type == ElementType::bfloat16) {
            const HostTensor reals = cast(x, ElementType::float32).constant;
            spend(x.elements());
            const DType narrow = type == ElementType::float16 ? DType::float16 : DType::bfloat16;
            return constant_term(reals.converted(narrow).converted(DType::float32), type);
        }
        const bool widens = type == ElementType::float32 && x.constant.dtype() == DType::float32;
        return widens ? constant_term(x.constant, type) : fold(type, {x}, [](auto values) { return values[0]; });
    }
    Term result = x;
    if (type == ElementType::boolean) {
        result = select(x, scalar(1), scalar(0));
    } else if (held_as(type) == DType::int64 && !x.is_integer()) {
        result = select(less(x, scalar(0)), activate(x, ActivationKind::ceil), activate(x, ActivationKind::floor));
    }
    result.type = type;
    return result;
}

Term Builder::reduce(const Term& x, const ReduceOptions& options) {
    Shape shape = x.shape;
    for (const std::size_t axis : options.axes) {
        shape[axis] = 1;
    }
    if (x.constant) {
        return reduce_constant(x, options, shape);
    }
    if (shape == x.shape && options.kind != ReduceKind::root_mean_square) {
        return x;
    }
    if (const std::optional<Frame> frame = frame_of(x)) {
        ReduceOptions moved = options;
        std::ranges::transform(options.axes, moved.axes.begin(),
                               [&](std::size_t axis) { return frame->image_axis(axis); });
        std::ranges::sort(moved.axes);
        return out_of(*frame, reduce(into(*frame, x), moved));
    }
    const bool is_mean = options.kind == ReduceKind::mean;
    Term result;
    if (x.is_image() && (is_mean || options.kind == ReduceKind::maximum) && options.axes[0] >= 2) {
        const Size2d window(x.shape[2] / shape[2], x.shape[3] / shape[3]);
        result = apply(Pool2d({is_mean ? PoolKind::average : PoolKind::max, window, window}), {x});
    } else {
        result = apply(Reduce(options), {x});
    }
    return is_mean && x.is_integer() ? cast(cast(result, ElementType::float32), x.type) : result;
}

Term Builder::reduce_constant(const Term& x, const ReduceOptions& options, const Shape& shape) {
    using enum ReduceKind;
    const bool takes_root = options.kind == root_mean_square;
    const auto [kind, neutral] = options.kind == product   ? std::pair(BinaryKind::multiply, 1.0)
                                 : options.kind == minimum ? std::pair(BinaryKind::minimum, HUGE_VAL)
                                 : options.kind == maximum ? std::pair(BinaryKind::maximum, -HUGE_VAL)
                                                           : std::pair(BinaryKind::add, 0.0);
    const bool exact = x.is_integer() && !takes_root;
    const ElementType wide = exact ? ElementType::int64 : ElementType::float64;
    const Term values = takes_root ? power(cast(x, wide), scalar(2)) : cast(x, wide);
    const Term start = scalar(neutral, wide);
    if (exact && std::isinf(neutral)) {
        const auto [least, most] = integer_limits(x.type);
        store(start, 0, neutral < 0 ? least : most);
    }
    Term totals = fold(wide, {start, zeros(shape, wide)}, [](auto operands) { return operands[0]; });
    spend(x.elements());
    Walk walk = Walk::broadcasting(shape, x.shape);
    for (std::int64_t index = 0, count = x.elements(); index < count; ++index) {
        const std::int64_t line = walk.next();
        if (exact) {
            store(totals, line, combined(kind, totals.integers()[line], values.integers()[index]));
        } else {
            store(totals, line, combined(kind, totals.constant.get(line), values.constant.get(index)));
        }
    }
    if ((takes_root || options.kind == mean) && totals.elements() > 0) {
        const std::int64_t length = x.elements() / totals.elements();
        totals = over(totals, scalar(static_cast<double>(length), wide));
    }
    const Term result = takes_root ? activate(plus(totals, scalar(options.epsilon)), ActivationKind::sqrt) : totals;
    return fold(x.type, {result}, [](auto operands) { return operands[0]; });
}

} // namespace convoy::net::onnx
