#include "cuda/ops/deform/deform_plans.hpp"

#include "cuda/gemm/gemm.hpp"
#include "cuda/runtime/aligned_image.hpp"

#include <limits>
#include <numeric>

namespace convoy::cuda {
namespace {

GemmKernels kernels_of(MmaKind policy, DType dtype, const DeformSources& sources) {
    GemmKernels kernels = deform_kernels(policy, dtype, sources.steps_share_samples);
#ifdef CONVOY_WITH_HOPPER
    if (policy == MmaKind::warpgroup) {
        kernels = sources.box.height > 0 ? patch_deform_kernels() : warpgroup_deform_kernels(dtype);
    }
#endif
    kernels.loader_cycles = sources.box.height > 0 ? 500 : 1500;
    return kernels;
}

class DeformConvPlan final : public CudaPlan {
public:
    DeformConvPlan(Device& device, const Problem& problem, const DeformLayout& layout, const GemmShape& shape,
                   MmaKind policy, const DeformSources& sources)
        : CudaPlan(device, problem), layout_(layout), work_(*this, problem),
          image_(*this, problem.inputs[layout.image_index]), sources_(sources),
          gemm_(*this, problem, shape, policy, kernels_of(policy, problem.inputs[0].dtype, sources_)) {
        for (const std::size_t input :
             {layout.image_index, layout.offset_index, layout.mask_index.value_or(layout.offset_index)}) {
            keep_constant(problem, input);
        }
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        GemmParamsWith<DeformSources> params{.sources = sources_};
        params.sources.sampled =
            sampled_image(image_.get(launch, inputs[layout_.image_index], arguments).rows, layout_.field(inputs));
        gemm_.run(launch, inputs, arguments, work_.begin(launch, arguments), {layout_.activation}, params);
    }

    DeformLayout layout_;
    PixelWork work_;
    AlignedImage image_;
    DeformSources sources_;
    Gemm gemm_;
};

class AggregatePlan final : public CudaPlan {
public:
    AggregatePlan(Device& device, const Problem& problem, const DeformLayout& layout)
        : CudaPlan(device, problem), layout_(layout), work_(*this, problem),
          image_(*this, problem.inputs[layout.image_index], AlignedImage::Address::aligned),
          subwarps_(sample_subwarps(layout, problem.inputs[0].dtype, false)) {
        keep_constants(problem);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const PixelRows image = image_.get(launch, inputs[layout_.image_index], arguments).rows;
        launch_aggregate(launch,
                         {sampled_image(image, layout_.field(inputs)), subwarps_, work_.begin(launch, arguments)});
    }

    DeformLayout layout_;
    PixelWork work_;
    AlignedImage image_;
    SampleSubwarps subwarps_;
};

Offer offer_gemm(MmaKind policy, Device& device, const Problem& problem, const SampleBox& box) {
    if (policy == MmaKind::fma && problem.inputs[0].dtype != DType::float32) {
        return Offer::decline("float32 only, since the samples would be rounded");
    }
    const DeformLayout layout(problem);
    if (const auto reason = why_no_samples(layout, problem)) {
        return Offer::decline(*reason);
    }
    GemmShape shape = deform_shape(layout, problem);
    shape.box_bytes = box.bytes();
    if (const auto reason = why_no_gemm(policy, hardware_of(device), problem, shape)) {
        return Offer::decline(*reason);
    }
    DeformSources sources = deform_sources(layout, shape, problem.inputs[0].dtype, problem.options.mode);
    sources.box = box;
    if (policy == MmaKind::warpgroup && !sources.steps_share_samples) {
        return Offer::decline("needs groups of whole steps of 128 bytes");
    }
    if (policy == MmaKind::warpgroup && layout.group_inputs * layout.samples.taps < 64) {
        return Offer::decline("the roundings of its blend need a longer sum to even out");
    }
    return std::make_shared<DeformConvPlan>(device, problem, layout, shape, policy, sources);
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

std::optional<std::string> why_no_samples(const DeformLayout& layout, const Problem& problem) {
    for (const std::size_t input : {layout.offset_index, layout.mask_index.value_or(layout.offset_index)}) {
        TensorDesc one_image = problem.inputs[input];
        one_image.shape[0] = 1;
        if (one_image.span_bytes() > std::numeric_limits<std::int32_t>::max()) {
            return "the offsets of one image span more than 2 GiB";
        }
    }
    return std::nullopt;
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
    const auto extent = [](const WindowAxis& axis, std::int64_t outputs, std::int64_t margin) {
        return (outputs - 1) * axis.stride + std::int64_t{axis.taps - 1} * axis.dilation + 1 + 2 * margin;
    };
    for (const std::int32_t margin : {5, 4}) {
        const std::int64_t height = extent(window.rows, PixelTiles::patch_height, margin);
        const std::int64_t width = extent(window.columns, PixelTiles::patch_width, margin);
        if (width <= gemm_threads / step_vectors && height * width <= most_pixels) {
            return {static_cast<std::int32_t>(height), static_cast<std::int32_t>(width), margin,
                    static_cast<std::int32_t>(width * step_bytes)};
        }
    }
    return {};
}

std::optional<std::string> why_no_box(const DeformLayout& layout) {
    if (layout.group_inputs % step_channels != 0 || layout.samples.group_channels % step_channels != 0) {
        return "needs groups of whole steps of 64 channels";
    }
    if (sample_box(layout.samples.window).height == 0 || layout.samples.taps < 4) {
        return "its samples lie too far apart";
    }
    // Unused pixels cost nothing until there are enough blocks to fill the GPU.
    const ImageSize& size = layout.output;
    const std::int64_t covered = std::int64_t{size.images} * round_up(size.height, PixelTiles::patch_height) *
                                 round_up(size.width, PixelTiles::patch_width);
    if (covered > std::max<std::int64_t>(64 * tile_pixels, size.pixels() * 4 / 3)) {
        return "too much of its patches would be empty";
    }
    return std::nullopt;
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

std::optional<std::string> why_no_subwarps(const DeformLayout& layout, const Problem& problem) {
    const DType dtype = problem.inputs[0].dtype;
    if (dtype == DType::float64) {
        return "no float64";
    }
    if (layout.samples.group_channels * size_of(dtype) % vector_bytes != 0) {
        return "a group's channels are no multiple of 16 bytes";
    }
    const std::int64_t blocks = sample_subwarps(layout, dtype, false).blocks();
    if (blocks == 0 || blocks > max_pixels || layout.input.pixels() > max_pixels ||
        layout.output.pixels() > max_pixels / SampleSubwarps::strip_rows) {
        return "no pixels, or too many";
    }
    return why_no_samples(layout, problem);
}

Offer offer_deform_conv(MmaKind policy, Device& device, const Problem& problem) {
    return offer_gemm(policy, device, problem, {});
}

Offer offer_deform_patches(Device& device, const Problem& problem) {
    const DeformLayout layout(problem);
    if (problem.options.sparse || problem.inputs[0].dtype != DType::float16) {
        return Offer::decline("needs dense float16");
    }
    if (const auto reason = why_no_box(layout)) {
        return Offer::decline(*reason);
    }
    return offer_gemm(MmaKind::warpgroup, device, problem, sample_box(layout.samples.window));
}

Offer offer_aggregate(Device& device, const Problem& problem) {
    if (problem.options.sparse && problem.options.mode == Mode::exact) {
        return Offer::decline("publishes parts of pixels");
    }
    const DeformLayout layout(problem);
    if (const auto reason = why_no_subwarps(layout, problem)) {
        return Offer::decline(*reason);
    }
    return std::make_shared<AggregatePlan>(device, problem, layout);
}

} // namespace convoy::cuda
