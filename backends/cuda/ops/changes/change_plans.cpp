#include "cuda/general/general_plans.hpp"
#include "cuda/ops/changes/kernels.hpp"
#include "cuda/plans.hpp"
#include "reference/changes/mark_changes_builder.hpp"
#include "reference/changes/threshold_builder.hpp"
#include "reference/images/builders.hpp"
#include "reference/views/packed_rows.hpp"

#include <convoy/ops/detect_changes.hpp>

#include <algorithm>
#include <map>

namespace convoy::cuda {
namespace {

void need_comparable(const TensorDesc& frame, const TensorDesc& published) {
    need_countable_pixels(frame);
    need(samples_refusal(frame, published) == nullptr, "rows of adjacent samples");
}

const ThresholdParams::Places* upload_places(Planner& plan, const ThresholdLayer& layer) {
    std::vector<std::pair<std::int64_t, int>> sorted(ThresholdFormula::samples);
    for (int number = 0; number < ThresholdFormula::samples; ++number) {
        sorted[number] = {layer.sample_offset(number), number};
    }
    std::ranges::sort(sorted);
    std::vector<ThresholdParams::Places> table(1);
    for (int index = 0; index < ThresholdFormula::samples; ++index) {
        table[0].offsets[index] = static_cast<std::uint32_t>(sorted[index].first);
        table[0].numbers[index] = static_cast<std::uint16_t>(sorted[index].second);
    }
    return sorted.back().first <= UINT32_MAX ? plan.upload(table) : nullptr;
}

} // namespace

Enqueue plan_mark_changes(Planner& plan) {
    using Task = MarkChangesTask;
    need_comparable(plan.problem.inputs[0], plan.problem.inputs[1]);
    constexpr int side = Task::block_side * Task::cell_blocks;
    const ImageSize grid = tile_grid(size_of_image(plan.problem.inputs[0].shape), side, side);
    const auto cells = plan.reserve<Task::Cell>(grid.pixels());
    const auto differences = plan.reserve<float2>(grid.pixels() * Task::cell_blocks * Task::cell_blocks);
    return [=, builder = MarkChangesBuilder(plan.device, plan.problem)](const Run& run) {
        Task task = builder.bind_tensors(run.inputs, run.arguments);
        task.cells = run.at(cells);
        launch_mark_changes(run, {task, PixelNumbering(grid), static_cast<std::int32_t>(grid.pixels()),
                                  Divisor(divide_up(grid.height * grid.width, 32)), run.at(differences)});
    };
}

Enqueue plan_detect_changes(Planner& plan) {
    if (!plan.is_sparse) {
        return plan_pixels<ElementwiseBuilder>(plan);
    }
    const Problem& problem = plan.problem;
    need_comparable(problem.inputs[0], problem.outputs[0]);
    const ImageSize size = size_of_image(problem.inputs[0].shape), words = tile_grid(size, 1, 32);
    const auto radius = static_cast<std::int32_t>(problem.as<DetectChanges>().options().radius);
    const auto differing = plan.reserve<std::uint32_t>(words.pixels());
    return [=, in_double = plan.in_double](const Run& run) {
        const Changes& changes = run.arguments.changes.value();
        const DetectParams params{.frame = view_of(run.inputs[0]),
                                  .published = view_of(run.output()),
                                  .size = size,
                                  .words = PixelNumbering(words),
                                  .word_count = static_cast<std::int32_t>(words.pixels()),
                                  .radius = radius,
                                  .thresholds = changes.threshold.data<float>(),
                                  .marks =
                                      run.arguments.inputs.size() > 1 ? run.inputs[1].data<std::uint32_t>() : nullptr,
                                  .differing = run.at(differing),
                                  .output = changes.output.data<std::uint32_t>(),
                                  .recomputed = changes.recomputed.data<std::int64_t>()};
        launch_compare_frames(run, params, in_double);
        launch_publish_frame(run, params, in_double);
    };
}

Enqueue plan_update_thresholds(Planner& plan) {
    const ThresholdBuilder builder(plan.problem);
    std::map<std::array<std::int64_t, 6>, const ThresholdParams::Places*> known_places;
    std::vector<ThresholdParams::Layer> layers;
    std::int32_t most_images = 1;
    for (const ThresholdLayer& layer : builder.unbound_layers()) {
        const auto& [view, size] = std::tie(layer.view, layer.size);
        const ThresholdParams::Places*& places = known_places[{
            size.channels, size.height, size.width, view.channel_stride, view.row_stride, view.column_stride}];
        places = places != nullptr ? places : upload_places(plan, layer);
        layers.push_back({layer, view.dtype == DType::float64 ? nullptr : places});
        most_images = larger(most_images, size.images);
    }
    need(most_images <= max_pixels / ThresholdParams::capacity, "fewer images");
    const std::int64_t sublists = divide_up(most_images * ThresholdParams::capacity, +ThresholdParams::sublist_rows);
    const auto due = plan.reserve<std::int32_t>(sublists * ThresholdParams::sublist_rows);
    const auto due_counts = plan.reserve<std::int32_t>(sublists);
    return [=, table = plan.upload(layers), count = static_cast<std::int32_t>(layers.size())](const Run& run) {
        for (std::int32_t first = 0; first < count; first += ThresholdParams::capacity) {
            ThresholdParams params{ThresholdBuilder::bind(run.inputs, run.arguments),
                                   table + first,
                                   smaller(count - first, +ThresholdParams::capacity),
                                   Divisor(most_images),
                                   run.at(due),
                                   run.at(due_counts)};
            for (std::int32_t index = 0; index < params.layer_count; ++index) {
                params.images[index] = run.inputs[detail::UpdateThresholds::first_image + first + index].data();
            }
            launch_update_thresholds(run, params);
        }
    };
}

} // namespace convoy::cuda
