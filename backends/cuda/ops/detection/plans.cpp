#include "cuda/plans.hpp"
#include "cuda/general/general_plans.hpp"
#include "cuda/ops/detection/kernels.hpp"
#include "reference/detection/cell_builders.hpp"
#include "reference/pictures/picture_builders.hpp"

#include <convoy/ops/decode_boxes.hpp>
#include <convoy/ops/decode_cells.hpp>

#include <algorithm>

namespace convoy::cuda {

Enqueue plan_decode_boxes(Planner& plan) {
    const TensorDesc& head = plan.problem.inputs[0];
    const Shape& rows = plan.problem.outputs[0].shape;
    need(!plan.in_double && head.elements() > 0, "a type up to float32, and a head with boxes");
    need(plan.problem.as<DecodeBoxes>().options().kind != HeadKind::yolov8,
         "an objectness, which rules most boxes out");
    need(std::max(head.elements(), rows[1]) <= max_pixels, "fewer values and rows");
    const DecodeBoxesBuilder builder(plan.device, plan.problem);
    plan.reserve(builder.scratch_bytes());
    return [builder, images = static_cast<std::int32_t>(rows[0])](const Run& run) {
        launch_decode_boxes(run, builder.bind(run.inputs, run.arguments), images);
    };
}

Enqueue plan_select_cells(Planner& plan) {
    const SelectCellsBuilder builder(plan.device, plan.problem);
    const Descs levels = Descs(plan.problem.inputs).first(plan.problem.outputs.size());
    need(!plan.in_double && builder.count() <= max_pixels, "a type up to float32, and fewer cells");
    need(std::ranges::all_of(
             levels, [&](const TensorDesc& level) { return level.dtype == plan.dtype && has_aligned_pixels(level); }),
         "classes of one type, in aligned pixels");
    return [builder](const Run& run) {
        const SelectCellsTask task = builder.bind(run.inputs, run.arguments);
        const auto is_aligned = [](const CellLevel& level) {
            return reinterpret_cast<std::uintptr_t>(level.classes.data) % vector_bytes == 0;
        };
        std::ranges::all_of(task.pyramid.levels, is_aligned)
            ? launch_select_cells(run, task, static_cast<std::int32_t>(builder.count()))
            : launch_tasks<float>(run, task, builder.count());
    };
}

Enqueue plan_decode_cells(Planner& plan) {
    const auto& op = plan.problem.as<detail::DecodeCells>();
    const Descs inputs = plan.problem.inputs;
    const Shape& rows = plan.problem.outputs[0].shape;
    need(op.options().best_class_only, "one row for each cell");
    std::int64_t cells = 0;
    for (std::size_t classes = 1; classes + 1 < inputs.size(); classes += op.inputs_per_level()) {
        need(!plan.in_double && inputs[classes].dtype == inputs[1].dtype, "levels of one type, up to float32");
        cells += inputs[classes].shape[2] * inputs[classes].shape[3];
    }
    need(std::max(rows[0] * rows[1], cells) <= max_pixels, "fewer rows and cells");
    const DecodeCellsBuilder builder(plan.device, plan.problem);
    return [builder, images = static_cast<std::int32_t>(rows[0])](const Run& run) {
        launch_decode_cells(run, builder.bind(run.inputs, run.arguments), images);
    };
}

} // namespace convoy::cuda
