#include "reference/detection/cell_builders.hpp"

#include <convoy/ops/decode_cells.hpp>

namespace convoy::portable {
namespace {

static_assert(CellPyramid::most_levels == detail::most_pyramid_levels);

/// The levels' classes are the inputs from `first` on, `step` apart.
CellPyramid pyramid_of(const Problem& problem, std::size_t first, std::size_t step, bool logits) {
    CellPyramid pyramid{.logits = logits, .threshold_stride = problem.inputs.back().strides[0]};
    for (std::size_t input = first; input + 1 < problem.inputs.size(); input += step) {
        const ImageSize size = size_of_image(problem.inputs[input].shape);
        pyramid.levels[pyramid.level_count++] = {.width = size.width, .first_word = pyramid.words};
        pyramid.words += size.height * size.mask_words();
        pyramid.classes = size.channels;
    }
    return pyramid;
}

void bind_level(CellLevel& level, const Tensor& mask, const Tensor& classes) {
    level.classes = view_of(classes);
    level.mask = mask.data<std::uint32_t>();
    level.mask_image_stride = mask.strides()[0];
    level.mask_row_stride = mask.strides()[1];
    level.mask_word_stride = mask.strides()[2];
}

} // namespace

SelectCellsBuilder::SelectCellsBuilder(Device& /*device*/, const Problem& problem)
    : images_(problem.inputs[0].shape[0]),
      pyramid_(pyramid_of(problem, 0, 1, problem.as<detail::SelectCells>().options().logits)) {}

SelectCellsTask SelectCellsBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    SelectCellsTask task{pyramid_};
    task.pyramid.thresholds = inputs[arguments.inputs.size() - 1].data<float>();
    for (std::int32_t level = 0; level < pyramid_.level_count; ++level) {
        bind_level(task.pyramid.levels[level], arguments.outputs[level], inputs[level]);
    }
    return task;
}

DecodeCellsBuilder::DecodeCellsBuilder(Device& device, const Problem& problem)
    : images_(problem.inputs[0].shape[0]), inputs_per_level_(problem.as<detail::DecodeCells>().inputs_per_level()) {
    const auto& op = problem.as<detail::DecodeCells>();
    const detail::DecodeCellsOptions& options = op.options();
    std::vector<CellFieldFormula> formulas;
    for (const auto& [sigmoid, gain, per_column, per_row, offset] : options.extras) {
        formulas.push_back({sigmoid ? 1.0F : 0.0F, gain, per_column, per_row, offset});
    }
    extras_ = upload_table(device, formulas);
    const Shape& strides = problem.outputs[0].strides;
    task_ = {.pyramid = pyramid_of(problem, 1, inputs_per_level_, options.logits),
             .best_class_only = options.best_class_only,
             .rotated = options.rotated,
             .bins = static_cast<std::int32_t>(options.bins),
             .extra_fields = static_cast<std::int32_t>(op.extra_fields()),
             .extras = extras_.data<CellFieldFormula>(),
             .capacity = options.capacity,
             .image_stride = strides[0],
             .row_stride = strides[1],
             .field_stride = strides[2],
             .total_stride = problem.outputs[1].strides[0]};
    for (std::size_t level = 0; level < options.strides.size(); ++level) {
        task_.pyramid.levels[level].stride = options.strides[level];
    }
}

DecodeCellsTask DecodeCellsBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    DecodeCellsTask task = task_;
    task.pyramid.thresholds = inputs[arguments.inputs.size() - 1].data<float>();
    for (std::int32_t index = 0; index < task.pyramid.level_count; ++index) {
        CellLevel& level = task.pyramid.levels[index];
        const std::size_t first = index * inputs_per_level_;
        bind_level(level, inputs[first], inputs[first + 1]);
        level.distances = view_of(inputs[first + 2]);
        level.extras = task.extra_fields > 0 ? view_of(inputs[first + 3]) : ImageView();
    }
    task.rows = data_of(arguments.outputs[0]);
    task.totals = arguments.outputs[1].data<std::int64_t>();
    return task;
}

} // namespace convoy::portable
