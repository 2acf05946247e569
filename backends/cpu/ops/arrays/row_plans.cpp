// Resampling and pooling by rows. Each input row is sampled along its length once, and kept while output rows mix it.

#include "cpu/offers.hpp"
#include "cpu/ops/arrays/tiles.hpp"
#include "reference/images/builders.hpp"

#include <convoy/ops/pool2d.hpp>
#include <convoy/ops/resample2d.hpp>

namespace convoy::cpu {
namespace {

using namespace portable;
using simd::TapRule;

constexpr std::int32_t most_taps = 64;

/// The channels that are worked on together: one at a time when both images lie in planes.
std::int64_t channels_together(const Problem& problem) {
    const TensorDesc& output = problem.outputs[0];
    const bool planar = problem.inputs[0].strides[3] == 1 && output.strides[3] == 1 && output.shape[3] >= short_row;
    return planar ? 1 : output.shape[1];
}

const char* row_refusal(const Problem& problem, std::int32_t row_taps, std::int32_t column_taps) {
    constexpr std::int64_t most_floats = 1 << 22;
    const std::int32_t taps = std::max(row_taps, column_taps);
    const std::int64_t width = std::max(problem.inputs[0].shape[3], problem.outputs[0].shape[3]);
    if (taps > most_taps ||
        std::max(width * channels_together(problem), problem.outputs[0].shape[2]) > most_floats / taps) {
        return "its rows or its tables would be too large";
    }
    return array_refusal(problem);
}

/// For an average, how many cells each output row and each output column counts. Otherwise empty.
struct CellCounts {
    std::vector<float> rows, columns;
};

class RowPlan final : public ArrayPlan {
public:
    RowPlan(Device& device, const Problem& problem, TapRule rule, Resample2dOptions sampling, CellCounts counts = {})
        : ArrayPlan(device, problem), rule_(rule), rows_(std::move(sampling.rows)), fill_(sampling.fill),
          column_taps_(sampling.columns.taps),
          counts_(std::move(counts)), input_size_{problem.inputs[0].shape[3], channels_together(problem)},
          size_{problem.outputs[0].shape[3], input_size_.channels}, elements_(problem.outputs[0].elements()) {
        const TensorDesc& input = problem.inputs[0];
        const TensorDesc& output = problem.outputs[0];
        planes_.add_outer(output.shape[1] / size_.channels, {{output.strides[1], input.strides[1]}});
        planes_.add_outer(output.shape[0], {{output.strides[0], input.strides[0]}});
        rows_.weights.resize(rows_.indices.size(), 1);
        sampling.columns.weights.resize(sampling.columns.indices.size(), 1);
        tabulate(sampling.columns);
        row_floats_ = round_up(size_.pixels * size_.channels + simd::most_lanes, simd::most_lanes);
        // The kept rows, the results and their divisors; and an input row after a pixel of the fill.
        reserve_room(planes_.count() * rows_.size(),
                     (rows_.taps + 2) * row_floats_ + (input_size_.pixels + 1) * size_.channels + simd::most_lanes);
    }

    void execute(Stream& /*stream*/, const Arguments& arguments) const override {
        const std::int64_t height = rows_.size();
        share(arguments, planes_.count() * height, elements_ * rows_.taps, [&](Worker::Share lines, float* room) {
            for (std::int64_t line = lines.first; line < lines.end; line = (line / height + 1) * height) {
                const std::int64_t row = line % height;
                run_band(arguments, line / height, {row, std::min(height, row + lines.end - line)}, room);
            }
        });
    }

private:
    bool gathers() const { return size_.channels < short_row; }

    /// Lays out the columns' taps as `simd::RowSampling` wants them.
    void tabulate(const AxisSampling& columns) {
        const std::int64_t lanes = gathers() ? kernels.lanes : 1;
        const std::int64_t per_pixel = gathers() ? size_.channels : 1;
        const std::int64_t count = size_.pixels * per_pixel;
        offsets_.resize(round_up(count, lanes) * columns.taps);
        weights_.resize(offsets_.size());
        for (std::int64_t value = 0; value < count; ++value) {
            for (std::int32_t tap = 0; tap < columns.taps; ++tap) {
                const std::int64_t from = value / per_pixel * columns.taps + tap;
                const std::int64_t to = (value / lanes * columns.taps + tap) * lanes + value % lanes;
                offsets_[to] =
                    static_cast<std::int32_t>((columns.indices[from] + 1) * size_.channels + value % per_pixel);
                weights_[to] = columns.weights[from];
            }
        }
    }

    static Sheet row_of(const Tensor& image, std::int64_t plane, std::int64_t row, simd::StripSize size) {
        const Shape& strides = image.strides();
        return {data_of(image), plane + row * strides[2], strides[3], strides[1], size};
    }

    void sample_row(const Tensor& image, std::int64_t plane, std::int32_t row, float* target, float* staged) const {
        const bool outside = row == AxisSampling::outside;
        std::fill_n(staged, (outside ? input_size_.pixels + 1 : 1) * size_.channels, fill_);
        if (!outside) {
            row_of(image, plane, row, input_size_).read_into(kernels, {staged + size_.channels, size_.channels});
        }
        (gathers() ? arrays.sample_values : arrays.sample_pixels)(
            {target, staged, size_, rule_, column_taps_, offsets_.data(), weights_.data()});
    }

    void run_band(const Arguments& arguments, std::int64_t plane, Worker::Share band, float* room) const {
        const auto starts = planes_.offsets(plane);
        float* results = room + rows_.taps * row_floats_;
        float* divisors = results + row_floats_;
        float* staged = divisors + row_floats_;
        std::array<std::int32_t, most_taps> all_kept;
        all_kept.fill(AxisSampling::outside - 1);
        const auto kept = std::span(all_kept).first(rows_.taps); // The input row at each place in the room.
        std::array<const float*, most_taps> sources;
        for (std::int64_t row = band.first; row < band.end; ++row) {
            const auto wanted = std::span(rows_.indices).subspan(row * rows_.taps, rows_.taps);
            const auto is_spare = [&](std::int32_t index) { return std::ranges::count(wanted, index) == 0; };
            for (std::int32_t tap = 0; tap < rows_.taps; ++tap) {
                auto place = std::ranges::find(kept, wanted[tap]);
                if (place == kept.end()) {
                    place = std::ranges::find_if(kept, is_spare);
                    *place = wanted[tap];
                    sample_row(input(arguments, 0), starts.of[1], *place, room + (place - kept.begin()) * row_floats_,
                               staged);
                }
                sources[tap] = room + (place - kept.begin()) * row_floats_;
            }
            const Sheet output = row_of(arguments.outputs[0], starts.of[0], row, size_).packed(gathers());
            const simd::Strip target = output.target(results);
            arrays.mix_rows({target, size_, rule_, {sources.data(), kept.size()}, &rows_.weights[row * rows_.taps]});
            if (!counts_.rows.empty()) {
                divide(target, row, divisors);
            }
            output.write(kernels, target);
        }
    }

    void divide(simd::Strip sums, std::int64_t row, float* divisors) const {
        std::ranges::transform(counts_.columns, divisors,
                               [&](float columns) { return std::max(columns * counts_.rows[row], 1.0F); });
        kernels.map({sums, size_, {sums}, {{divisors, 1}, size_.channels > 1}, BinaryKind::divide});
    }

    TapRule rule_;
    AxisSampling rows_;
    float fill_;
    std::int32_t column_taps_;
    std::vector<std::int32_t> offsets_;
    std::vector<float> weights_;
    CellCounts counts_;
    simd::StripSize input_size_, size_; ///< Of a row.
    std::int64_t elements_, row_floats_;
    StridedIndex<2> planes_; ///< Over the output and the input.
};

AxisSampling taps_of(const WindowAxis& axis) {
    AxisSampling sampling{.taps = axis.taps};
    for (std::int32_t output = 0; output < axis.output; ++output) {
        for (std::int32_t tap = 0; tap < axis.taps; ++tap) {
            const std::int32_t position = tap_position(axis, output, tap);
            sampling.indices.push_back(is_inside(axis, position) ? position : AxisSampling::outside);
        }
    }
    return sampling;
}

} // namespace

Offer offer_resample_by_rows(Device& device, const Problem& problem) {
    const Resample2dOptions& options = problem.as<Resample2d>().options();
    if (const char* reason = row_refusal(problem, options.rows.taps, options.columns.taps)) {
        return Offer::decline(reason);
    }
    const bool copies = options.rows.weights.empty() && options.columns.weights.empty();
    if (copies && channels_together(problem) >= short_row) {
        return Offer::decline("whole pixels are copied more quickly");
    }
    return std::make_shared<RowPlan>(device, problem, copies ? TapRule::copy : TapRule::blend, options);
}

Offer offer_pool_by_rows(Device& device, const Problem& problem) {
    const auto& op = problem.as<Pool2d>();
    const PoolFormula formula{.window = op.window(problem.inputs),
                              .takes_maximum = op.options().kind == PoolKind::max,
                              .counts_padding = op.options().kind == PoolKind::average_with_padding};
    const auto& [rows, columns] = formula.window;
    if (const char* reason = row_refusal(problem, rows.taps, columns.taps)) {
        return Offer::decline(reason);
    }
    const bool overlaps = rows.dilation == 1 && rows.taps / 4 >= rows.stride && rows.output >= rows.taps;
    if (!overlaps && (channels_together(problem) >= short_row || columns.output < short_row)) {
        return Offer::decline("the windows overlap little, and a pixel fills a vector");
    }
    if (formula.takes_maximum) {
        return std::make_shared<RowPlan>(device, problem, TapRule::maximum,
                                         Resample2dOptions{taps_of(rows), taps_of(columns), -INFINITY});
    }
    const auto counts_of = [&](const WindowAxis& axis) {
        std::vector<float> counts(axis.output);
        for (std::int32_t output = 0; output < axis.output; ++output) {
            counts[output] = static_cast<float>(formula.counted(axis, output));
        }
        return counts;
    };
    return std::make_shared<RowPlan>(device, problem, TapRule::blend,
                                     Resample2dOptions{taps_of(rows), taps_of(columns)},
                                     CellCounts{counts_of(rows), counts_of(columns)});
}

} // namespace convoy::cpu
