#include "cuda/ops/deform/deform_plans.hpp"

#include "cuda/sparse/pixel_work.hpp"

#include <numeric>

namespace convoy::cuda {

SampledImage sampled_image(const PixelRows& image, const SampleField& field) {
    const SampleLayout& layout = field.layout;
    const auto tap_values = [&](const ImageView& view, auto channel_of) {
        const auto bytes = [&](std::int64_t elements) { return elements * size_of(view.dtype); };
        const auto channel_bytes = [&](int group, int tap) {
            return bytes((layout.*channel_of)(group, tap) * view.channel_stride);
        };
        return TapValues{static_cast<const char*>(view.data) + channel_bytes(0, 0),
                         bytes(view.image_stride),
                         static_cast<std::uint32_t>(bytes(view.row_stride)),
                         static_cast<std::uint32_t>(bytes(view.column_stride)),
                         static_cast<std::uint32_t>(channel_bytes(1, 0) - channel_bytes(0, 0)),
                         static_cast<std::int32_t>(channel_bytes(0, 1) - channel_bytes(0, 0))};
    };
    return {image,
            field,
            tap_values(field.offset, &SampleLayout::dy_channel),
            tap_values(field.mask, &SampleLayout::mask_channel),
            (layout.dx_channel(0, 0) - layout.dy_channel(0, 0)) * field.offset.channel_stride *
                size_of(field.offset.dtype),
            Divisor(layout.aggregates ? layout.window.rows.taps : layout.window.columns.taps)};
}

void need_addressable_fields(const Planner& plan, const DeformLayout& layout) {
    for (const std::size_t input : {layout.offset_index, layout.mask_index.value_or(layout.offset_index)}) {
        TensorDesc one_image = plan.problem.inputs[input];
        one_image.shape[0] = 1;
        need(one_image.span_bytes() <= INT32_MAX, "offsets that span at most 2 GiB for one image");
    }
}

std::function<SampledImage(const Run&)> plan_sampled_image(Planner& plan, const DeformLayout& layout) {
    need_addressable_fields(plan, layout);
    return [layout, image = AlignedImage(plan, layout.image_index, AlignedImage::Address::aligned)](const Run& run) {
        return sampled_image(image.get(run).rows, layout.field(run.inputs));
    };
}

SampleSubwarps sample_subwarps(const DeformLayout& layout, DType dtype, bool whole_groups) {
    const auto group_vectors = static_cast<std::int32_t>(layout.samples.group_channels * size_of(dtype) / vector_bytes);
    const std::int32_t lanes = std::gcd(group_vectors, SampleSubwarps::block_lanes);
    const std::int32_t group_subwarps = whole_groups ? 1 : group_vectors / lanes;
    const std::int32_t subwarps = layout.samples.groups * group_subwarps;
    return {lanes,
            whole_groups ? 1 : std::min(lanes, SampleSubwarps::max_subwarp_pixels),
            subwarps,
            Divisor(group_subwarps),
            Divisor(divide_up(subwarps * lanes, SampleSubwarps::block_lanes)),
            PixelNumbering(layout.output),
            layout.output};
}

void need_subwarps(const DeformLayout& layout, DType dtype) {
    need(dtype != DType::float64, "a type up to float32");
    need(layout.samples.group_channels * size_of(dtype) % vector_bytes == 0, "a multiple of 16 bytes in each group");
    const std::int64_t blocks = sample_subwarps(layout, dtype, false).blocks();
    need(blocks > 0 && blocks <= max_pixels && layout.input.pixels() <= max_pixels &&
             layout.output.pixels() <= max_pixels / SampleSubwarps::strip_rows,
         "some pixels, and fewer than 2^28");
}

Enqueue plan_aggregate(Planner& plan) {
    need(!plan.is_sparse || !plan.is_exact, "fast mode, since it publishes parts of pixels");
    const DeformLayout layout(plan.problem);
    need_subwarps(layout, plan.dtype);
    return [sampled = plan_sampled_image(plan, layout), subwarps = sample_subwarps(layout, plan.dtype, false),
            work = PixelWork(plan)](const Run& run) {
        launch_aggregate(run, {sampled(run), subwarps, work.begin(run)});
    };
}

} // namespace convoy::cuda
