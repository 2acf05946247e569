#include "reference/changes/mark_changes_builder.hpp"

#include <convoy/ops/mark_changes.hpp>

#include <algorithm>

namespace convoy::portable {

using detail::MarkChanges;
using Task = MarkChangesTask;

static_assert(std::int64_t{Task::block_side} * Task::cell_blocks == MarkChanges::cell_side);
static_assert(MarkChanges::level == 0 && MarkChanges::first_cell == 1 && MarkChanges::end_cell == 2);

MarkChangesBuilder::MarkChangesBuilder(Device& /*device*/, const Problem& problem) {
    const detail::MarkChangesOptions& options = problem.as<MarkChanges>().options();
    task_.size = size_of_image(problem.inputs[0].shape);
    task_.settings_stride = problem.inputs[2].strides[0];
    task_.field_stride = problem.inputs[2].strides[1];
    std::ranges::copy(problem.outputs[0].strides, task_.mask_strides);
    task_.black = options.black;
    task_.steps_per_unit = 255 / options.range;

    const auto bytes = [&](std::int64_t items, std::size_t size) {
        return task_.size.images * items * static_cast<std::int64_t>(size);
    };
    cells_offset_ = bytes(std::int64_t{task_.block_rows()} * task_.block_columns(), sizeof(Task::Block));
    pictures_offset_ = cells_offset_ + bytes(MarkChanges::cell_count(problem.inputs[0].shape), sizeof(Task::Cell));
    scratch_bytes_ = pictures_offset_ + bytes(1, sizeof(Task::Picture));
}

Task MarkChangesBuilder::bind_tensors(const Inputs& inputs, const Arguments& arguments) const {
    Task task = task_;
    task.frame = view_of(inputs[0]);
    task.published = view_of(inputs[1]);
    task.settings = inputs[2].data<float>();
    task.mask = arguments.outputs[0].data<std::uint32_t>();
    return task;
}

Task MarkChangesBuilder::bind(const Inputs& inputs, const Arguments& arguments) const {
    Task task = bind_tensors(inputs, arguments);
    task.blocks = scratch_at<Task::Block>(arguments, 0);
    task.cells = scratch_at<Task::Cell>(arguments, cells_offset_);
    task.pictures = scratch_at<Task::Picture>(arguments, pictures_offset_);
    return task;
}

} // namespace convoy::portable
