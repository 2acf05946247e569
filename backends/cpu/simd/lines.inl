// Softmax and reductions, down the columns of a tile in the exact order or along its rows in a quicker one.

/// Gives every lane the combination of all.
template <BinaryKind Kind> HWY_INLINE Lanes across_lanes(Lanes values) {
    CONVOY_IN_REGISTERS
    for (int step = lanes / 2; step > 0; step /= 2) {
        const auto partners = hn::Xor(hn::Iota(integers, 0), hn::Set(integers, step));
        values = combined(Kind, values, hn::TableLookupLanes(values, hn::IndicesFromVec(floats, partners)));
    }
    return values;
}

/// For x up to zero. It gives zero in place of a denormal, which would slow down what reads it.
HWY_INLINE Lanes quick_exp(Lanes x) {
    const Lanes shift = splat(integer_shift + 127);
    const Lanes shifted = fused(x, splat(0x1.715476p0F), shift);
    const Lanes twos = shifted - shift;
    const Lanes rest = fused(twos, splat(-0x1.7f7d1cp-20F), fused(twos, splat(-0x1.62e4p-1F), x));
    const Lanes power = shifted_into_exponent(shifted);
    return hn::IfThenZeroElse(x < splat(-80), fused(expm1_near_zero(rest), power, power));
}

// A NaN need not win the search for the highest value, since it reaches the sum in any case.

template <bool Fast> HWY_INLINE void softmax_vector(Strip target, Strip source, std::int64_t rows, std::int64_t count) {
    Lanes highest = splat(-INFINITY);
    for (std::int64_t row = 0; row < rows; ++row) {
        highest = hn::Max(highest, load_first(source[row], count));
    }
    Lanes sum = splat(0);
    for (std::int64_t row = 0; row < rows; ++row) {
        const Lanes lowered = load_first(source[row], count) - highest;
        const Lanes power = Fast ? quick_exp(lowered) : exp(lowered);
        store_first(power, target[row], count);
        sum = sum + power;
    }
    const Lanes share = divide(splat(1), sum);
    for (std::int64_t row = 0; row < rows; ++row) {
        const Lanes power = load_first(target[row], count);
        store_first(Fast ? power * share : divide(power, sum), target[row], count);
    }
}

void softmax_columns(const SoftmaxWork& work) {
    const auto [rows, columns] = work.size;
    for (std::int64_t column = 0; column < columns; column += lanes) {
        const Strip target{work.target.data + column, work.target.stride};
        const Strip source{work.source.data + column, work.source.stride};
        work.fast ? softmax_vector<true>(target, source, rows, columns - column)
                  : softmax_vector<false>(target, source, rows, columns - column);
    }
}

/// The last vector overlaps the one before it, so it is read first and written last.
HWY_INLINE void softmax_row(float* target, const float* source, std::int64_t length) {
    const std::int64_t last = length - lanes;
    const Lanes ending = hn::LoadU(floats, source + last);
    Lanes highest = ending;
    for (std::int64_t index = 0; index < last; index += lanes) {
        highest = hn::Max(highest, hn::LoadU(floats, source + index));
    }
    highest = hn::MaxOfLanes(floats, highest);
    const Lanes last_powers = quick_exp(ending - highest);
    Lanes sum = hn::IfThenZeroElse(hn::FirstN(floats, -length & (lanes - 1)), last_powers);
    for (std::int64_t index = 0; index < last; index += lanes) {
        const Lanes powers = quick_exp(hn::LoadU(floats, source + index) - highest);
        hn::StoreU(powers, floats, target + index);
        sum = sum + powers;
    }
    const Lanes share = divide(splat(1), hn::SumOfLanes(floats, sum));
    for (std::int64_t index = 0; index < last; index += lanes) {
        hn::StoreU(hn::LoadU(floats, target + index) * share, floats, target + index);
    }
    hn::StoreU(last_powers * share, floats, target + last);
}

void softmax_rows(const SoftmaxWork& work) {
    for (std::int64_t row = 0; row < work.size.pixels; ++row) {
        softmax_row(work.target[row], work.source[row], work.size.channels);
    }
}

/// Independent totals, which hide the latency of each one's chain.
constexpr int fold_vectors = 4;

template <BinaryKind Kind, bool Squares> struct Fold {
    HWY_INLINE static Lanes term(Lanes values) { return Squares ? values * values : values; }

    template <int Vectors> HWY_INLINE static void down(const FoldWork& work, std::int64_t column, std::int64_t count) {
        Lanes totals[Vectors];
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            totals[vector] = load_first(work.totals + column + vector * lanes, count);
        }
        for (std::int64_t row = 0; row < work.size.pixels; ++row) {
            CONVOY_IN_REGISTERS
            for (int vector = 0; vector < Vectors; ++vector) {
                const Lanes values = load_first(work.values[row] + column + vector * lanes, count);
                totals[vector] = combined(Kind, totals[vector], term(values));
            }
        }
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            store_first(totals[vector], work.totals + column + vector * lanes, count);
        }
    }

    static void columns(const FoldWork& work) {
        std::int64_t column = 0;
        for (; column + fold_vectors * lanes <= work.size.channels; column += fold_vectors * lanes) {
            down<fold_vectors>(work, column, lanes);
        }
        for (; column < work.size.channels; column += lanes) {
            down<1>(work, column, work.size.channels - column);
        }
    }

    static void rows(const FoldWork& work) {
        const std::int64_t length = work.size.channels;
        const Lanes neutral = hn::Set(floats, work.neutral);
        for (std::int64_t row = 0; row < work.size.pixels; ++row) {
            const float* values = work.values[row];
            Lanes even = hn::InsertLane(neutral, 0, work.totals[row]);
            Lanes odd = neutral;
            std::int64_t index = 0;
            for (; index + 2 * lanes <= length; index += 2 * lanes) {
                even = combined(Kind, even, term(hn::LoadU(floats, values + index)));
                odd = combined(Kind, odd, term(hn::LoadU(floats, values + index + lanes)));
            }
            for (; index < length; index += lanes) {
                const Lanes rest = term(load_first(values + index, length - index));
                odd = combined(Kind, odd, select(hn::FirstN(floats, length - index), rest, neutral));
            }
            work.totals[row] = hn::GetLane(across_lanes<Kind>(combined(Kind, even, odd)));
        }
    }
};

template <bool Rows> void fold(const FoldWork& work) {
    const auto run = [&]<class Rule>(Rule /*rule*/) { Rows ? Rule::rows(work) : Rule::columns(work); };
    switch (work.kind) {
    case BinaryKind::multiply: return run(Fold<BinaryKind::multiply, false>());
    case BinaryKind::minimum: return run(Fold<BinaryKind::minimum, false>());
    case BinaryKind::maximum: return run(Fold<BinaryKind::maximum, false>());
    default: return work.squares ? run(Fold<BinaryKind::add, true>()) : run(Fold<BinaryKind::add, false>());
    }
}
