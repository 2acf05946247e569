// The float32 exp, log and erf that every backend shares, written once for scalars and for SIMD vectors.
//
// Include it inside a namespace that defines CONVOY_LANES_FUNCTION, the type Lanes with + - * and <, and: splat, fused,
// divide, select, abs, floor, shifted_into_exponent (bits << 23), biased_exponent (bits >> 23, as a number) and
// mantissa (the same fraction with the exponent of 1).

/// Next to this a float's last bit is worth 1, so adding it rounds to a whole number that can be read from the bits.
constexpr float integer_shift = 0x1.8p23F;

/// For whole numbers from -126 to 127.
CONVOY_LANES_FUNCTION Lanes power_of_two(Lanes exponent) {
    return shifted_into_exponent(exponent + splat(integer_shift + 127));
}

/// Taylor series, for |x| up to ln(2) / 2.
CONVOY_LANES_FUNCTION Lanes expm1_near_zero(Lanes x) {
    Lanes sum = fused(x, splat(1.0F / 5040), splat(1.0F / 720));
    sum = fused(x, sum, splat(1.0F / 120));
    sum = fused(x, sum, splat(1.0F / 24));
    sum = fused(x, sum, splat(1.0F / 6));
    sum = fused(x, sum, splat(0.5F));
    return fused(x * x, sum, x);
}

CONVOY_LANES_FUNCTION Lanes exp(Lanes x) {
    x = select(x < splat(-105), splat(-105), select(splat(90) < x, splat(90), x));
    const Lanes twos = fused(x, splat(0x1.715476p0F), splat(integer_shift)) - splat(integer_shift);
    const Lanes rest = fused(twos, splat(-0x1.7f7d1cp-20F), fused(twos, splat(-0x1.62e4p-1F), x));
    // Scaling in two steps reaches both denormals and infinity.
    const Lanes half = floor(twos * splat(0.5F));
    return (expm1_near_zero(rest) + splat(1)) * power_of_two(half) * power_of_two(twos - half);
}

CONVOY_LANES_FUNCTION Lanes expm1(Lanes x) {
    return select(abs(x) < splat(0.34F), expm1_near_zero(x), exp(x) - splat(1));
}

/// For x from -0.3 to 1, as 2 atanh(x / (2 + x)).
CONVOY_LANES_FUNCTION Lanes log1p(Lanes x) {
    const Lanes ratio = divide(x, fused(x, splat(0.5F), splat(1)));
    const Lanes square = ratio * ratio * splat(0.25F);
    Lanes sum = splat(1.0F / 15);
    CONVOY_UNROLL
    for (int power = 13; power > 1; power -= 2) {
        sum = fused(square, sum, splat(1.0F / static_cast<float>(power)));
    }
    return fused(ratio * square, sum, ratio);
}

CONVOY_LANES_FUNCTION Lanes log(Lanes x) {
    const auto tiny = x < splat(0x1p-100F);
    const Lanes normal = select(tiny, x * splat(0x1p64F), x);
    const auto high = splat(0x1.6a09e6p0F) < mantissa(normal);
    const Lanes fraction = mantissa(normal) * select(high, splat(0.5F), splat(1));
    const Lanes twos =
        biased_exponent(normal) - select(tiny, splat(191), splat(127)) + select(high, splat(1), splat(0));
    const Lanes result = fused(twos, splat(0x1.62e43p-1F), log1p(fraction - splat(1)));
    const Lanes not_positive = select(x < splat(0), splat(NAN), splat(-INFINITY));
    return select(x < splat(INFINITY), select(splat(0) < x, result, not_positive), abs(x));
}

CONVOY_LANES_FUNCTION Lanes erf(Lanes x) {
    // Below 1, the Taylor series. Term n is (-1)^n x^(2n+1) / (n! (2n+1)).
    const Lanes minus_square = splat(0) - x * x;
    Lanes series = splat(0);
    float factorial = 3628800;
    CONVOY_UNROLL
    for (int n = 10; n >= 0; --n) {
        series = fused(minus_square, series, splat(0x1.20dd76p0F / (factorial * static_cast<float>(2 * n + 1))));
        factorial /= static_cast<float>(n > 0 ? n : 1);
    }
    // Beyond, Hastings's approximation, within 1.5e-7.
    const Lanes t = divide(splat(1), fused(abs(x), splat(0.3275911F), splat(1)));
    Lanes tail = fused(t, splat(1.061405429F), splat(-1.453152027F));
    tail = fused(t, tail, splat(1.421413741F));
    tail = fused(t, tail, splat(-0.284496736F));
    tail = fused(t, tail, splat(0.254829592F));
    const Lanes magnitude = splat(1) - t * tail * exp(minus_square);
    return select(abs(x) < splat(1), x * series, select(x < splat(0), splat(0) - magnitude, magnitude));
}
