// Every activation, written once for scalars and for SIMD vectors.
//
// Include it inside a namespace that defines CONVOY_LANES_FUNCTION, the type Lanes with + - * and <, and: splat, fused,
// divide, select, abs, floor, ceil, sqrt, and exp, expm1, log, log1p and erf (see float_functions.inl).
// Comparing and selecting, rather than min and max, passes NaN on and fixes the sign of zero.

CONVOY_LANES_FUNCTION Lanes at_least(Lanes x, Lanes low) { return select(x < low, low, x); }
CONVOY_LANES_FUNCTION Lanes at_most(Lanes x, Lanes high) { return select(high < x, high, x); }
CONVOY_LANES_FUNCTION Lanes unit_ramp(Lanes x, Lanes slope, Lanes offset) {
    return at_most(at_least(fused(x, slope, offset), splat(0)), splat(1));
}

/// `numerator * sigmoid(x)`
CONVOY_LANES_FUNCTION Lanes gated(Lanes numerator, Lanes x) { return divide(numerator, splat(1) + exp(splat(0) - x)); }

CONVOY_LANES_FUNCTION Lanes tanh(Lanes x) {
    const Lanes grown = expm1(at_most(abs(x), splat(20)) * splat(2));
    const Lanes magnitude = divide(grown, grown + splat(2));
    return select(x < splat(0), splat(0) - magnitude, magnitude);
}

CONVOY_LANES_FUNCTION Lanes mish(Lanes x) {
    const Lanes power = exp(at_most(x, splat(20)));
    const Lanes grown = power * (power + splat(2));
    return x * divide(grown, grown + splat(2));
}

CONVOY_LANES_FUNCTION Lanes elu(Lanes x, Lanes alpha) { return select(x < splat(0), alpha * expm1(x), x); }

CONVOY_LANES_FUNCTION Lanes gelu_tanh(Lanes x) {
    return gated(x, x * fused(x * x, splat(1.5957691216057308 * 0.044715), splat(1.5957691216057308)));
}

#define CONVOY_ACTIVATION_CASE(kind, formula)                                                                          \
    case ActivationKind::kind:                                                                                         \
        CONVOY_UNROLL                                                                                                  \
        for (Lanes & x : values) {                                                                                     \
            x = formula;                                                                                               \
        }                                                                                                              \
        break

/// Takes several values so that they share the branch.
template <int Count> CONVOY_LANES_FUNCTION void activate(Lanes (&values)[Count], const Activation& activation) {
    const Lanes alpha = splat(activation.alpha);
    const Lanes beta = splat(activation.beta);
    switch (activation.kind) {
    case ActivationKind::identity:
        break;
        CONVOY_ACTIVATION_CASE(relu, at_least(x, splat(0)));
        CONVOY_ACTIVATION_CASE(leaky_relu, select(x < splat(0), x * alpha, x));
        CONVOY_ACTIVATION_CASE(clip, at_most(at_least(x, alpha), beta));
        CONVOY_ACTIVATION_CASE(affine, fused(x, alpha, beta));
        CONVOY_ACTIVATION_CASE(ramp, fused(x, alpha, at_least(x, splat(0))));
        CONVOY_ACTIVATION_CASE(hard_sigmoid, unit_ramp(x, alpha, beta));
        CONVOY_ACTIVATION_CASE(hard_swish, unit_ramp(x, splat(1.0 / 6), splat(0.5)) * x);
        CONVOY_ACTIVATION_CASE(hard_mish, unit_ramp(x, splat(0.5), splat(1)) * x);
        CONVOY_ACTIVATION_CASE(abs, abs(x));
        CONVOY_ACTIVATION_CASE(floor, floor(x));
        CONVOY_ACTIVATION_CASE(ceil, ceil(x));
        CONVOY_ACTIVATION_CASE(sqrt, sqrt(x));
        CONVOY_ACTIVATION_CASE(reciprocal, divide(splat(1), x));
        CONVOY_ACTIVATION_CASE(sigmoid, gated(splat(1), x));
        CONVOY_ACTIVATION_CASE(tanh, tanh(x));
        CONVOY_ACTIVATION_CASE(swish, gated(x, x));
        CONVOY_ACTIVATION_CASE(mish, mish(x));
        CONVOY_ACTIVATION_CASE(softplus, at_least(x, splat(0)) + log1p(exp(splat(0) - abs(x))));
        CONVOY_ACTIVATION_CASE(elu, elu(x, alpha));
        CONVOY_ACTIVATION_CASE(selu, elu(x, alpha) * beta);
        CONVOY_ACTIVATION_CASE(gelu, splat(0.5) * x * (splat(1) + erf(x * splat(0.7071067811865476))));
        CONVOY_ACTIVATION_CASE(gelu_tanh, gelu_tanh(x));
        CONVOY_ACTIVATION_CASE(erf, erf(x));
        CONVOY_ACTIVATION_CASE(exp, exp(x));
        CONVOY_ACTIVATION_CASE(log, log(x));
    }
}

#undef CONVOY_ACTIVATION_CASE
