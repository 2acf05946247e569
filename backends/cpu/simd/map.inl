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
