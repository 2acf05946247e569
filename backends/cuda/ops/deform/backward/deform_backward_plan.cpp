#include "cuda/ops/deform/deform_plans.hpp"

#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/gemm.hpp"
#include "cuda/gemm/gradients.hpp"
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

class DeformBackwardPlan final : public CudaPlan {
public:
    DeformBackwardPlan(Device& device, const Problem& problem, const DeformLayout& layout, bool in_patches)
        : CudaPlan(device, problem), layout_(layout), dtype_(problem.inputs[0].dtype), gradient_(*this, problem),
          image_(*this, problem.inputs[layout.image_index], AlignedImage::Address::aligned),
          slab_images_(slab_images(layout, dtype_)) {
        keep_constants(problem);
        const auto output_of = [&](std::optional<std::size_t> input) {
            return input ? problem.as<Backward>().gradient_index(*input - Backward::input_index(0)) : std::nullopt;
        };
        image_output_ = output_of(layout.image_index);
        offset_output_ = output_of(layout.offset_index);
        mask_output_ = output_of(layout.mask_index);
        if (image_output_) {
            sorting_ = reserve_scratch(
                image_gradient_scratch(slab_images_ * image_samples(layout), cell_count(layout.samples, slab_images_)));
        }
        if (!layout.samples.aggregates && needs_sample_gradients()) {
            plan_sample_gradients(problem, in_patches && needs_field_gradients());
        }
        if (const auto output = output_of(layout.weight_index)) {
            const GemmShape forward = deform_shape(layout, problem);
            sources_ = deform_sources(layout, forward, dtype_, Mode::fast);
            const WeightGradientKernel plain{deform_weight_gradient_kernel(dtype_, sources_.steps_share_samples)};
            const auto kernel = in_patches ? patch_weight_gradient(dtype_, layout, sources_) : std::nullopt;
            weight_.emplace(*output, WeightGradient(*this, dtype_, forward, kernel.value_or(plain)));
        }
        if (const auto output = output_of(layout.bias_index)) {
            bias_.emplace(*output, BiasGradient(*this, problem.inputs[0]));
        }
    }

private:
    bool needs_field_gradients() const { return offset_output_ || mask_output_; }
    bool needs_sample_gradients() const { return image_output_ || needs_field_gradients(); }

    void plan_sample_gradients(const Problem& problem, bool in_patches) {
        const GemmShape shape = sample_gradient_shape(layout_, problem, slab_images_);
        if (in_patches) {
            patches_.emplace(*this, problem, layout_, slab_images_);
        } else {
            const MmaKind policy = best_mma_kind(hardware_of(device()), problem, shape);
            columns_gemm_.emplace(*this, problem, shape, policy, conv_kernels(policy, dtype_));
        }
        if (!in_patches || image_output_) {
            columns_ = reserve_scratch(aligned_bytes(dtype_, shape.output()));
        }
    }

    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const PixelRows gradient = gradient_.get(launch, inputs, arguments).rows;
        const SampledImage sampled =
            sampled_image(image_.get(launch, inputs[layout_.image_index], arguments).rows, layout_.field(inputs));
        for (std::int32_t first = 0; needs_sample_gradients() && first < layout_.input.images; first += slab_images_) {
            run_slab(launch, inputs, arguments, sampled, gradient, first);
        }
        if (weight_) {
            DeformSources sources = sources_;
            sources.sampled = sampled;
            weight_->second.run(launch, arguments, gradient, sources, arguments.outputs[weight_->first]);
        }
        if (bias_) {
            bias_->second.run(launch, arguments, gradient, arguments.outputs[bias_->first]);
        }
    }

    void run_slab(const Launch& launch, const Inputs& inputs, const Arguments& arguments, const SampledImage& whole,
                  PixelRows gradient, std::int32_t first) const {
        DeformLayout slab = layout_;
        slab.input.images = slab.output.images = std::min(slab_images_, layout_.input.images - first);
        const SampleField& field = whole.field;
        const SampledImage sampled =
            sampled_image(from_image(whole.image, slab.input, first),
                          {field.layout, from_image(field.offset, first), from_image(field.mask, first)});
        const auto output = [&](std::optional<std::size_t> index) {
            return index ? from_image(view_of(arguments.outputs[*index]), first) : ImageView();
        };

        const FieldGradients fields{output(offset_output_), output(mask_output_)};
        gradient = from_image(gradient, slab.output, first);
        ImageSize size = slab.output;
        size.channels = static_cast<std::int32_t>(gradient_channels(layout_));
        const AlignedPixels columns =
            aligned_pixels(columns_ ? scratch_at<void>(arguments, *columns_) : nullptr, dtype_, size);
        const SampleGradients gradients = sample_gradients(gradient, columns.rows);

        if (patches_) {
            patches_->run(launch, inputs, arguments, sampled, size.images, gradient, columns.rows, fields);
        }
        if (columns_gemm_) {
            GemmParamsWith<ConvSources> params{
                .sources = {.window = {{size.height, size.height}, {size.width, size.width}}, .images = {gradient}}};
            columns_gemm_->run(launch, inputs, arguments, dense_target(columns.view, size), {}, params);
        }
        if (!patches_ && needs_field_gradients()) {
            launch_offset_gradient(
                launch, {sampled, sample_subwarps(slab, dtype_, true), gradients, slab.offset_channels, fields},
                dtype_);
        }
        if (image_output_) {
            launch_image_gradient(launch,
                                  {sampled, gradients, slab.output, dense_target(output(image_output_), slab.input),
                                   scratch_at<char>(arguments, sorting_)});
        }
    }

    SampleGradients sample_gradients(PixelRows gradient, PixelRows columns) const {
        const auto vectors = [&](std::int32_t channels) {
            return static_cast<std::int32_t>(channels * size_of(dtype_) / vector_bytes);
        };
        if (layout_.samples.aggregates) {
            return {gradient, Divisor(vectors(layout_.input.channels)), 0, 0};
        }
        const std::int32_t group_vectors = vectors(layout_.group_inputs);
        return {columns, Divisor(group_vectors), group_vectors * layout_.samples.taps, group_vectors};
    }

    DeformLayout layout_;
    DType dtype_;
    AlignedGradient gradient_;
    AlignedImage image_;
    std::int32_t slab_images_;
    std::optional<std::size_t> image_output_, offset_output_, mask_output_;
    std::optional<Gemm> columns_gemm_;
    std::optional<PatchSampleGradients> patches_; ///< In place of that GEMM and of the subwarps.
    // Offsets in the scratch.
    std::optional<std::int64_t> columns_;
    std::int64_t sorting_ = 0;
    DeformSources sources_{};
    std::optional<std::pair<std::size_t, WeightGradient>> weight_;
    std::optional<std::pair<std::size_t, BiasGradient>> bias_;
};

std::optional<std::string> why_not(Device& device, const Problem& problem, const DeformLayout& layout) {
    const DType dtype = problem.inputs[0].dtype;
    if (problem.options.mode == Mode::exact) {
        return "sums in an order of its own";
    }
    if (auto reason = why_no_subwarps(layout, problem)) {
        return reason;
    }
    if (layout.samples.group_channels % chunk_channels != 0 || layout.group_inputs % chunk_channels != 0) {
        return "a group's channels are no multiple of 8";
    }
    // Samples, cells and vectors of gradient are numbered in 32 bits. A gradient that is a slice has a longer stride.
    const std::int64_t stride = std::max(gradient_channels(layout),
                                         has_aligned_pixels(problem.inputs[0]) ? problem.inputs[0].pixel_stride() : 0);
    if (gradient_channels(layout) > max_extent || image_samples(layout) > max_pixels ||
        cell_count(layout.samples, 1) > max_pixels ||
        slab_images(layout, dtype) * image_pixels(layout.input) >
            max_pixels / (layout.input.channels * size_of(dtype) / vector_bytes) ||
        slab_images(layout, dtype) * image_pixels(layout.output) >
            (std::int64_t{1} << 32) / (stride * size_of(dtype) / vector_bytes)) {
        return "too many samples in one image";
    }
    if (layout.samples.aggregates) {
        return std::nullopt;
    }
    const auto reason = why_no_gradients(hardware_of(device), problem, deform_shape(layout, problem));
    return reason ? reason
                  : why_no_gradients(hardware_of(device), problem,
                                     sample_gradient_shape(layout, problem, slab_images(layout, dtype)));
}

} // namespace

Offer offer_deform_backward(Device& device, const Problem& problem) {
    const DeformLayout layout(problem);
    if (const auto reason = why_not(device, problem, layout)) {
        return Offer::decline(*reason);
    }
    return std::make_shared<DeformBackwardPlan>(device, problem, layout, false);
}

Offer offer_deform_backward_patches(Device& device, const Problem& problem) {
    const DeformLayout layout(problem);
    for (const auto& reason :
         {why_not(device, problem, layout), why_no_patch_gradients(hardware_of(device), problem, layout)}) {
        if (reason) {
            return Offer::decline(*reason);
        }
    }
    return std::make_shared<DeformBackwardPlan>(device, problem, layout, true);
}

} // namespace convoy::cuda
