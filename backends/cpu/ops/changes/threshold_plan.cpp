#include "cpu/offers.hpp"

#include "cpu/runtime/workers.hpp"
#include "cpu/simd/widest_vectors.hpp"
#include "reference/changes/threshold_builder.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace convoy::cpu {
namespace {

using namespace portable;
using Partials = std::array<SampleSum, ThresholdFormula::partial_sums>;

/// A value for each partial sum. A round gives each sum one sample, so its loops run in vectors.
template <class T> using Round = std::array<T, ThresholdFormula::partial_sums>;

/// Where a round's samples lie in an image.
class Places {
public:
    explicit Places(const ThresholdLayer& layer)
        : size_(layer.size), view_(layer.view), round_(distance(layer.sample_step * ThresholdFormula::partial_sums)) {
        const Place step = distance(layer.sample_step);
        for (std::size_t index = 1; index < offsets.size(); ++index) {
            move(index - 1, index, step);
        }
    }

    [[gnu::always_inline]] void next_round() {
#pragma omp simd
        for (int index = 0; index < ThresholdFormula::partial_sums; ++index) {
            move(index, index, round_);
        }
    }

    Round<std::int64_t> offsets{};

private:
    struct Place {
        std::int64_t channel, column, row, offset;
    };

    /// Of so many elements in NHWC order.
    Place distance(std::int64_t elements) const {
        const std::int64_t channel = elements % size_.channels, pixel = elements / size_.channels;
        const auto column = static_cast<std::int32_t>(pixel % size_.width);
        const auto row = static_cast<std::int32_t>(pixel / size_.width % size_.height);
        return {channel, column, row, view_.offset({0, row, column}, channel)};
    }

    /// Adds with carries, so as not to divide.
    [[gnu::always_inline]] void move(std::size_t from, std::size_t to, const Place& step) {
        const std::int64_t channel = channels_[from] + step.channel;
        const std::int64_t next_pixel = -std::int64_t{channel >= size_.channels}; // All bits, or none.
        const std::int64_t column = columns_[from] + step.column - next_pixel;
        const std::int64_t next_row = -std::int64_t{column >= size_.width};
        const std::int64_t row = rows_[from] + step.row - next_row;
        const std::int64_t wraps = -std::int64_t{row >= size_.height};
        channels_[to] = channel - (next_pixel & size_.channels);
        columns_[to] = column - (next_row & size_.width);
        rows_[to] = row - (wraps & size_.height);
        offsets[to] = offsets[from] + step.offset +
                      (next_pixel & (view_.column_stride - size_.channels * view_.channel_stride)) +
                      (next_row & (view_.row_stride - size_.width * view_.column_stride)) -
                      (wraps & (size_.height * view_.row_stride));
    }

    ImageSize size_;
    ImageView view_;
    Place round_;
    Round<std::int64_t> channels_{}, columns_{}, rows_{};
};

/// `SampleSum::add` for all of an image's samples.
CONVOY_WIDEST_VECTORS Partials add_samples(const ThresholdLayer& layer, std::int32_t image) {
    Places places(layer);
    Round<double> values{}, squares{};
    Round<float> magnitudes{}, peaks{};
    Round<std::int32_t> peak_numbers{}, finite{};
    for (int first = 0; first < ThresholdFormula::samples; first += ThresholdFormula::partial_sums) {
        with_storage_type(layer.view.dtype, [&](auto type) {
            const auto* stored = static_cast<const decltype(type)*>(layer.view.data) + image * layer.view.image_stride;
            std::ranges::transform(places.offsets, values.begin(), [&](std::int64_t at) { return widen(stored[at]); });
        });
        places.next_round();
#pragma omp simd
        for (int index = 0; index < ThresholdFormula::partial_sums; ++index) {
            const std::int64_t bits = std::bit_cast<std::int64_t>(values[index]) & INT64_MAX;
            const std::int64_t is_finite = bits < std::bit_cast<std::int64_t>(double{INFINITY}) ? -1 : 0;
            const auto magnitude = std::bit_cast<double>(bits & is_finite);
            squares[index] += magnitude * magnitude;
            finite[index] -= static_cast<std::int32_t>(is_finite);
            magnitudes[index] = static_cast<float>(magnitude);
        }
#pragma omp simd
        for (int index = 0; index < ThresholdFormula::partial_sums; ++index) {
            const std::int32_t is_peak = magnitudes[index] > peaks[index] ? -1 : 0;
            peak_numbers[index] += is_peak & (first + index - peak_numbers[index]);
            peaks[index] = larger(peaks[index], magnitudes[index]);
        }
    }
    Partials partials;
    for (std::size_t index = 0; index < partials.size(); ++index) {
        partials[index] = {squares[index], peaks[index], peak_numbers[index], finite[index]};
    }
    return partials;
}

class ThresholdPlan final : public Plan {
public:
    ThresholdPlan(Device& device, const Problem& problem) : Plan(device, problem), builder_(problem) {
        keep_constants(problem);
        reserve_scratch(problem.inputs[1].elements() * std::int64_t{sizeof(Due)});
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const Inputs inputs(*this, arguments);
        const ThresholdFormula formula = ThresholdBuilder::bind(inputs, arguments);
        Due* due = scratch_at<Due>(arguments, 0);
        int due_count = 0;
        for (std::size_t index = 0; index < builder_.layer_count(); ++index) {
            const ThresholdLayer layer = builder_.layer(inputs, index);
            for (std::int32_t image = 0; image < layer.size.images; ++image) {
                if (formula.measures(layer, image)) {
                    due[due_count++] = {index, image};
                } else {
                    formula.finish(layer, image, nullptr);
                }
            }
        }
        const double operations = (due_count - 1) * sample_cost * ThresholdFormula::samples;
        run_in_parallel(thread_budget_.at_most(due_count), operations, [&](const Worker& worker) {
            // In turns, since the early layers are the large ones.
            for (int index = worker.index; index < due_count; index += worker.count) {
                const ThresholdLayer layer = builder_.layer(inputs, due[index].layer);
                formula.finish(layer, due[index].image, add_samples(layer, due[index].image).data());
            }
        });
    }

private:
    static constexpr double sample_cost = 100; ///< Nearly every one misses the caches.

    /// An image to measure.
    struct Due {
        std::size_t layer;
        std::int32_t image;
    };

    ThresholdBuilder builder_;
    ThreadBudget thread_budget_{device()};
};

} // namespace

Offer offer_update_thresholds(Device& device, const Problem& problem) {
    return std::make_shared<ThresholdPlan>(device, problem);
}

} // namespace convoy::cpu
