#include "cuda/sparse/sampled_readers.hpp"

#include "cuda/ops/deform/deform_params.hpp"

namespace convoy::cuda {

SampledReaders::SampledReaders(CudaPlan& plan, const Problem& problem)
    : plan_(&plan), layout_(problem), in_double_(needs_double(problem)),
      readers_(plan.reserve_scratch(mask_desc(problem.outputs[0].shape).span_bytes())) {}

const std::uint32_t* SampledReaders::find(const Launch& launch, const Arguments& arguments) const {
    const SampleLayout& samples = layout_.samples;
    ReaderSearch search{
        .changes = {samples, view_of(plan_->input(arguments, layout_.offset_index))},
        .size = layout_.output,
        .words = PixelNumbering({.height = layout_.output.height, .width = layout_.output.mask_words()}),
        .offset_channels = layout_.offset_channels,
        .samples = samples.groups * samples.taps,
        .taps = Divisor(samples.taps),
        .inner_taps = Divisor(samples.aggregates ? samples.window.rows.taps : samples.window.columns.taps),
        .readers = scratch_at<std::uint32_t>(arguments, readers_)};
    for (const auto& [input, mask] : arguments.changes.value().inputs) {
        if (input == layout_.image_index) {
            search.changes.changed = mask.data<std::uint32_t>();
            launch_reader_search(launch, search, in_double_);
            search.continues = true;
        }
    }
    return search.readers;
}

} // namespace convoy::cuda
