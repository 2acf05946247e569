#include "vision/head/recognition.hpp"

#include "vision/box_lists.hpp"
#include "vision/head/probe.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

using detail::CellField;
using Level = RecognisedHead::Level;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

/// Room for constants that a file holds in float32.
bool is_close(double a, double b, double scale) { return std::abs(a - b) <= 1e-5 * (scale + std::abs(b)); }

/// From -1 to 1, and different for each element.
double noise(Value source, std::int64_t place) {
    std::uint64_t bits = (source.index + 1) * 0x9e3779b97f4a7c15U + static_cast<std::uint64_t>(place);
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return static_cast<double>(bits >> 11) * 0x1p-52 - 1;
}

/// Zero unless the image has a cell for each square of a whole number of the input's pixels.
std::int64_t stride_of(const Shape& image, const InputFormat& format) {
    for (std::int64_t stride = 2; stride <= 256; stride *= 2) {
        if (image[2] == (format.height + stride - 1) / stride && image[3] == (format.width + stride - 1) / stride) {
            return stride;
        }
    }
    return 0;
}

class Recogniser {
public:
    Recogniser(const Program& program, const Model& model)
        : program_(program), format_(model.input), head_(model.heads[0]), list_(program.outputs[head_.output].value),
          images_(program.shape(list_)[0]), cells_(program.shape(list_)[head_.transposed ? 1 : 2]),
          probe_(program, [this](const Node& node) {
              return node.op<Conv2d>() != nullptr && stride_of(program_.shape(node.outputs[0]), format_) > 0;
          }) {}

    std::optional<RecognisedHead> run() {
        found_.decoding.best_class_only = head_.best_class_only;
        found_.decoding.rotated = head_.extras == Extras::angle;
        while (first_cell_ < cells_) {
            if (found_.levels.size() == detail::most_pyramid_levels || !add_level() || !level_agrees()) {
                return std::nullopt;
            }
            first_cell_ += rows_ * columns_;
        }
        const auto is_regular = [&](std::size_t constant) { return follows_the_grids(program_.constants[constant]); };
        return std::ranges::all_of(probe_.constants(), is_regular) ? std::optional(found_) : std::nullopt;
    }

private:
    struct Cell {
        std::int64_t image = 0, row = 0, column = 0;
    };

    /// As the program computes it, for a cell of the level in hand.
    double field(Cell cell, std::int64_t index) {
        const std::int64_t box = first_cell_ + cell.row * columns_ + cell.column;
        return probe_.at(list_, head_.transposed ? Shape{cell.image, box, index} : Shape{cell.image, index, box});
    }

    /// The same while every source holds this number.
    double field_at(double number, Cell cell, std::int64_t index) {
        probe_.set_numbers([number](Value /*source*/, const Shape& /*index*/) { return number; });
        return field(cell, index);
    }

    /// The first channel that a field of the first cell reads, and how many it reads.
    ChannelSpan source_of(std::int64_t index) {
        if (std::isnan(field_at(0, {}, index)) || probe_.sources().empty()) {
            return {};
        }
        const auto [source, place] = *probe_.sources().begin();
        return {{source}, index_of(place, program_.shapes[source])[1], std::ssize(probe_.sources())};
    }

    bool fits_level(const ChannelSpan& span) const {
        const auto fits = [&](const Shape& shape) {
            return shape == Shape{images_, shape[1], rows_, columns_} && span.first + span.count <= shape[1];
        };
        return span.value && fits(program_.shape(span.value));
    }

    /// Guesses from a few numbers. `level_agrees` has the last word.
    bool add_level() {
        Level level{.classes = source_of(box_fields)};
        if (!level.classes.value) {
            return false;
        }
        level.classes.count = head_.classes;
        rows_ = program_.shape(level.classes.value)[2];
        columns_ = program_.shape(level.classes.value)[3];
        if (first_cell_ + rows_ * columns_ > cells_) {
            return false;
        }
        // A box's width follows from two of its sides.
        level.distances = source_of(2);
        level.distances.count *= 2;
        if (head_.extra_fields > 0) {
            level.extras = source_of(box_fields + head_.classes);
            level.extras.count = head_.extra_fields;
        }
        detail::DecodeCellsOptions& decoding = found_.decoding;
        if (found_.levels.empty()) {
            decoding.logits = field_at(0, {}, box_fields) != 0;
            decoding.bins = level.distances.count / 4;
        }
        // Over a tiny input, several strides give one grid.
        const double stride = 2 * field_at(0, {}, 0);
        decoding.strides.push_back(static_cast<float>(std::round(stride)));
        for (std::int64_t extra = 0; extra < head_.extra_fields; ++extra) {
            decoding.extras.push_back(fitted(box_fields + head_.classes + extra));
        }
        found_.levels.push_back(level);
        return fits_level(level.classes) && fits_level(level.distances) && decoding.bins > 0 &&
               level.distances.count == 4 * decoding.bins && (head_.extra_fields == 0 || fits_level(level.extras));
    }

    CellField fitted(std::int64_t index) {
        const double at_zero = field_at(0, {}, index), rise = field_at(1, {}, index) - at_zero;
        const bool bends = !is_close(field_at(2, {}, index) - at_zero, 2 * rise, std::abs(rise));
        const double gain = bends ? rise / (sigmoid(1) - 0.5) : rise;
        return {bends, static_cast<float>(gain),
                static_cast<float>(columns_ > 1 ? field_at(0, {.column = 1}, index) - at_zero : 0),
                static_cast<float>(rows_ > 1 ? field_at(0, {.row = 1}, index) - at_zero : 0),
                static_cast<float>(at_zero - (bends ? gain / 2 : 0))};
    }

    /// In the corners and inside, on numbers both small and large.
    bool level_agrees() {
        const std::int64_t last_row = rows_ - 1, last_column = columns_ - 1;
        return cell_agrees({images_ - 1, last_row, last_column}, 3, true) && cell_agrees({}, 12, false) &&
               cell_agrees({0, 0, last_column}, 1, false) && cell_agrees({0, last_row, 0}, 30, false) &&
               cell_agrees({images_ / 2, rows_ / 3, columns_ / 2}, 6, false);
    }

    bool cell_agrees(Cell cell, double range, bool with_every_class) {
        const auto number = [this, range](Value source, const Shape& index) {
            return range * noise(source, place_of(index, program_.shape(source)));
        };
        probe_.set_numbers(number);
        const auto channel = [&](const ChannelSpan& span, std::int64_t index) {
            return number(span.value, {cell.image, span.first + index, cell.row, cell.column});
        };
        const Level& level = found_.levels.back();
        const detail::DecodeCellsOptions& decoding = found_.decoding;
        const double stride = decoding.strides.back();
        bool agrees = true;
        for (std::int64_t index = with_every_class ? 0 : head_.classes - 1; agrees && index < head_.classes; ++index) {
            const double value = channel(level.classes, index);
            agrees = is_close(field(cell, box_fields + index), decoding.logits ? sigmoid(value) : value, 0);
        }
        std::vector<double> extras;
        for (const CellField& formula : std::span(decoding.extras).last(head_.extra_fields)) {
            const double value = channel(level.extras, std::ssize(extras));
            extras.push_back(formula.gain * (formula.sigmoid ? sigmoid(value) : value) + formula.offset +
                             formula.per_column * double(cell.column) + formula.per_row * double(cell.row));
            agrees = agrees && is_close(field(cell, box_fields + head_.classes + std::ssize(extras) - 1), extras.back(),
                                        std::abs(formula.gain) * range);
        }
        std::array<double, 4> sides{};
        for (std::int64_t side = 0; side < 4; ++side) {
            double sum = 0, weighted = 0;
            for (std::int64_t bin = 0; bin < decoding.bins; ++bin) {
                const double weight = std::exp(channel(level.distances, side * decoding.bins + bin));
                sum += weight;
                weighted += weight * double(bin);
            }
            sides[side] = decoding.bins == 1 ? channel(level.distances, side) : weighted / sum;
        }
        const double angle = decoding.rotated ? extras[0] : 0;
        const double right = (sides[2] - sides[0]) / 2, down = (sides[3] - sides[1]) / 2;
        const std::array box = {double(cell.column) + 0.5 + right * std::cos(angle) - down * std::sin(angle),
                                double(cell.row) + 0.5 + right * std::sin(angle) + down * std::cos(angle),
                                sides[0] + sides[2], sides[1] + sides[3]};
        for (std::int64_t index = 0; agrees && index < box_fields; ++index) {
            agrees = is_close(field(cell, index), box[index] * stride, (range + double(decoding.bins)) * stride);
        }
        return agrees;
    }

    /// Whether the cells that were tried speak for all: a constant with a number for each cell must be linear in the
    /// row and the column on each level, and any other must be too small to tell the cells apart.
    bool follows_the_grids(const HostTensor& constant) const {
        const Shape& shape = constant.shape();
        const auto axis = std::ranges::find(shape, cells_);
        if (axis == shape.end()) {
            return constant.elements() <= std::max(16 * found_.decoding.bins, head_.extra_fields);
        }
        const std::int64_t inner = element_count(Shape(axis + 1, shape.end()));
        for (std::int64_t line = 0; line < constant.elements() / cells_; ++line) {
            std::int64_t first = line / inner * cells_ * inner + line % inner;
            for (const Level& level : found_.levels) {
                const Shape& grid = program_.shape(level.classes.value);
                const auto at = [&](std::int64_t row, std::int64_t column) {
                    return constant.get(first + (row % grid[2] * grid[3] + column % grid[3]) * inner);
                };
                const double corner = at(0, 0), per_row = at(1, 0) - corner, per_column = at(0, 1) - corner;
                for (std::int64_t cell = 0; cell < grid[2] * grid[3]; ++cell) {
                    const std::int64_t row = cell / grid[3], column = cell % grid[3];
                    if (!is_close(at(row, column), corner + per_row * double(row) + per_column * double(column), 0)) {
                        return false;
                    }
                }
                first += grid[2] * grid[3] * inner;
            }
        }
        return true;
    }

    const Program& program_;
    const InputFormat& format_;
    const Head& head_;
    Value list_;
    std::int64_t images_, cells_;
    Probe probe_;
    RecognisedHead found_;
    // Of the level in hand.
    std::int64_t first_cell_ = 0, rows_ = 0, columns_ = 0;
};

} // namespace

std::optional<RecognisedHead> recognise_head(const Program& program, const Model& model) {
    if (model.heads.size() != 1) {
        return std::nullopt;
    }
    const Head& head = model.heads[0];
    if (head.kind != HeadKind::yolov8 || !head.has_bounded_scores || head.output >= program.outputs.size() ||
        head.classes < 1 || head.extra_fields < (head.extras == Extras::angle ? 1 : 0)) {
        return std::nullopt;
    }
    const Shape& list = program.shape(program.outputs[head.output].value);
    const bool has_fields = list.size() == 3 && element_count(list) > 0 &&
                            list[head.transposed ? 2 : 1] >= box_fields + head.classes + head.extra_fields;
    return has_fields ? Recogniser(program, model).run() : std::nullopt;
}

} // namespace convoy::net
