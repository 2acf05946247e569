// Attention for a tile of queries. Both products multiply vectors of queries by single values of keys or of values.

namespace attention {

using portable::AttentionTask;

/// The sums take 12 of AVX2's 16 registers, and 24 of the others' 32.
constexpr int tile_vectors = 3, tile_queries = tile_vectors * lanes;
constexpr int product_rows = HWY_TARGET == HWY_AVX2 ? 4 : 8;

template <int Vectors> struct Sums {
    Lanes at[product_rows][Vectors];

    /// GCC would compile an implicit constructor without the target's instructions, which NEON's vectors need.
    HWY_INLINE Sums() {}

    template <class Action> HWY_INLINE void for_each(const Action& action) {
        CONVOY_IN_REGISTERS
        for (int row = 0; row < product_rows; ++row) {
            CONVOY_IN_REGISTERS
            for (int vector = 0; vector < Vectors; ++vector) {
                action(at[row][vector], row, vector);
            }
        }
    }

    /// To each row, adds the rows of `matrix` times `factors[row * row_stride + step * step_stride]`.
    HWY_INLINE void add_products(const float* matrix, const float* factors, std::int64_t row_stride,
                                 std::int64_t step_stride, int steps) {
        for (const float* end = matrix + steps * tile_queries; matrix != end;
             matrix += tile_queries, factors += step_stride) {
            Lanes loaded[Vectors];
            CONVOY_IN_REGISTERS
            for (int vector = 0; vector < Vectors; ++vector) {
                loaded[vector] = hn::Load(floats, matrix + vector * lanes);
            }
            for_each([&](Lanes& sum, int row, int vector)
                         HWY_ATTR { sum = fused(loaded[vector], hn::Set(floats, factors[row * row_stride]), sum); });
        }
    }
};

HWY_INLINE Lanes weight_of(Lanes exponent) {
    const auto vanishes = exponent < splat(AttentionTask::least_exponent);
    return hn::IfThenZeroElse(vanishes, exp(hn::IfThenZeroElse(vanishes, exponent)));
}

template <int Vectors>
HWY_NOINLINE void multiply_keys(const AttentionTask& task, const AttentionTile& tile, std::int64_t first_key, int count,
                                float* scores) {
    const std::int64_t depth = task.key_channels;
    for (int key = 0; key < count; key += product_rows) {
        Sums<Vectors> sums;
        sums.for_each([](Lanes& sum, int, int) HWY_ATTR { sum = hn::Zero(floats); });
        sums.add_products(tile.query, tile.keys + (first_key + key) * depth, depth, 1, task.key_channels);
        const Lanes scale = hn::Set(floats, task.scale);
        sums.for_each([&](Lanes& sum, int row, int vector) HWY_ATTR {
            hn::Store(sum * scale, floats, scores + (key + row) * tile_queries + vector * lanes);
        });
    }
}

/// Multiplies the output by `kept`, and adds the weighted values.
template <int Vectors>
HWY_NOINLINE void add_values(const AttentionTask& task, const AttentionTile& tile, std::int64_t first_key, int count,
                             const float* weights, const float* kept) {
    const std::int64_t width = portable::round_up(task.value_channels, product_rows);
    for (std::int64_t channel = 0; channel < width; channel += product_rows) {
        float* output = tile.output + channel * tile_queries;
        Sums<Vectors> sums;
        sums.for_each([&](Lanes& sum, int row, int vector) HWY_ATTR {
            sum = hn::Load(floats, output + row * tile_queries + vector * lanes) *
                  hn::Load(floats, kept + vector * lanes);
        });
        sums.add_products(weights, tile.values + first_key * width + channel, 1, width, count);
        sums.for_each([&](Lanes& sum, int row, int vector)
                          HWY_ATTR { hn::Store(sum, floats, output + row * tile_queries + vector * lanes); });
    }
}

template <int Vectors> void attend_vectors(const AttentionTask& task, const AttentionTile& tile) {
    HWY_ALIGN float scores[AttentionTask::key_block * tile_queries], kept[tile_queries];
    Lanes highest[Vectors], totals[Vectors], shifts[Vectors];
    const auto for_vectors = [](const auto& action) HWY_ATTR {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            action(vector);
        }
    };
    for_vectors([&](int vector) HWY_ATTR {
        highest[vector] = splat(-INFINITY);
        totals[vector] = hn::Zero(floats);
    });
    std::fill_n(tile.output, portable::round_up(task.value_channels, product_rows) * tile_queries, 0.0F);

    for (std::int64_t first = 0; first < task.keys; first += AttentionTask::key_block) {
        const auto count = static_cast<int>(std::min<std::int64_t>(task.keys - first, AttentionTask::key_block));
        const auto for_scores = [&](const auto& action) HWY_ATTR {
            for (int key = 0; key < count; ++key) {
                for_vectors([&](int vector)
                                HWY_ATTR { action(scores + key * tile_queries + vector * lanes, key, vector); });
            }
        };
        multiply_keys<Vectors>(task, tile, first, count, scores);
        for (int index = 0; index < task.bias_count; ++index) {
            const AttentionTile::Bias bias = tile.biases[index];
            for_scores([&](float* score, int key, int vector) HWY_ATTR {
                const float* term = bias.values + (first + key) * bias.key_stride + vector * lanes;
                hn::Store(hn::Load(floats, score) + hn::LoadU(floats, term), floats, score);
            });
        }
        // Whether the maximum keeps a NaN does not matter, since its weight takes it to the total.
        for_vectors([&](int vector) HWY_ATTR { shifts[vector] = highest[vector]; });
        for_scores([&](const float* score, int, int vector)
                       HWY_ATTR { shifts[vector] = hn::Max(hn::Load(floats, score), shifts[vector]); });
        for_vectors([&](int vector) HWY_ATTR {
            const Lanes before = highest[vector];
            highest[vector] = shifts[vector];
            shifts[vector] = hn::IfThenZeroElse(shifts[vector] == splat(-INFINITY), shifts[vector]);
            const Lanes factor = weight_of(before - shifts[vector]);
            hn::Store(factor, floats, kept + vector * lanes);
            totals[vector] = totals[vector] * factor;
        });
        for_scores([&](float* score, int, int vector) HWY_ATTR {
            const Lanes weight = weight_of(hn::Load(floats, score) - shifts[vector]);
            hn::Store(weight, floats, score);
            totals[vector] = totals[vector] + weight;
        });
        add_values<Vectors>(task, tile, first, count, scores, kept);
    }

    for_vectors([&](int vector) HWY_ATTR {
        const Lanes divisor = select(totals[vector] == splat(0), splat(task.divisor_for(0.0F)), totals[vector]);
        for (std::int64_t channel = 0; channel < task.value_channels; ++channel) {
            float* sum = tile.output + channel * tile_queries + vector * lanes;
            hn::Store(divide(hn::Load(floats, sum), divisor), floats, sum);
        }
    });
}

void attend(const AttentionTask& task, const AttentionTile& tile) {
    static_assert(tile_vectors == 3);
    if (tile.queries > 2 * lanes) {
        attend_vectors<3>(task, tile);
    } else if (tile.queries > lanes) {
        attend_vectors<2>(task, tile);
    } else {
        attend_vectors<1>(task, tile);
    }
}

void transpose(const float* from, std::int64_t from_stride, float* to, std::int64_t to_stride, int rows, int columns) {
    constexpr hn::Full128<float> quad;
    const int whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (int row = 0; row < whole_rows; row += 4) {
        for (int column = 0; column < whole_columns; column += 4) {
            const float* source = from + row * from_stride + column;
            const auto a = hn::LoadU(quad, source), b = hn::LoadU(quad, source + from_stride);
            const auto c = hn::LoadU(quad, source + 2 * from_stride), d = hn::LoadU(quad, source + 3 * from_stride);
            const auto low_ac = hn::InterleaveLower(quad, a, c), high_ac = hn::InterleaveUpper(quad, a, c);
            const auto low_bd = hn::InterleaveLower(quad, b, d), high_bd = hn::InterleaveUpper(quad, b, d);
            float* target = to + column * to_stride + row;
            hn::StoreU(hn::InterleaveLower(quad, low_ac, low_bd), quad, target);
            hn::StoreU(hn::InterleaveUpper(quad, low_ac, low_bd), quad, target + to_stride);
            hn::StoreU(hn::InterleaveLower(quad, high_ac, high_bd), quad, target + 2 * to_stride);
            hn::StoreU(hn::InterleaveUpper(quad, high_ac, high_bd), quad, target + 3 * to_stride);
        }
    }
    for (int row = 0; row < rows; ++row) {
        for (int column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
            to[column * to_stride + row] = from[row * from_stride + column];
        }
    }
}

constexpr AttentionKernels kernels{tile_queries, product_rows, attend, transpose};

} // namespace attention
