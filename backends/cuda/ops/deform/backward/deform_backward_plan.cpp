#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/ops/deform/backward/patch_backward.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

/// The batch goes through in slabs of images whose scratch is about this size, or one image at a time.
constexpr std::int64_t slab_bytes = std::int64_t{1} << 30;

/// The channels of `SampleGradients` at a pixel.
std::int64_t gradient_channels(const DeformLayout& layout) {
    return std::int64_t{layout.input.channels} * (layout.samples.aggregates ? 1 : layout.samples.taps);
}

ImageSize columns_size(const DeformLayout& layout, std::int32_t images) {
    return {images, static_cast<std::int32_t>(gradient_channels(layout)), layout.output.height, layout.output.width};
}

std::int64_t image_pixels(const ImageSize& size) { return std::int64_t{size.height} * size.width; }
std::int64_t image_samples(const DeformLayout& layout) {
    return image_pixels(layout.output) * layout.samples.groups * layout.samples.taps;
}

std::int32_t slab_images(const DeformLayout& layout, DType dtype) {
    const std::int64_t bytes = image_pixels(layout.output) * gradient_channels(layout) * size_of(dtype) +
                               image_gradient_scratch(image_samples(layout), cell_count(layout.samples, 1));
    const auto most = static_cast<std::int32_t>(std::max<std::int64_t>(slab_bytes / bytes, 1));
    return divide_up(layout.input.images, divide_up(layout.input.images, most));
}

/// The samples' gradients are a 1x1 convolution of the output's gradient, with a filter for each tap and channel.
GemmShape sample_gradient_shape(const DeformLayout& layout, const Problem& problem, std::int32_t images) {
    const std::size_t weight = layout.weight_index.value();
    const Shape& sizes = problem.inputs[weight].shape;
    const Shape& strides = problem.inputs[weight].strides;
    WeightOrder order{.channel_stride = strides[0]};
    for (const std::size_t axis : {1U, 3U, 2U}) {
        order.filters.add_outer(sizes[axis], {{strides[axis]}});
    }
    order.filters.add_outer(layout.groups, {{layout.group_filters * strides[0]}});
    return {.window = {{layout.output.height, layout.output.height}, {layout.output.width, layout.output.width}},
            .images = images,
            .groups = layout.groups,
            .group_filters = layout.samples.taps * layout.group_inputs,
            .source_channels = {layout.output.channels},
            .weight = weight,
            .weight_order = order};
}

ImageView from_image(ImageView view, std::int32_t image) {
    view.data = view.data != nullptr ? static_cast<char*>(view.data) + image * view.image_stride * size_of(view.dtype)
                                     : nullptr;
    return view;
}

PixelRows from_image(PixelRows rows, const ImageSize& size, std::int32_t image) {
    return {rows.data + image * image_pixels(size) * rows.pixel_bytes, rows.pixel_bytes};
}

SampleGradients sample_gradients(const SampleSlab& slab) {
    const DeformLayout& layout = slab.layout;
    const std::int64_t values = vector_bytes / size_of(slab.columns.view.dtype);
    if (layout.samples.aggregates) {
        return {slab.gradient, Divisor(layout.input.channels / values), 0, 0};
    }
    const auto group_vectors = static_cast<std::int32_t>(layout.group_inputs / values);
    return {slab.columns.rows, Divisor(group_vectors), group_vectors * layout.samples.taps, group_vectors};
}

/// What `plan_patch_sample_gradients` does, for any shape. An aggregation needs no product.
SlabStep plan_sample_gradients(Planner& plan, const DeformLayout& layout, std::int32_t images, bool wants_fields) {
    std::optional<Gemm> gemm;
    if (!layout.samples.aggregates) {
        const GemmShape shape = sample_gradient_shape(layout, plan.problem, images);
        gemm = conv_gemm(plan, shape, best_mma_kind(plan, shape));
    }
    return [=, dtype = plan.dtype](const Run& run, const SampleSlab& slab) {
        if (gemm) {
            const ImageSize size = columns_size(slab.layout, slab.layout.output.images);
            const ConvSources sources{{{size.height, size.height}, {size.width, size.width}}, {slab.gradient}};
            (*gemm)(run, sources, dense_target(slab.columns.view, size));
        }
        if (wants_fields) {
            const SampleSubwarps subwarps = sample_subwarps(slab.layout, dtype, true);
            launch_offset_gradient(
                run, {slab.sampled, subwarps, sample_gradients(slab), slab.layout.offset_channels, slab.fields}, dtype);
        }
    };
}

using SampledStep = std::function<void(const Run&, const SampledImage&, const PixelRows& gradient)>;

/// The gradients of the image, the offsets and the mask. Empty when none is wanted.
SampledStep plan_slabs(Planner& plan, const DeformLayout& layout, bool in_patches) {
    const auto image = gradient_output(plan, layout.image_index), offset = gradient_output(plan, layout.offset_index),
               mask = gradient_output(plan, layout.mask_index);
    if (!image && !offset && !mask) {
        return {};
    }
    in_patches &= offset || mask;
    const std::int32_t images = slab_images(layout, plan.dtype);
    const SlabStep step = in_patches ? plan_patch_sample_gradients(plan, layout, images)
                                     : plan_sample_gradients(plan, layout, images, offset || mask);
    const bool has_columns = !layout.samples.aggregates && (!in_patches || image);
    const Scratch<> columns = plan.reserve(has_columns ? aligned_bytes(plan.dtype, columns_size(layout, images)) : 0);
    const Scratch<> sorting = plan.reserve(
        image ? image_gradient_scratch(images * image_samples(layout), cell_count(layout.samples, images)) : 0);
    return [=, dtype = plan.dtype](const Run& run, const SampledImage& whole, const PixelRows& gradient) {
        for (std::int32_t first = 0; first < layout.input.images; first += images) {
            const auto output = [&](std::optional<std::size_t> index) {
                return index ? from_image(view_of(run.output(*index)), first) : ImageView();
            };
            const SampleField field{layout.samples, from_image(whole.field.offset, first),
                                    from_image(whole.field.mask, first)};
            SampleSlab slab{
                sampled_image(from_image(whole.image, layout.input, first), field),
                layout,
                from_image(gradient, layout.output, first),
                aligned_pixels(has_columns ? run.at(columns) : nullptr, dtype, columns_size(layout, images)),
                {output(offset), output(mask)}};
            slab.layout.input.images = slab.layout.output.images = std::min(images, layout.input.images - first);
            step(run, slab);
            if (image) {
                launch_image_gradient(run, {slab.sampled, sample_gradients(slab), slab.layout.output,
                                            dense_target(output(image), slab.layout.input), run.at(sorting)});
            }
        }
    };
}

SampledStep plan_weight_gradient(Planner& plan, const DeformLayout& layout, bool in_patches, std::size_t output) {
    const GemmShape forward = deform_shape(layout, plan.problem);
    DeformSources fixed = deform_sources(layout, forward, plan.dtype, Mode::fast);
    const WeightGradientKernel plain{deform_weight_gradient_kernel(plan.dtype, fixed.steps_share_samples)};
    const auto kernel = in_patches ? patch_weight_gradient(plan.dtype, layout, fixed) : std::nullopt;
    const WeightGradient sums(plan, forward, kernel.value_or(plain));
    return [=](const Run& run, const SampledImage& sampled, const PixelRows& gradient) {
        DeformSources sources = fixed;
        sources.sampled = sampled;
        sums(run, gradient, sources, run.output(output));
    };
}

void need_suitable(const Planner& plan, const DeformLayout& layout) {
    need(!plan.is_exact, "fast mode, since it sums in an order of its own");
    need_subwarps(layout, plan.dtype);
    need(layout.samples.group_channels % chunk_channels == 0 && layout.group_inputs % chunk_channels == 0,
         "a multiple of 8 channels in each group");
    need(gradient_channels(layout) <= max_extent && image_samples(layout) <= max_pixels &&
             cell_count(layout.samples, 1) <= max_pixels,
         "fewer samples in one image");
    // Vectors of gradient are numbered in 32 bits. A gradient that is a slice has a longer stride.
    const TensorDesc& gradient = plan.problem.inputs[0];
    const std::int64_t stride =
        std::max(gradient_channels(layout), has_aligned_pixels(gradient) ? gradient.pixel_stride() : 0);
    const std::int32_t images = slab_images(layout, plan.dtype);
    const std::int64_t values = vector_bytes / size_of(plan.dtype);
    need(images * image_pixels(layout.input) <= max_pixels / (layout.input.channels / values) &&
             images * image_pixels(layout.output) <= (std::int64_t{1} << 32) / (stride / values),
         "fewer values in one image");
    if (!layout.samples.aggregates) {
        need_gradients(plan, deform_shape(layout, plan.problem));
        need_gradients(plan, sample_gradient_shape(layout, plan.problem, images));
    }
}

} // namespace

Enqueue plan_deform_backward(Planner& plan, bool in_patches) {
    const DeformLayout layout(plan.problem);
    need_suitable(plan, layout);
    if (in_patches) {
        need_patch_gradients(plan, layout);
    }
    const auto sampled_of = plan_sampled_image(plan, layout);
    const SampledStep slabs = plan_slabs(plan, layout, in_patches);
    const auto output = gradient_output(plan, layout.weight_index);
    const SampledStep weight = output ? plan_weight_gradient(plan, layout, in_patches, *output) : nullptr;
    const GradientStep both = [=](const Run& run, const AlignedPixels& gradient) {
        const SampledImage sampled = sampled_of(run);
        for (const SampledStep* step : {&slabs, &weight}) {
            if (*step) {
                (*step)(run, sampled, gradient.rows);
            }
        }
    };
    return plan_gradients(plan, {both}, layout.bias_index);
}

} // namespace convoy::cuda
