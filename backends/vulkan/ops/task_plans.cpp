// The tasks of backends/reference, which have no sparse form. Each has a shader, and an operator that gives it its
// parameters.

#include "reference/changes/mark_changes_builder.hpp"
#include "reference/changes/threshold_builder.hpp"
#include "reference/detection/cell_builders.hpp"
#include "reference/detection/mask_logits_builder.hpp"
#include "reference/elementwise/pointwise_builders.hpp"
#include "reference/images/builders.hpp"
#include "reference/pictures/picture_builders.hpp"
#include "reference/reduce/reduce_builder.hpp"
#include "reference/softmax/softmax_builder.hpp"
#include "vulkan/ops/plans.hpp"
#include "vulkan/runtime/vulkan_device.hpp"

#include <convoy/ops/mark_changes.hpp>
#include <convoy/ops/preprocess.hpp>

#include <array>

namespace convoy::vulkan {
namespace {

template <int Tensors> Commands& operator<<(Commands& commands, const StridedIndex<Tensors>& index) {
    commands << index.axes;
    for (int axis = 0; axis < index.capacity; ++axis) {
        commands << index.sizes[axis];
        for (int tensor = 0; tensor < 4; ++tensor) {
            commands << (tensor < Tensors ? index.strides[axis].of[tensor] : 0);
        }
    }
    return commands;
}

void operator<<(Commands& commands, const ElementwiseTask& task) {
    commands << task.index << task.output << task.a << task.b << TypedData() << task.kind << task.activation;
}

void operator<<(Commands& commands, const PointwiseTask& task) {
    commands << task.index << task.output << task.a << task.b << task.c << task.kind;
}

void operator<<(Commands& commands, const ReduceTask& task) {
    static_assert(ReduceTask::block == 256, "as in shaders/arrays/strided.comp");
    commands << task.lines << task.output << task.input << TypedData() << TypedData() << task.kind << Activation()
             << task.length << 0 << 0 << task.along << task.line_count << task.neutral
             << static_cast<float>(task.divisor) << task.epsilon << task.squares << task.takes_root;
}

void operator<<(Commands& commands, const SoftmaxTask& task) {
    commands << task.lines << task.output << task.input << TypedData() << TypedData() << 0 << Activation()
             << task.length << task.output_step << task.input_step;
}

void operator<<(Commands& commands, const PreprocessTask& task) {
    for (const SamplePlane& plane : task.planes) {
        commands << plane.samples << plane.image_stride << plane.row_stride << plane.column_stride;
    }
    commands << task.is_yuv << task.x_shift << task.y_shift;
    for (const int coefficient : bit_cast<std::array<int, 6>>(task.matrix)) {
        commands << coefficient;
    }
    commands << task.output << task.size << task.left << task.top << task.width << task.height << task.column_taps
             << task.row_taps << task.blue_first << task.gains[0] << task.gains[1] << task.gains[2] << task.offsets[0]
             << task.offsets[1] << task.offsets[2] << task.fill << task.resizing << task.column_weights
             << task.row_weights << task.column_span << task.row_span;
}

void operator<<(Commands& commands, const DecodeBoxesTask& task) {
    static_assert(DecodeBoxesTask::group_boxes == 64, "as in shaders/detection/boxes.comp");
    const HeadView& head = task.head;
    commands << task.pass << task.per_image << head.values << head.image_stride << head.anchor_stride << head.row_stride
             << head.column_stride << head.field_stride << head.rows << head.columns << head.boxes << head.first_class
             << head.classes << head.extra_fields << head.kind << head.softmax << head.best_class_only << head.scale_xy
             << head.width << head.height << head.anchors << head.strides << task.thresholds << task.threshold_stride
             << task.groups << task.box_counts << task.group_counts << task.group_starts << task.rows << task.capacity
             << task.image_stride << task.row_stride << task.field_stride << task.totals << task.total_stride;
}

void operator<<(Commands& commands, const MaskLogitsTask& task) {
    static_assert(MaskLogitsTask::side == 8, "as in shaders/detection/mask_logits.comp");
    commands << task.prototypes << task.size << task.tiles << task.tile_stride << task.field_stride << task.logits
             << task.logit_strides[0] << task.logit_strides[1] << task.logit_strides[2];
}

Commands& operator<<(Commands& commands, const CellPyramid& pyramid) {
    for (const CellLevel& level : pyramid.levels) {
        commands << level.classes << level.distances << level.extras << level.mask << level.mask_image_stride
                 << level.mask_row_stride << level.mask_word_stride << level.width << level.first_word << level.stride;
    }
    return commands << pyramid.level_count << pyramid.words << pyramid.classes << pyramid.logits << pyramid.thresholds
                    << pyramid.threshold_stride;
}

void operator<<(Commands& commands, const SelectCellsTask& task) { commands << task.pyramid; }

void operator<<(Commands& commands, const DecodeCellsTask& task) {
    static_assert(DecodeCellsTask::rows_to_clear == 32, "as in shaders/detection/cells.comp");
    commands << task.pyramid << task.writes << task.per_image << task.best_class_only << task.rotated << task.bins
             << task.extra_fields << task.extras << task.word_counts << task.rows << task.capacity << task.image_stride
             << task.row_stride << task.field_stride << task.totals << task.total_stride;
}

void operator<<(Commands& commands, const MarkChangesTask& task) {
    commands << task.pass << task.per_image << task.frame << task.published << task.size << task.settings
             << task.settings_stride << task.field_stride << task.mask << task.mask_strides[0] << task.mask_strides[1]
             << task.mask_strides[2] << task.blocks << task.cells << task.pictures << task.black << task.steps_per_unit;
    for (const float limit : bit_cast<std::array<float, sizeof(ChangeLimits) / sizeof(float)>>(task.limits)) {
        commands << limit;
    }
}

Grid grid_for(const auto& /*task*/, std::int64_t count) { return grid_of(count); }
Grid grid_for(const SelectCellsTask& /*task*/, std::int64_t count) { return {count}; }
/// With one row for each cell, the masks give the counts, and the pass that counts is left out.
Grid grid_for(const DecodeCellsTask& task, std::int64_t count) {
    return {task.writes || !task.best_class_only ? count : 0};
}

template <class Builder> class TaskPlan final : public VulkanPlan {
public:
    TaskPlan(Device& device, const Problem& problem, const Shader& shader)
        : VulkanPlan(device, problem), builder_(device, problem), pipeline_(pipeline(shader)) {
        reserve_scratch(scratch_bytes_of(builder_));
        keep_constants(problem);
    }

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        start_tasks(builder_, inputs, arguments, [&](const auto& task, std::int64_t count) {
            if (const Grid grid = grid_for(task, count); grid.width > 0) {
                commands.dispatch(pipeline_, grid) << count << task;
            }
        });
    }

    Builder builder_;
    Pipeline pipeline_;
};

class ThresholdPlan final : public VulkanPlan {
public:
    static Offer offer(Device& device, const Problem& problem) {
        return std::make_shared<ThresholdPlan>(device, problem);
    }

    ThresholdPlan(Device& device, const Problem& problem)
        : VulkanPlan(device, problem), builder_(problem), pipeline_(pipeline({"thresholds"})) {
        keep_constants(problem);
    }

private:
    static constexpr std::size_t most_layers = 128; // As in shaders/changes/thresholds.comp.

    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const ThresholdFormula formula = ThresholdBuilder::bind(inputs, arguments);
        for (std::size_t first = 0; first < builder_.layer_count(); first += most_layers) {
            const std::size_t end = std::min(first + most_layers, builder_.layer_count());
            Grid grid{1, static_cast<std::int32_t>(end - first)};
            for (std::size_t index = first; index < end; ++index) {
                grid.width = std::max<std::int64_t>(grid.width, builder_.layer(inputs, index).size.images);
            }
            commands.dispatch(pipeline_, grid);
            for (const auto& table : {formula.commands, formula.shares, formula.before, formula.after}) {
                commands << table.data << table.field_stride << table.row_stride;
            }
            for (std::size_t index = first; index < end; ++index) {
                const ThresholdLayer layer = builder_.layer(inputs, index);
                commands << layer.view << layer.size << layer.sample_step << layer.first_row << layer.stream_images;
            }
        }
    }

    ThresholdBuilder builder_;
    Pipeline pipeline_;
};

template <class Builder> Kernel row(const char* op, const Shader& shader) {
    return {op, "general", [shader](Device& device, const Problem& problem) -> Offer {
                if (problem.options.sparse) {
                    return Offer::decline("dense only");
                }
                return std::make_shared<TaskPlan<Builder>>(device, problem, shader);
            }};
}

Offer offer_preprocess(Device& device, const Problem& problem) {
    const bool keeps_samples = problem.outputs[0].dtype == DType::uint8;
    if (keeps_samples && !gpu_of(device).hardware.stores_bytes) {
        return Offer::decline("8-bit samples need storageBuffer8BitAccess");
    }
    const char* to_floats = problem.options.mode == Mode::exact ? "exact_preprocess" : "preprocess";
    const char* to_samples = problem.options.mode == Mode::exact ? "exact_sample_preprocess" : "sample_preprocess";
    return row<PreprocessBuilder>(Preprocess::op_name, {keeps_samples ? to_samples : to_floats}).offer(device, problem);
}

Offer offer_mark_samples(Device& device, const Problem& problem) {
    if (!has_packed_samples(problem.inputs[0]) || !has_packed_samples(problem.inputs[1])) {
        return Offer::decline("needs rows of adjacent samples");
    }
    const Shader shader{"mark_changes", {size_of_image(problem.inputs[0].shape).channels}};
    return row<MarkChangesBuilder>(detail::MarkChanges::samples_op_name, shader).offer(device, problem);
}

} // namespace

std::vector<Kernel> task_kernels() {
    return {
        row<ElementwiseTaskBuilder>("binary", {"strided", {0}}),
        row<ElementwiseTaskBuilder>("activate", {"strided", {0}}),
        row<ElementwiseTaskBuilder>("copy", {"strided", {0}}),
        row<PointwiseTaskBuilder>("pointwise", {"strided", {1}}),
        row<ReduceBuilder>("reduce", {"strided", {2}}),
        row<SoftmaxBuilder>("softmax", {"strided", {3}}),
        {"preprocess", "general", offer_preprocess},
        row<DecodeBoxesBuilder>("decode_boxes", {"boxes"}),
        row<SelectCellsBuilder>("select_cells", {"cells", {0}}),
        row<DecodeCellsBuilder>("decode_cells", {"cells", {1}}),
        row<MaskLogitsBuilder>("mask_logits", {"mask_logits"}),
        row<MarkChangesBuilder>("mark_changes", {"mark_changes"}),
        {"mark_sample_changes", "words", offer_mark_samples},
        {"detect_sample_changes", "words", offer_sample_changes},
        {"update_thresholds", "general", ThresholdPlan::offer},
    };
}

} // namespace convoy::vulkan
