#include "cuda/ops/deform/deform_plans.hpp"

#include "cuda/gemm/gemm.hpp"

#include <numeric>

namespace convoy::cuda {
namespace {

Enqueue plan_gemm(Planner& plan, MmaKind policy, const DeformLayout& layout, const SampleBox& box) {
    need(policy != MmaKind::fma || plan.dtype == DType::float32, "float32, since the samples would be rounded");
    GemmShape shape = deform_shape(layout, plan.problem);
    shape.box_bytes = box.bytes();
    need_gemm(plan, policy, shape);
    DeformSources fixed = deform_sources(layout, shape, plan.dtype, plan.problem.options.mode);
    fixed.box = box;
    GemmKernels kernels = deform_kernels(policy, plan.dtype, fixed.steps_share_samples);
    if (policy == MmaKind::warpgroup) {
        need(fixed.steps_share_samples, "groups of whole steps of 128 bytes");
        need(layout.group_inputs * layout.samples.taps >= 64, "a longer sum, to even out the roundings of its blend");
        if constexpr (hopper_is_built) {
            kernels = box.height > 0 ? patch_deform_kernels() : warpgroup_deform_kernels(plan.dtype);
        }
    }
    kernels.loader_cycles = box.height > 0 ? 500 : 1500;
    return [=, sampled = plan_sampled_image(plan, layout, AlignedImage::Address::any), work = PixelWork(plan),
            gemm = Gemm(plan, shape, policy, kernels)](const Run& run) {
        DeformSources sources = fixed;
        sources.sampled = sampled(run);
        gemm(run, sources, work.begin(run), {layout.activation});
    };
}

} // namespace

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

std::function<SampledImage(const Run&)> plan_sampled_image(Planner& plan, const DeformLayout& layout,
                                                           AlignedImage::Address address) {
    for (const std::size_t input : {layout.offset_index, layout.mask_index.value_or(layout.offset_index)}) {
        TensorDesc one_image = plan.problem.inputs[input];
        one_image.shape[0] = 1;
        need(one_image.span_bytes() <= INT32_MAX, "offsets that span at most 2 GiB for one image");
    }
    return [layout, image = AlignedImage(plan, layout.image_index, address)](const Run& run) {
        return sampled_image(image.get(run).rows, layout.field(run.inputs));
    };
}

GemmShape deform_shape(const DeformLayout& layout, const Problem& problem) {
    const std::size_t weight = layout.weight_index.value();
    return {.window = layout.samples.window,
            .images = layout.input.images,
            .groups = layout.groups,
            .group_filters = layout.group_filters,
            .source_channels = std::vector(layout.samples.groups, layout.samples.group_channels),
            .weight = weight,
            .bias = layout.bias_index,
            .weight_order = filters_as_given(problem.inputs[weight])};
}

DeformSources deform_sources(const DeformLayout& layout, const GemmShape& shape, DType dtype, Mode mode) {
    const std::vector<DepthVector> vectors = order_depth(shape, dtype, depth_order(mode)).inputs;
    bool shared = true;
    for (std::size_t index = 0; index < vectors.size(); ++index) {
        const DepthVector& vector = vectors[index];
        const DepthVector& first = vectors[index - index % step_vectors];
        shared &= vector.bytes == 0 || (vector.source == first.source && vector.row_offset == first.row_offset &&
                                        vector.column_offset == first.column_offset);
    }
    return {.row_dilation = Divisor(shape.window.rows.dilation),
            .column_dilation = Divisor(shape.window.columns.dilation),
            .group_bytes = static_cast<std::int32_t>(layout.samples.group_channels * size_of(dtype)),
            .steps_share_samples = shared};
}

SampleBox sample_box(const Window& window, std::int64_t most_pixels) {
    for (const std::int32_t margin : {5, 4}) {
        const std::int64_t height = input_extent(window.rows, PixelTiles::patch_height) + 2 * margin;
        const std::int64_t width = input_extent(window.columns, PixelTiles::patch_width) + 2 * margin;
        if (width <= gemm_threads / step_vectors && height * width <= most_pixels) {
            return {static_cast<std::int32_t>(height), static_cast<std::int32_t>(width), margin,
                    static_cast<std::int32_t>(width * step_bytes)};
        }
    }
    return {};
}

void need_box(const DeformLayout& layout) {
    need(layout.group_inputs % step_channels == 0 && layout.samples.group_channels % step_channels == 0,
         "groups of whole steps of 64 channels");
    need(sample_box(layout.samples.window).height > 0 && layout.samples.taps >= 4, "samples that lie close together");
    // Unused pixels cost nothing until there are enough blocks to fill the GPU.
    const std::int64_t patches = tile_grid(layout.output, PixelTiles::patch_height, PixelTiles::patch_width).pixels();
    need(patches <= 64 || patches * tile_pixels <= layout.output.pixels() * 4 / 3, "patches that are mostly full");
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

Enqueue plan_deform_conv(Planner& plan, MmaKind policy) {
    return plan_gemm(plan, policy, DeformLayout(plan.problem), {});
}

Enqueue plan_deform_patches(Planner& plan) {
    const DeformLayout layout(plan.problem);
    need(!plan.is_sparse && plan.dtype == DType::float16, "a dense call in float16");
    need_box(layout);
    return plan_gemm(plan, MmaKind::warpgroup, layout, sample_box(layout.samples.window));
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
