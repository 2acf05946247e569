// The functions of `Pointwise`, in the order of reference/elementwise/pointwise_formulas.hpp.

HWY_INLINE Lanes power(Lanes base, Lanes exponent) {
    const Lanes half = exponent * splat(0.5);
    const auto whole = floor(exponent) == exponent;
    const Lanes sign = hn::IfThenElseZero(hn::AndNot(floor(half) == half, whole), hn::And(base, splat(-0.0)));
    const Lanes result = hn::Xor(exp(exponent * log(abs(base))), sign);
    const auto undefined = hn::AndNot(whole, hn::And(base < splat(0), splat(-INFINITY) < base));
    const auto one = hn::Or(hn::Or(exponent == splat(0), base == splat(1)),
                            hn::And(base == splat(-1), abs(exponent) == splat(INFINITY)));
    return select(one, splat(1), select(undefined, splat(NAN), result));
}

HWY_INLINE Lanes pointwise_function(PointwiseKind kind, Lanes a, Lanes b, Lanes c) {
    switch (kind) {
    case PointwiseKind::power: return power(a, b);
    case PointwiseKind::equal: return hn::IfThenElseZero(a == b, splat(1));
    case PointwiseKind::less: return hn::IfThenElseZero(a < b, splat(1));
    case PointwiseKind::less_or_equal: return hn::IfThenElseZero(a <= b, splat(1));
    case PointwiseKind::select: break;
    }
    return select(a == splat(0), c, b);
}

void pointwise(const PointwiseWork& given) {
    const PointwiseWork work = given;
    const bool flat = has_no_gaps({work.target}, work.size.channels) && has_no_gaps(work.a, work.size.channels) &&
                      has_no_gaps(work.b, work.size.channels) && has_no_gaps(work.c, work.size.channels);
    const auto [rows, columns] = flat ? StripSize{1, work.size.pixels * work.size.channels} : work.size;
    for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < columns; column += lanes) {
            const std::int64_t count = columns - column;
            const Lanes result =
                pointwise_function(work.kind, load_operand(work.a, row, column, count),
                                   load_operand(work.b, row, column, count), load_operand(work.c, row, column, count));
            store_first(result, work.target[row] + column, count);
        }
    }
}
