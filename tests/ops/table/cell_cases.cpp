#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/decode_cells.hpp>
#include <convoy/ops/window.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cases {
namespace {

using detail::CellField;
using detail::DecodeCellsOptions;

struct Pyramid {
    std::int64_t images, classes;
    std::vector<Size2d> grids;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

/// Few enough pass that some words of a mask are empty. No type's logit has a score within rounding of a threshold.
CaseInput thresholds(std::int64_t images) {
    return {.shape = {images},
            .fill =
                [](Random& random, bool) {
                    return random.pick<double>({0.3125, 0.8125, 0.875});
                },
            .specials = {},
            .dtype = DType::float32};
}

CaseInput classes_of(const Pyramid& pyramid, Size2d grid) {
    const auto fill = [](Random& random, bool) { return double(random.integer(random.chance(0.9) ? -40 : 0, 9)) / 4; };
    return {.shape = {pyramid.images, pyramid.classes, grid.height, grid.width},
            .fill = fill,
            .specials = {not_a_number, not_a_number, not_a_number, -infinity}};
}

/// The classes of a cell that score above the threshold, best first.
std::vector<std::int64_t> passing(const Array& classes, bool logits, double threshold, std::int64_t n, std::int64_t y,
                                  std::int64_t x) {
    std::vector<std::int64_t> found;
    for (std::int64_t c = 0; c < classes.shape[1]; ++c) {
        if ((logits ? logistic(classes.at(n, c, y, x)) : classes.at(n, c, y, x)) > threshold) {
            found.push_back(c);
        }
    }
    std::ranges::stable_sort(found, std::greater(), [&](std::int64_t c) { return classes.at(n, c, y, x); });
    return found;
}

Case select_case(const std::string& name, const Pyramid& pyramid, bool logits) {
    Case made{.name = "select cells " + name,
              .op = std::make_shared<detail::SelectCells>(detail::SelectCellsOptions{logits})};
    for (const Size2d grid : pyramid.grids) {
        made.inputs.push_back(classes_of(pyramid, grid));
    }
    made.inputs.push_back(thresholds(pyramid.images));
    made.oracle = [=](const std::vector<Array>& inputs, bool) {
        std::vector<Expected> masks;
        for (const Array& classes : std::span(inputs).first(pyramid.grids.size())) {
            const std::int64_t height = classes.shape[2], width = classes.shape[3];
            Expected& mask = masks.emplace_back(Expected{mask_desc(classes.shape).shape});
            for (std::int64_t line = 0; line < pyramid.images * height; ++line) {
                for (std::int64_t x = 0, n = line / height; x < width; ++x) {
                    mask.elements.resize(mask.elements.size() + (x % 32 == 0 ? 1 : 0));
                    if (!passing(classes, logits, inputs.back().values[n], n, line % height, x).empty()) {
                        mask.elements.back().value += std::ldexp(1, int(x % 32));
                    }
                }
            }
        }
        return masks;
    };
    return made;
}

/// The box and the extras of a cell. `level` starts with its mask.
std::vector<Estimate> cell_fields(std::span<const Array> level, const DecodeCellsOptions& options, std::size_t index,
                                  std::int64_t n, std::int64_t y, std::int64_t x) {
    std::vector<double> sides;
    for (std::int64_t side = 0; side < 4; ++side) {
        double sum = 0, weighted = 0;
        for (std::int64_t bin = 0; bin < options.bins; ++bin) {
            sum += std::exp(level[2].at(n, side * options.bins + bin, y, x));
            weighted += std::exp(level[2].at(n, side * options.bins + bin, y, x)) * double(bin);
        }
        sides.push_back(options.bins == 1 ? level[2].at(n, side, y, x) : weighted / sum);
    }
    std::vector<Estimate> fields(4);
    const std::size_t extras = options.extras.size() / options.strides.size();
    for (const CellField& field : std::span(options.extras).subspan(index * extras, extras)) {
        const double raw = level[3].at(n, std::ssize(fields) - 4, y, x);
        const double scaled = field.gain * (field.sigmoid ? logistic(raw) : raw);
        const double place = field.per_column * double(x) + field.per_row * double(y);
        fields.push_back({scaled + place + field.offset, 8 * (std::abs(scaled) + place + std::abs(field.offset))});
    }
    const double right = (sides[2] - sides[0]) / 2, down = (sides[3] - sides[1]) / 2;
    const double cosine = options.rotated ? std::cos(fields[4].value) : 0;
    const double sine = options.rotated ? std::sin(fields[4].value) : 0;
    const double centre[] = {double(x) + 0.5 + (options.rotated ? right * cosine - down * sine : right),
                             double(y) + 0.5 + (options.rotated ? right * sine + down * cosine : down)};
    const double stride = options.strides[index];
    const double error = stride * (4 * double(x + y) + 16 * double(options.bins + 4));
    for (std::size_t axis = 0; axis < 2; ++axis) {
        const double half = (sides[axis] + sides[axis + 2]) / 2;
        fields[axis] = {(centre[axis] - half) * stride, error};
        fields[axis + 2] = {(centre[axis] + half) * stride, error};
    }
    return fields;
}

std::vector<Estimate> rows_of(const std::vector<Array>& inputs, const detail::DecodeCells& op, std::int64_t n) {
    const DecodeCellsOptions& options = op.options();
    std::vector<Estimate> rows;
    for (std::size_t index = 0; index < options.strides.size(); ++index) {
        const auto level = std::span(inputs).subspan(index * op.inputs_per_level());
        const std::int64_t height = level[1].shape[2], width = level[1].shape[3];
        for (std::int64_t cell = 0; cell < height * width; ++cell) {
            const std::int64_t y = cell / width, x = cell % width;
            const auto word = std::uint32_t(level[0].values[(n * height + y) * level[0].shape[2] + x / 32]);
            if ((word >> x % 32 & 1U) == 0) {
                continue;
            }
            const double least = options.best_class_only ? -infinity : inputs.back().values[n];
            std::vector<std::int64_t> found = passing(level[1], options.logits, least, n, y, x);
            found.resize(options.best_class_only ? 1 : found.size());
            std::ranges::sort(found);
            for (const std::int64_t c : found) {
                const double value = std::isnan(level[1].at(n, c, y, x)) ? -infinity : level[1].at(n, c, y, x);
                rows.insert(rows.end(), {{double(c)}, options.logits ? Estimate{logistic(value), 8} : Estimate{value}});
                std::ranges::copy(cell_fields(level, options, index, n, y, x), std::back_inserter(rows));
            }
        }
    }
    return rows;
}

/// `fields` are those of a level with a stride of 1.
Case decode_case(const std::string& name, const Pyramid& pyramid, DecodeCellsOptions options,
                 const std::vector<CellField>& fields = {}) {
    Case made{.name = "decode cells " + name};
    for (const Size2d grid : pyramid.grids) {
        const float stride = options.strides.emplace_back(float(8 << options.strides.size()));
        for (CellField field : fields) {
            field.per_column *= stride;
            field.per_row *= stride;
            options.extras.push_back(field);
        }
        const CaseInput classes = classes_of(pyramid, grid);
        const auto word = [](Random& random, bool) {
            return random.chance(0.2) ? 0 : double(random.integer(0, 0xffff) << 16 | random.integer(0, 0xffff));
        };
        made.inputs.push_back({mask_desc(classes.shape).shape, Role::data, word, {}, DType::uint32});
        made.inputs.push_back(classes);
        for (const std::int64_t channels : {4 * options.bins, std::ssize(fields)}) {
            made.inputs.insert(made.inputs.end(), channels > 0 ? 1 : 0,
                               {.shape = {pyramid.images, channels, grid.height, grid.width}});
        }
    }
    made.inputs.push_back(thresholds(pyramid.images));
    const auto op = std::make_shared<detail::DecodeCells>(options);
    made.op = op;
    made.always_rounds = true;
    made.oracle = [=](const std::vector<Array>& inputs, bool) {
        const std::int64_t length = 6 + op->extra_fields();
        Expected rows{{pyramid.images, options.capacity, length}}, counts{{pyramid.images}};
        for (std::int64_t n = 0; n < pyramid.images; ++n) {
            std::vector<Estimate> found = rows_of(inputs, *op, n);
            counts.elements.push_back({double(found.size()) / double(length)});
            found.resize(length * options.capacity);
            rows.elements.insert(rows.elements.end(), found.begin(), found.end());
        }
        return std::vector{rows, counts};
    };
    return made;
}

} // namespace

std::vector<Case> cell_cases() {
    const Pyramid usual{2, 11, {{5, 37}, {3, 19}, {2, 10}}};
    const Pyramid many_classes{1, 80, {{2, 64}, {1, 1}}};
    const Pyramid deep{3, 1, {{40, 3}, {4, 2}, {2, 33}, {1, 2}, {1, 1}, {1, 1}}};
    std::vector<CellField> keypoints;
    for (int point = 0; point < 12; ++point) {
        keypoints.insert(keypoints.end(),
                         {{.gain = 16, .per_column = 1}, {.gain = 16, .per_row = 1}, {.sigmoid = true}});
    }
    return {
        select_case("of three levels", usual, true),
        select_case("of 80 classes", many_classes, true),
        select_case("of six levels of probabilities", deep, false),
        select_case("of no image", {0, 3, {{2, 2}}}, true),
        decode_case("of many words", {1, 2, {{270, 2}}}, {.bins = 1, .capacity = 300}),
        decode_case("of three levels", usual, {}),
        decode_case("that overflow", usual, {.bins = 5, .capacity = 7}),
        decode_case("of each class", many_classes, {.best_class_only = false, .bins = 1, .capacity = 1000}),
        decode_case("of the best of 80 classes", many_classes, {.bins = 2, .capacity = 140}),
        decode_case("with key points", deep, {.logits = false, .capacity = 70}, keypoints),
        decode_case("that are rotated", usual, {.rotated = true},
                    {{.sigmoid = true, .gain = 3.14159F, .offset = -0.785F}}),
        decode_case("with any angle", deep, {.bins = 1, .rotated = true}, {{.gain = 4}}),
    };
}

} // namespace convoy::cases
