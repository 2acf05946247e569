#pragma once

#include "reference/math/activate.hpp"
#include "reference/views/strided_index.hpp"

namespace convoy::portable {

/// One head of one member of the batch.
struct HeadIndex {
    std::int64_t outer, inner, head;
};

/// A matrix for each head. Its rows are tokens; its columns are channels, or for a bias keys. An axis that broadcasts
/// has a stride of zero.
struct HeadMatrices {
    TypedData values;
    std::int64_t outer_stride, inner_stride, head_stride, row_stride, column_stride;
    std::int32_t sharing_heads;

    CONVOY_PORTABLE std::int64_t start(const HeadIndex& index) const {
        return index.outer * outer_stride + index.inner * inner_stride +
               static_cast<std::int32_t>(index.head) / sharing_heads * head_stride;
    }
};

/// What each attention kernel is given. As a task, it makes `task_channels` channels of one query's output.
struct AttentionTask {
    static constexpr int max_biases = 2, key_block = 64, task_channels = 32;
    static constexpr float least_exponent = -64;

    HeadMatrices output, query, key, value, biases[max_biases];
    std::int64_t outer, inner;
    std::int32_t heads, queries, keys, key_channels, value_channels, bias_count;
    float scale;
    bool zeroes_masked_rows;

    CONVOY_PORTABLE std::int64_t all_heads() const { return outer * inner * heads; }
    CONVOY_PORTABLE int tasks_of_query() const { return divide_up(value_channels, task_channels); }
    template <class Index> CONVOY_PORTABLE HeadIndex head_at(Index index) const {
        const Index rank = index / static_cast<Index>(heads), first = rank / static_cast<Index>(inner);
        return {first, rank - first * inner, index - rank * heads};
    }

    /// What is taken from the scores before their exponentials, given the highest so far.
    template <class Real> CONVOY_PORTABLE static Real shift_for(Real highest) {
        return highest == -Real(INFINITY) ? Real{0} : highest;
    }
    CONVOY_PORTABLE static float weight_of(float exponent) {
        return exponent < least_exponent ? 0 : float_lanes::exp(exponent);
    }
    CONVOY_PORTABLE static double weight_of(double exponent) { return exponent < least_exponent ? 0 : ::exp(exponent); }
    template <class Real> CONVOY_PORTABLE Real divisor_for(Real total) const {
        return zeroes_masked_rows && total == 0 ? Real{1} : total;
    }

    template <class Real>
    CONVOY_PORTABLE Real with_biases(Real score, const HeadIndex& head, std::int64_t row, std::int64_t column) const {
        for (int index = 0; index < bias_count; ++index) {
            const HeadMatrices& bias = biases[index];
            score += bias.values.at<Real>(bias.start(head) + row * bias.row_stride + column * bias.column_stride);
        }
        return score;
    }

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t row = index / tasks_of_query() % queries;
        const HeadIndex head = head_at(index / tasks_of_query() / queries);
        const int first_channel = static_cast<int>(index % tasks_of_query()) * task_channels;
        const int channels = smaller(value_channels - first_channel, int{task_channels});
        const std::int64_t query_start = query.start(head) + row * query.row_stride, key_start = key.start(head);
        const std::int64_t value_start = value.start(head) + first_channel * value.column_stride;

        Real highest = -Real(INFINITY), total = 0, sums[task_channels] = {}, scores[key_block];
        for (std::int64_t first = 0; first < keys; first += key_block) {
            const auto count = static_cast<int>(smaller<std::int64_t>(keys - first, key_block));
            const Real before = highest;
            for (int at = 0; at < count; ++at) {
                const Real product = dot<Real>(query_start, key_start + (first + at) * key.row_stride);
                scores[at] = with_biases(product * scale, head, row, first + at);
                highest = larger(highest, scores[at]);
            }
            const Real shift = shift_for(highest), kept = weight_of(before - shift);
            total *= kept;
            for (int channel = 0; channel < channels; ++channel) {
                sums[channel] *= kept;
            }
            for (int at = 0; at < count; ++at) {
                const Real weight = weight_of(scores[at] - shift);
                const std::int64_t start = value_start + (first + at) * value.row_stride;
                total += weight;
                for (int channel = 0; channel < channels; ++channel) {
                    sums[channel] =
                        fused(weight, value.values.at<Real>(start + channel * value.column_stride), sums[channel]);
                }
            }
        }
        const std::int64_t start = output.start(head) + row * output.row_stride;
        for (int channel = 0; channel < channels; ++channel) {
            output.values.set(start + (first_channel + channel) * output.column_stride,
                              sums[channel] / divisor_for(total));
        }
    }

    template <class Real> CONVOY_PORTABLE Real dot(std::int64_t query_start, std::int64_t key_start) const {
        Real sum = 0;
        for (int channel = 0; channel < key_channels; ++channel) {
            sum = fused(query.values.at<Real>(query_start + channel * query.column_stride),
                        key.values.at<Real>(key_start + channel * key.column_stride), sum);
        }
        return sum;
    }
};

} // namespace convoy::portable
