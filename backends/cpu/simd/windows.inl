// Pooling and weighted resampling.

/// Vectors of one pixel that are worked on side by side, to hide the latency of each one's chain.
constexpr int window_vectors = 4;

template <bool Maximum> HWY_INLINE Lanes pooled(Lanes result, Lanes next) {
    return Maximum ? greater_of(result, next) : result + next;
}

template <bool Maximum, int Vectors>
HWY_INLINE void pool_vectors(const PoolWork& work, std::int64_t channel, std::int64_t count) {
    const Lanes start = splat(Maximum ? -INFINITY : 0);
    Lanes results[Vectors];
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        results[vector] = start;
    }
    for (std::int32_t row = 0; row < work.rows; ++row) {
        Lanes of_row[Vectors];
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            of_row[vector] = Maximum ? results[vector] : start;
        }
        for (std::int32_t column = 0; column < work.columns; ++column) {
            const float* cell = work.first_cell + row * work.row_step + column * work.column_step + channel;
            CONVOY_IN_REGISTERS
            for (int vector = 0; vector < Vectors; ++vector) {
                of_row[vector] = pooled<Maximum>(of_row[vector], load_first(cell + vector * lanes, count));
            }
        }
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            results[vector] = Maximum ? of_row[vector] : results[vector] + of_row[vector];
        }
    }
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        const Lanes result = Maximum ? results[vector] : divide(results[vector], hn::Set(floats, work.divisor));
        store_first(result, work.target + channel + vector * lanes, count);
    }
}

template <bool Maximum> HWY_INLINE void pool_channels(const PoolWork& work) {
    std::int64_t channel = 0;
    for (; channel + window_vectors * lanes <= work.channels; channel += window_vectors * lanes) {
        pool_vectors<Maximum, window_vectors>(work, channel, lanes);
    }
    if (channel + 2 * lanes <= work.channels) {
        pool_vectors<Maximum, 2>(work, channel, lanes);
        channel += 2 * lanes;
    }
    for (; channel < work.channels; channel += lanes) {
        pool_vectors<Maximum, 1>(work, channel, work.channels - channel);
    }
}

void pool(const PoolWork& work) { work.takes_maximum ? pool_channels<true>(work) : pool_channels<false>(work); }

template <int Vectors> HWY_INLINE void blend_vectors(const BlendWork& work, std::int64_t channel, std::int64_t count) {
    Lanes results[Vectors];
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        results[vector] = splat(0);
    }
    const float* const* cell = work.cells;
    for (std::int32_t row = 0; row < work.rows; ++row) {
        Lanes of_row[Vectors];
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            of_row[vector] = splat(0);
        }
        for (std::int32_t column = 0; column < work.columns; ++column, ++cell) {
            CONVOY_IN_REGISTERS
            for (int vector = 0; vector < Vectors; ++vector) {
                of_row[vector] = fused(load_first(*cell + channel + vector * lanes, count),
                                       hn::Set(floats, work.column_weights[column]), of_row[vector]);
            }
        }
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            results[vector] = fused(of_row[vector], hn::Set(floats, work.row_weights[row]), results[vector]);
        }
    }
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        store_first(results[vector], work.target + channel + vector * lanes, count);
    }
}

void blend(const BlendWork& work) {
    std::int64_t channel = 0;
    for (; channel + window_vectors * lanes <= work.channels; channel += window_vectors * lanes) {
        blend_vectors<window_vectors>(work, channel, lanes);
    }
    for (; channel < work.channels; channel += lanes) {
        blend_vectors<1>(work, channel, work.channels - channel);
    }
}
