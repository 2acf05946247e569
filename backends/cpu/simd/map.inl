// Elementwise arithmetic and activations.

HWY_INLINE Lanes combined(BinaryKind kind, Lanes a, Lanes b) {
    switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::divide: return divide(a, b);
    case BinaryKind::minimum: return select(hn::Or(b < a, hn::IsNaN(b)), b, a);
    case BinaryKind::maximum: return greater_of(a, b);
    case BinaryKind::prelu: break;
    }
    return select(a < splat(0), a * b, a);
}

HWY_INLINE Lanes load_operand(const MapOperand& operand, std::int64_t pixel, std::int64_t channel, std::int64_t count) {
    const float* values = operand.values[pixel];
    return operand.repeats ? hn::Set(floats, *values) : load_first(values + channel, count);
}

/// `count` is the number of values in each vector.
template <int Vectors>
HWY_INLINE void map_vectors(const MapWork& work, std::int64_t pixel, std::int64_t channel, std::int64_t count) {
    Lanes values[Vectors];
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        values[vector] = load_operand(work.a, pixel, channel + vector * lanes, count);
        if (work.b.values.data != nullptr) {
            values[vector] =
                combined(work.kind, values[vector], load_operand(work.b, pixel, channel + vector * lanes, count));
        }
    }
    if (!work.activation.is_identity()) {
        activate(values, work.activation);
    }
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        store_first(values[vector], work.target[pixel] + channel + vector * lanes, count);
    }
}

HWY_INLINE bool has_no_gaps(const MapOperand& operand, std::int64_t channels) {
    return operand.values.data == nullptr || operand.values.stride == (operand.repeats ? 0 : channels);
}

void map(const MapWork& given) {
    const MapWork work = given; // A copy cannot be changed by the stores, so it stays in registers.
    auto [pixels, channels] = work.size;
    if (work.target.stride == channels && has_no_gaps(work.a, channels) && has_no_gaps(work.b, channels)) {
        channels *= pixels;
        pixels = 1;
    }
    constexpr int together = 4;
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
        std::int64_t channel = 0;
        for (; channel + together * lanes <= channels; channel += together * lanes) {
            map_vectors<together>(work, pixel, channel, lanes);
        }
        for (; channel < channels; channel += lanes) {
            map_vectors<1>(work, pixel, channel, channels - channel);
        }
    }
}

template <Lanes (*Function)(Lanes)> HWY_INLINE void apply_in_place(float* values, std::int64_t count) {
    std::int64_t index = 0;
    for (; index + lanes <= count; index += lanes) {
        hn::StoreU(Function(hn::LoadU(floats, values + index)), floats, values + index);
    }
    if (index < count) {
        store_first(Function(load_first(values + index, count - index)), values + index, count - index);
    }
}

// These are within fast mode's bound but without exact mode's bits, in half the operations or fewer.

HWY_INLINE Lanes quick_swish_of(Lanes x) {
    const Lanes shift = splat(integer_shift + 127);
    // Below -88.4 the power of two is infinite, and the result rightly zero.
    const Lanes bounded = hn::Min(hn::Max(x, splat(-89)), splat(87));
    const Lanes shifted = fused(bounded, splat(-0x1.715476p0F), shift);
    const Lanes twos = shifted - shift;
    const Lanes rest = fused(twos, splat(-0x1.7f7d1cp-20F), hn::MulSub(twos, splat(-0x1.62e4p-1F), bounded));
    return divide(x, fused(expm1_near_zero(rest) + splat(1), shifted_into_exponent(shifted), splat(1)));
}

/// The coefficients are from the highest power down.
template <std::size_t Count> HWY_INLINE Lanes polynomial(Lanes x, const float (&coefficients)[Count]) {
    Lanes sum = splat(coefficients[0]);
    CONVOY_IN_REGISTERS
    for (std::size_t index = 1; index < Count; ++index) {
        sum = fused(sum, x, splat(coefficients[index]));
    }
    return sum;
}

/// The normal distribution's tail beyond |x| is two to the power of a polynomial. Both fits are minimax: the first is
/// within 8e-9 of the tail and falls for ever, and the second within 1e-7 of 2^x from -1/2 to 1/2.
HWY_INLINE Lanes quick_gelu_of(Lanes x) {
    const Lanes logarithm = polynomial(abs(x), {-2.8349009e-06F, 3.93775517e-05F, -0.000186179604F, -0.000136937801F,
                                                0.00706342189F, -0.0524961799F, -0.45920819F, -1.15110517F, -1});
    const Lanes shift = splat(integer_shift + 127);
    const Lanes shifted = logarithm + shift;
    const Lanes fraction = polynomial(logarithm - (shifted - shift),
                                      {0.00132647494F, 0.00967152044F, 0.0555073358F, 0.240222424F, 0.693147004F, 1});
    const Lanes tail = hn::IfThenZeroElse(logarithm < splat(-64), fraction * shifted_into_exponent(shifted));
    return x * select(x < splat(0), tail, splat(1) - tail);
}

void quick_swish(float* values, std::int64_t count) { apply_in_place<quick_swish_of>(values, count); }
void quick_gelu(float* values, std::int64_t count) { apply_in_place<quick_gelu_of>(values, count); }

QuickActivation quick_activation(ActivationKind kind) {
    return kind == ActivationKind::swish ? quick_swish : kind == ActivationKind::gelu ? quick_gelu : nullptr;
}
