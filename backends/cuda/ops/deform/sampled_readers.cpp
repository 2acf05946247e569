#include "cuda/ops/deform/deform_plans.hpp"
#include "cuda/sparse/pixel_work.hpp"

namespace convoy::cuda {

ReaderFinder plan_sampled_readers(Planner& plan) {
    const DeformLayout layout(plan.problem);
    const auto readers = plan.reserve<std::uint32_t>(mask_desc(plan.problem.outputs[0].shape).elements());
    return [=, in_double = plan.in_double](const Run& run) {
        const SampleLayout& samples = layout.samples;
        ReaderSearch search{.changes = {samples, view_of(run.inputs[layout.offset_index])},
                            .size = layout.output,
                            .words = PixelNumbering(tile_grid(layout.output, 1, 32)),
                            .offset_channels = layout.offset_channels,
                            .samples = samples.groups * samples.taps,
                            .taps = Divisor(samples.taps),
                            .inner_taps =
                                Divisor(samples.aggregates ? samples.window.rows.taps : samples.window.columns.taps),
                            .readers = run.at(readers)};
        for (const auto& [input, mask] : run.arguments.changes.value().inputs) {
            if (input == layout.image_index) {
                search.changes.changed = mask.data<std::uint32_t>();
                launch_reader_search(run, search, in_double);
                search.continues = true;
            }
        }
        return search.readers;
    };
}

} // namespace convoy::cuda
