#include "cuda/gemm/gradients.hpp"

#include "cuda/gemm/gemm.hpp"
#include "cuda/general/general_kernels.hpp"

#include <algorithm>

namespace convoy::cuda {

std::optional<std::string> why_no_gradients(const Hardware& hardware, const Problem& problem,
                                            const GemmShape& forward) {
    if (problem.options.mode == Mode::exact) {
        return "sums in an order of its own";
    }
    const bool is_float32 = problem.inputs[0].dtype == DType::float32;
    return why_no_gemm(is_float32 ? MmaKind::fma : MmaKind::warp, hardware, problem, forward);
}

AlignedGradient::AlignedGradient(CudaPlan& plan, const Problem& problem)
    : image_(plan, problem.inputs[0], AlignedImage::Address::aligned),
      forward_output_(problem.as<Backward>().forward_output_index()), activation_(problem.as<Backward>().activation()) {
}

AlignedPixels AlignedGradient::get(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const {
    if (!forward_output_) {
        return image_.get(launch, inputs[0], arguments);
    }
    const ImageSize size = size_of_image(inputs[0].shape());
    const ActivatedGradient formula{{view_of(inputs[0]), view_of(inputs[*forward_output_]),
                                     activation_.kind == ActivationKind::leaky_relu, activation_.alpha},
                                    size.channels};
    const AlignedPixels copy = image_.copy(arguments);
    launch_pixels<float>(launch, formula, padded_target(copy, size), formula.source.gradient.channel_stride > 1);
    return copy;
}

WeightGradient::WeightGradient(CudaPlan& plan, DType dtype, const GemmShape& forward,
                               const WeightGradientKernel& kernel)
    : kernel_(kernel) {
    const Hardware& hardware = hardware_of(plan.device());
    const auto element_bytes = static_cast<std::int32_t>(size_of(dtype));
    const Depth depth = order_depth(forward, dtype, DepthOrder::cached);
    depth_vectors_ = upload_table(plan.device(), depth.inputs);
    weight_vectors_ = upload_table(plan.device(), depth.weights);

    params_.tiles = pixel_tiles(forward, false);
    params_.tiles.in_patches |= kernel.needs_patches;
    const std::int32_t tiles = params_.tiles.count(static_cast<std::int32_t>(forward.output().pixels()));
    const std::int32_t filter_tiles = divide_up(forward.group_filters * element_bytes, gradient_filter_bytes);
    const std::int32_t split_blocks = depth.steps / kernel.steps * filter_tiles * forward.groups;
    const std::int32_t resident =
        prepare_kernel(hardware, kernel.function, kernel.threads, kernel.shared_bytes) * hardware.multiprocessors;
    params_.split_tiles = divide_up(tiles, std::max(resident / split_blocks, 1));
    params_.vectors = depth_vectors_.data<DepthVector>();
    params_.group_filters = forward.group_filters;
    params_.steps = Divisor(depth.steps);
    params_.filter_tiles = Divisor(filter_tiles);
    params_.groups = Divisor(forward.groups);

    total_ = {.vectors = weight_vectors_.data<WeightVector>(),
              .splits = divide_up(tiles, params_.split_tiles),
              .halves = gradient_halves(element_bytes),
              .groups = forward.groups,
              .filter_tiles = filter_tiles,
              .steps = depth.steps,
              .group_filters = forward.group_filters,
              .vector_values = vector_bytes / element_bytes};
    blocks_ = split_blocks * total_.splits;
    sums_ = plan.reserve_scratch(total_.count() * total_.splits * total_.halves * std::int64_t{sizeof(float)});
}

void WeightGradient::multiply(const Launch& launch, const void* params, const float* sums, const Tensor& output) const {
    start_kernel(launch, kernel_.function, blocks_, kernel_.threads, kernel_.shared_bytes, params);
    WeightGradientTotal total = total_;
    total.sums = sums;
    total.output = view_of(output);
    launch_tasks<float>(launch, total, total.count());
}

BiasGradient::BiasGradient(CudaPlan& plan, const TensorDesc& gradient)
    : dtype_(gradient.dtype), size_(size_of_image(gradient.shape)) {
    std::int64_t rows = size_.pixels();
    for (std::int64_t& offset : sums_) {
        rows = divide_up<std::int64_t>(rows, ChannelSums::run_length);
        offset = plan.reserve_scratch(rows * size_.channels * std::int64_t{sizeof(float)});
    }
}

void BiasGradient::run(const Launch& launch, const Arguments& arguments, const PixelRows& gradient, TypedData output,
                       std::int64_t stride) const {
    ChannelSums task{.rows = {const_cast<char*>(gradient.data), dtype_},
                     .row_count = size_.pixels(),
                     .row_stride = gradient.pixel_bytes / size_of(dtype_),
                     .channels = size_.channels,
                     .sum_channel_stride = 1};
    for (int level = 0; task.runs() > 1; ++level) {
        task.sums = {scratch_at<float>(arguments, sums_[level % 2]), DType::float32};
        launch_tasks<float>(launch, task, task.runs() * task.channels);
        task.rows = task.sums;
        task.row_count = task.runs();
        task.row_stride = task.channels;
    }
    task.sums = output;
    task.sum_channel_stride = stride;
    launch_tasks<float>(launch, task, task.channels);
}

} // namespace convoy::cuda
