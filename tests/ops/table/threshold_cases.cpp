#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/update_thresholds.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace convoy::cases {
namespace {

using detail::UpdateThresholds;

using Index = std::int64_t;

struct Row {
    double threshold, rms, largest, runs, peak_number, peak;
};

double sample_of(const Array& images, Index n, Index number) {
    const Shape& shape = images.shape;
    const Index element = number * UpdateThresholds::sample_step(shape) % (shape[1] * shape[2] * shape[3]);
    const Index pixel = element / shape[1];
    return images.at(n, element % shape[1], pixel / shape[3], pixel % shape[3]);
}

void measure(Row& row, const Array& images, Index n) {
    double squares = 0;
    double finite = 0;
    row.peak = row.peak_number = 0;
    for (Index first = 0; first < UpdateThresholds::partial_sums; ++first) {
        for (Index number = first; number < UpdateThresholds::samples; number += UpdateThresholds::partial_sums) {
            const double value = sample_of(images, n, number);
            if (!std::isfinite(value)) {
                continue;
            }
            squares += value * value;
            ++finite;
            if (const float magnitude = std::abs(static_cast<float>(value)); magnitude > row.peak) {
                row.peak = magnitude;
                row.peak_number = static_cast<double>(number);
            }
        }
    }
    row.rms = static_cast<float>(finite > 0 ? std::sqrt(squares / finite) : 0);
}

Row updated(Row row, double command, double share, const Array& images, Index n) {
    if (command != UpdateThresholds::run) {
        row.threshold = infinity;
        return command == UpdateThresholds::hold ? row : Row{.threshold = refresh_threshold};
    }
    if (share < 0) {
        row.threshold = refresh_threshold;
        row.largest = 0;
        return row;
    }
    const bool is_due = std::ranges::count(std::array{0, 4, 8, 16, 32}, row.runs) > 0;
    if (share > 0 && (is_due || std::abs(sample_of(images, n, static_cast<Index>(row.peak_number))) < row.peak / 4)) {
        measure(row, images, n);
    }
    const double wanted = share * row.rms;
    const bool refreshes = wanted < row.largest / 2;
    row.threshold = refreshes ? refresh_threshold : wanted;
    row.largest = refreshes ? 0 : std::max(row.largest, wanted);
    row.runs = share == 0 ? 0 : row.runs == 63 ? 32 : row.runs + 1;
    return row;
}

std::vector<Expected> threshold_oracle(const std::vector<Array>& inputs, bool /*whole*/) {
    const Index streams = inputs[0].shape[0];
    const Index rows = inputs[1].shape[0];
    Expected expected{inputs[2].shape, std::vector<Estimate>(inputs[2].values.size())};
    Index row = 0;
    for (const Array& images : std::span(inputs).subspan(UpdateThresholds::first_image)) {
        for (Index n = 0; n < images.shape[0]; ++n, ++row) {
            const auto field = [&](Index index) { return inputs[2].values[index * rows + row]; };
            const Row next = updated({field(0), field(1), field(2), field(3), field(4), field(5)},
                                     inputs[0].values[n * streams / images.shape[0]], inputs[1].values[row], images, n);
            Index index = 0;
            for (const double value :
                 {next.threshold, next.rms, next.largest, next.runs, next.peak_number, next.peak}) {
                const bool is_rounded = index < 3 && std::isfinite(value);
                expected.elements[index++ * rows + row] = {value, is_rounded ? 64 * std::abs(value) : 0};
            }
        }
    }
    return {expected};
}

CaseInput table_of(Shape shape, const std::vector<double>& choices) {
    return {.shape = std::move(shape),
            .fill = [=](Random& random, bool /*whole*/) { return choices[random.integer(0, std::ssize(choices) - 1)]; },
            .specials = {},
            .dtype = DType::float32};
}

Case threshold_case(Index streams, const std::vector<Shape>& layers,
                    const std::vector<double>& shares = {0, 0.25, 0.5, 2, 8}) {
    Case made{.name =
                  text("thresholds of ", streams, " streams, ", layers.size(), " layers from ", shape_name(layers[0])),
              .op = std::make_shared<UpdateThresholds>(),
              .oracle = threshold_oracle};
    Index rows = 0;
    for (const Shape& shape : layers) {
        rows += shape[0];
    }
    made.inputs = {table_of({streams}, streams > 2 ? std::vector<double>{-1, 0, 0, 1} : std::vector<double>{0}),
                   table_of({rows}, shares), table_of({UpdateThresholds::fields, rows}, {0, 0, 1, 2, 3, 5, 32, 63})};
    for (const Shape& shape : layers) {
        made.inputs.push_back(extreme_input(shape));
    }
    return made;
}

} // namespace

std::vector<Case> threshold_cases() {
    return {threshold_case(1, {{3, 7, 9, 11}, {1, 1, 1, 1}}),
            threshold_case(2, {{2, 16, 23, 31}, {4, 3, 5, 2}}),
            threshold_case(33, {{33, 8, 2, 2}}),
            threshold_case(1, std::vector<Shape>(50, {1, 5, 3, 4})),
            threshold_case(5, {{5, 4, 3, 3}, {10, 2, 2, 2}}, {-1, -1, 0, 0.5}),
            threshold_case(3, std::vector<Shape>(130, {3, 2, 1, 2}))};
}

} // namespace convoy::cases
