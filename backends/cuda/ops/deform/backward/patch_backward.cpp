#include "cuda/ops/deform/backward/patch_backward.hpp"

#include "cuda/gemm/gemm.hpp"
#include "cuda/ops/deform/deform_plans.hpp"

namespace convoy::cuda {
namespace {

int filter_steps(const DeformLayout& layout) { return divide_up(layout.output.channels, step_channels); }

const void* sample_gradient_kernel(DType dtype, const DeformLayout& layout) {
    if constexpr (hopper_is_built) {
        return patch_sample_gradient_kernel(dtype, filter_steps(layout));
    }
    return nullptr;
}

/// The weight, transposed, with a tile of filters for each step of channels and tap.
GemmShape transposed_weight(const DeformLayout& layout, const Problem& problem) {
    const std::size_t weight = layout.weight_index.value();
    const Shape& sizes = problem.inputs[weight].shape;
    const Shape& strides = problem.inputs[weight].strides;
    WeightOrder order{.channel_stride = strides[0]};
    order.filters.add_outer(step_channels, {{strides[1]}});
    order.filters.add_outer(sizes[3], {{strides[3]}});
    order.filters.add_outer(sizes[2], {{strides[2]}});
    order.filters.add_outer(sizes[1] / step_channels, {{step_channels * strides[1]}});
    return {.window = {{1, 1}, {1, 1}},
            .group_filters = layout.samples.taps * layout.input.channels,
            .source_channels = {layout.output.channels},
            .weight = weight,
            .weight_order = order};
}

} // namespace

std::optional<std::string> why_no_patch_gradients(const Hardware& hardware, const Problem& problem,
                                                  const DeformLayout& layout) {
    const DType dtype = problem.inputs[0].dtype;
    if (!hardware.hopper || size_of(dtype) != 2 || layout.groups != 1) {
        return "needs Hopper, a 16-bit type and no groups of weights";
    }
    if (layout.output.channels % 2 != 0 || sample_gradient_kernel(dtype, layout) == nullptr) {
        return "needs an even count of filters, up to 256 or from 450 to 512";
    }
    return why_no_box(layout);
}

std::optional<WeightGradientKernel> patch_weight_gradient(DType dtype, const DeformLayout& layout,
                                                          DeformSources& sources) {
    using Block = PatchWeightGradient;
    sources.box = sample_box(layout.samples.window, Block::most_box_pixels);
    if constexpr (hopper_is_built) {
        if (layout.samples.taps % Block::taps == 0 && sources.box.height > 0) {
            return {{.function = patch_weight_gradient_kernel(dtype),
                     .threads = Block::threads,
                     .shared_bytes = Block::fixed_bytes + 2 * sources.box.bytes(),
                     .steps = Block::taps,
                     .needs_patches = true}};
        }
    }
    return std::nullopt;
}

PatchSampleGradients::PatchSampleGradients(CudaPlan& plan, const Problem& problem, const DeformLayout& layout,
                                           std::int32_t images)
    : dtype_(problem.inputs[0].dtype), kernel_(sample_gradient_kernel(dtype_, layout)),
      shared_bytes_(2 * filter_steps(layout) * step_channels * step_bytes + sample_box(layout.samples.window).bytes()),
      sums_(plan.reserve_scratch(std::int64_t{images} * layout.output.height * layout.output.width *
                                 layout.samples.taps * (layout.input.channels / step_channels) *
                                 std::int64_t{sizeof(CornerSums)})) {
    prepare_kernel(hardware_of(plan.device()), kernel_, gemm_threads, shared_bytes_);
    params_.sources.box = sample_box(layout.samples.window);
    params_.tiles = pixel_tiles(deform_shape(layout, problem), false);
    params_.tiles.in_patches = true;
    params_.filters = layout.output.channels;
    params_.channel_steps = Divisor(layout.input.channels / step_channels);
    params_.group_steps = Divisor(layout.samples.group_channels / step_channels);
    const GemmShape shape = transposed_weight(layout, problem);
    weights_ = {plan,
                problem,
                shape,
                order_depth(shape, dtype_, DepthOrder::cached),
                {.deals_filters = true, .tile_filters = step_channels}};
}

void PatchSampleGradients::run(const Launch& launch, const Inputs& inputs, const Arguments& arguments,
                               const SampledImage& sampled, std::int32_t images, PixelRows gradient, PixelRows columns,
                               const FieldGradients& fields) const {
    PatchGradientParams params = params_;
    params.sources.sampled = sampled;
    params.tiles.target.size.images = images;
    params.gradient = gradient;
    params.weights = weights_.get(launch, inputs, arguments).first;
    params.columns = columns;
    params.sums = scratch_at<CornerSums>(arguments, sums_);
    params.fields = fields;
    start_kernel(launch, kernel_, params.tiles.count(0) * params.channel_steps.value(), gemm_threads, shared_bytes_,
                 &params);
    if constexpr (hopper_is_built) {
        launch_field_gradients(launch, params, dtype_);
    }
}

} // namespace convoy::cuda
