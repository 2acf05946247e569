// Quick forms of the smooth activations. They keep fast mode's bound, without exact mode's bits, in half the operations
// or fewer. Several vectors go through each step together, since one alone would wait for every result.

#define CONVOY_FOR_SEVERAL(i)                                                                                          \
    CONVOY_IN_REGISTERS                                                                                                \
    for (int i = 0; i < Count; ++i) // NOLINT(bugprone-macro-parentheses): it is being declared

/// The highest power's coefficient comes first.
template <int Count, std::size_t Terms>
HWY_INLINE void polynomial(const Lanes (&x)[Count], const std::array<float, Terms>& coefficients,
                           Lanes (&sums)[Count]) {
    CONVOY_FOR_SEVERAL(i) { sums[i] = splat(coefficients[0]); }
    CONVOY_IN_REGISTERS
    for (std::size_t power = 1; power < Terms; ++power) {
        CONVOY_FOR_SEVERAL(i) { sums[i] = fused(sums[i], x[i], splat(coefficients[power])); }
    }
}

/// Replaces x with `exp(Sign * x) + addend`. The exponential is zero below -87.7, and infinite above 88.4.
template <int Sign, int Count> HWY_INLINE void quick_exp_plus(Lanes (&x)[Count], Lanes addend) {
    // A minimax fit, within a relative 1e-7 for up to ln(2) / 2 on each side of zero.
    constexpr std::array<float, 6> near_zero = {Sign * 0x1.0fa8p-7F, 0x1.573ab8p-5F,        Sign * 0x1.555a6cp-3F,
                                                0x1.fffdc4p-2F,      Sign * 0x1.fffff6p-1F, 1};
    const Lanes shift = splat(integer_shift + 127);
    Lanes shifted[Count], rest[Count];
    CONVOY_FOR_SEVERAL(i) {
        x[i] = hn::Min(hn::Max(x[i], splat(Sign > 0 ? -88 : -89)), splat(Sign > 0 ? 89 : 88));
        shifted[i] = fused(x[i], splat(Sign * 0x1.715476p0F), shift);
    }
    CONVOY_FOR_SEVERAL(i) { rest[i] = fused(shifted[i] - shift, splat(Sign * -0x1.62e43p-1F), x[i]); }
    polynomial(rest, near_zero, x);
    CONVOY_FOR_SEVERAL(i) { x[i] = fused(x[i], shifted_into_exponent(shifted[i]), addend); }
}

/// `max(x, 0) - |x| * tail`, where the normal distribution's tail beyond |x| is two to the power of a polynomial.
template <int Count> HWY_INLINE void quick_gelu(Lanes (&x)[Count]) {
    // Both fits are minimax. The first is within 8e-9 of the tail, and the second within 1e-7 of 2^x.
    constexpr std::array<float, 9> of_tail = {-2.8349009e-06F,  3.93775517e-05F, -0.000186179604F,
                                              -0.000136937801F, 0.00706342189F,  -0.0524961799F,
                                              -0.45920819F,     -1.15110517F,    -1};
    constexpr std::array<float, 6> power_of_two_near_zero = {0x1.5bba28p-10F, 0x1.3cea9p-7F,  0x1.c6b752p-5F,
                                                             0x1.ebf9bcp-3F,  0x1.62e42ap-1F, 1};
    const Lanes shift = splat(integer_shift + 127);
    Lanes magnitude[Count], twos[Count], shifted[Count], tail[Count];
    CONVOY_FOR_SEVERAL(i) { magnitude[i] = hn::Min(abs(x[i]), splat(9)); }
    polynomial(magnitude, of_tail, twos);
    CONVOY_FOR_SEVERAL(i) {
        shifted[i] = twos[i] + shift;
        twos[i] = twos[i] - (shifted[i] - shift);
    }
    polynomial(twos, power_of_two_near_zero, tail);
    CONVOY_FOR_SEVERAL(i) {
        // As a product, minus infinity gives NaN, which is what the definition gives.
        const Lanes rectified = x[i] * hn::IfThenZeroElse(x[i] < splat(0), splat(1));
        x[i] = hn::NegMulAdd(magnitude[i] * shifted_into_exponent(shifted[i]), tail[i], rectified);
    }
}

template <ActivationKind Kind, int Count> HWY_INLINE void activate_quickly(Lanes (&x)[Count]) {
    using enum ActivationKind;
    if constexpr (Kind == gelu) {
        return quick_gelu(x);
    }
    constexpr double root = 1.5957691216057308; // Of 8 / pi.
    Lanes powers[Count];
    CONVOY_FOR_SEVERAL(i) {
        const Lanes cubic = x[i] * fused(x[i] * x[i], splat(root * 0.044715), splat(root));
        powers[i] = Kind == gelu_tanh ? cubic : Kind == mish ? hn::Min(x[i], splat(20)) : x[i];
    }
    quick_exp_plus<Kind == mish ? 1 : -1>(powers, splat(Kind == mish ? 0 : 1));
    CONVOY_FOR_SEVERAL(i) {
        const Lanes grown = powers[i] * (powers[i] + splat(2));
        x[i] = Kind == mish ? x[i] * divide(grown, grown + splat(2)) : divide(x[i], powers[i]);
    }
}

/// `count` is the number of values in each vector.
template <ActivationKind Kind, int Count> HWY_INLINE void activate_vectors(float* values, std::int64_t count) {
    Lanes x[Count];
    CONVOY_FOR_SEVERAL(i) { x[i] = load_first(values + i * lanes, count); }
    activate_quickly<Kind>(x);
    CONVOY_FOR_SEVERAL(i) { store_first(x[i], values + i * lanes, count); }
}

template <ActivationKind Kind> void activate_in_place(float* values, std::int64_t count) {
    // A convolution's tile is a whole number of these.
    for (constexpr int group = tile_pixels * lanes; count >= group; count -= group, values += group) {
        activate_vectors<Kind, tile_pixels>(values, lanes);
    }
    for (; count > 0; count -= lanes, values += lanes) {
        activate_vectors<Kind, 1>(values, count);
    }
}

QuickActivation quick_activation(ActivationKind kind) {
    using enum ActivationKind;
    switch (kind) {
    case swish: return activate_in_place<swish>;
    case mish: return activate_in_place<mish>;
    case gelu: return activate_in_place<gelu>;
    case gelu_tanh: return activate_in_place<gelu_tanh>;
    default: return nullptr;
    }
}

#undef CONVOY_FOR_SEVERAL
