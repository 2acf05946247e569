#include "cuda/plans.hpp"
#include "cuda/gemm/gradients.hpp"
#include "cuda/general/general_plans.hpp"
#include "cuda/ops/involution/tiling.hpp"
#include "reference/involution/involution_builders.hpp"

namespace convoy::cuda {
namespace {

constexpr const char* tiles_that_fit = "a tile that fits in shared memory, and evenly spaced groups and taps";

/// The tiles for a job with a stored kernel, or its gradient. One that they cannot move as it is, for its type or its
/// strides, passes through a contiguous copy in the scratch.
struct StoredKernelTiles {
    static std::optional<StoredKernelTiles> choose(Planner& plan, TileProblem problem, TileJob job,
                                                   const TensorDesc& kernel) {
        const KernelView layout = kernel_layout(kernel, problem.shape);
        // A float32 gradient of 16-bit images has more bits than a copy would keep.
        const bool keeps_bits = job != TileJob::kernel_gradient || kernel.dtype == problem.dtype;
        const ImageSize size = problem.shape.kernel();
        const bool direct = kernel.dtype == problem.dtype && has_runs(layout.image, problem.shape);
        const TensorDesc copy =
            TensorDesc::contiguous(problem.dtype, {size.images, size.channels, size.height, size.width});
        if (!is_image(layout, problem.shape) || !keeps_bits || (!direct && size.pixels() > max_pixels)) {
            return std::nullopt;
        }
        problem.job = job;
        problem.weights = direct ? layout.image : kernel_layout(copy, problem.shape).image;
        const auto tiling = choose_tiles(plan.hardware, problem);
        if (!tiling) {
            return std::nullopt;
        }
        return {{problem, *tiling, direct ? std::nullopt : std::optional(plan.reserve(copy.span_bytes()))}};
    }

    /// For the kernel's gradient, `results` is the output's gradient and `kernel` is written.
    void operator()(const Run& run, const ImageView& sources, const ImageView& results, const KernelView& kernel,
                    const ImageView& bias = {}, const PixelTarget& sparse = {}) const {
        TileParams params = tiling.params;
        bind(params.sources, sources);
        bind(params.results, results);
        params.bias = bias;
        params.sparse = sparse;
        ImageView& weights = params.weights.view = problem.weights;
        weights.data = copy ? run.at(*copy) : kernel.image.data;
        const ImageSize size = problem.shape.kernel();
        const std::int64_t last = weights.offset({size.images - 1, size.height - 1, size.width - 1}, size.channels - 1);
        params.weights.end = static_cast<const char*>(weights.data) + (last + 1) * size_of(problem.dtype);
        const bool writes = problem.job == TileJob::kernel_gradient;
        if (copy && !writes) {
            copy_image(run, kernel.image, weights, size);
        }
        start(run, tiling.kernel, tiling.grid, params);
        if (copy && writes) {
            copy_image(run, weights, kernel.image, size);
        }
    }

    TileProblem problem;
    Tiling tiling;
    std::optional<Scratch<>> copy;
};

Enqueue plan_forward(Planner& plan, const TileProblem& tiled) {
    const auto tiles =
        StoredKernelTiles::choose(plan, tiled, TileJob::forward, plan.problem.inputs[Involution2d::kernel_index]);
    need(tiles.has_value(), tiles_that_fit);
    return [tiles, builder = InvolutionBuilder(plan.device, plan.problem), work = PixelWork(plan)](const Run& run) {
        const InvolutionFormula views = builder.bind(run.inputs);
        tiles.value()(run, views.input, view_of(run.output()), views.kernel, views.bias, work.begin(run));
    };
}

/// The filters of each thread block are padded apart. For tensor cores the weights are in the image's type and in the
/// order of mma's fragments. Otherwise they are float32 as [block of 32 filters][channel][filter].
std::vector<WeightMap> generator_maps(Descs inputs, bool has_bias, const TileParams& p, DType dtype,
                                      std::int64_t biases_offset) {
    const TensorDesc& weight = inputs[FusedInvolution2d::weight_index];
    const std::int64_t filters = std::int64_t{p.groups} * p.taps, thread_blocks = weight.shape[0] / filters;
    const std::int64_t padded_filters = p.generator.filters, slabs = p.generator.slabs;
    const Digit slab{slabs, std::int64_t{generator_block} * slab_channels};
    const Digit block{padded_filters / generator_block, slabs * slab.target_stride};
    const MapAxis rows = p.on_tensor_cores
                             ? scattered_axis(filters, weight.strides[0], {{8, 32}, {2, 2}, {2, 256}, block})
                             : scattered_axis(filters, weight.strides[0], {{generator_block, 1}, block});
    const MapAxis columns =
        p.on_tensor_cores
            ? scattered_axis(weight.shape[1], weight.strides[1], {{2, 1}, {4, 8}, {2, 4}, slab})
            : scattered_axis(weight.shape[1], weight.strides[1], {{slab_channels, generator_block}, slab});
    const MapAxis biases = scattered_axis(filters, 1, {{padded_filters, 1}});
    return {
        {.input = FusedInvolution2d::weight_index,
         .format = {.dtype = dtype, .widens = !p.on_tensor_cores, .pads_with_minus_zero = true},
         .rows = repeated_axis(rows, thread_blocks, {filters * weight.strides[0], block.size * block.target_stride}),
         .columns = columns},
        bias_map(inputs, has_bias ? std::optional(FusedInvolution2d::bias_index) : std::nullopt, biases_offset,
                 repeated_axis(biases, thread_blocks, {filters, padded_filters}))};
}

Enqueue plan_fused(Planner& plan, TileProblem tiled) {
    tiled.job = TileJob::fused_forward;
    tiled.hidden_channels = size_of_image(plan.problem.inputs[FusedInvolution2d::hidden_index].shape).channels;
    const std::optional<Tiling> chosen = choose_tiles(plan.hardware, tiled);
    need(chosen.has_value(), tiles_that_fit);
    const TileParams& p = chosen.value().params;
    const std::int64_t filters = std::int64_t{tiled.shape.groups} / p.groups * p.generator.filters;
    const std::int64_t biases_offset =
        filters * p.generator.slabs * slab_channels * size_of(p.on_tensor_cores ? plan.dtype : DType::float32);
    const bool has_bias = plan.problem.as<FusedInvolution2d>().has_bias();
    const PackedWeights weights(plan, biases_offset + filters * size_of(DType::float32),
                                generator_maps(plan.problem.inputs, has_bias, p, plan.dtype, biases_offset));
    return [tiling = chosen.value(), weights, work = PixelWork(plan)](const Run& run) {
        TileParams params = tiling.params;
        bind(params.sources, view_of(run.inputs[0]));
        bind(params.hidden, view_of(run.inputs[FusedInvolution2d::hidden_index]));
        bind(params.results, view_of(run.output()));
        params.sparse = work.begin(run);
        std::tie(params.generator.weights, params.generator.biases) = weights.with_biases(run);
        start(run, tiling.kernel, tiling.grid, params);
    };
}

/// A gradient that has no tiles comes from the general kernel.
Enqueue plan_backward(Planner& plan, const TileProblem& tiled) {
    const Problem& problem = plan.problem;
    const InvolutionBackwardBuilder builder(plan.device, problem);
    plan.reserve(builder.scratch_bytes());
    const std::optional<std::size_t> image = builder.image_output(), kernel = builder.kernel_output();
    const TensorDesc& weights = problem.inputs[InvolutionBackwardBuilder::kernel_input];
    const auto image_tiles =
        image ? StoredKernelTiles::choose(plan, tiled, TileJob::input_gradient, weights) : std::nullopt;
    const auto kernel_tiles =
        kernel ? StoredKernelTiles::choose(plan, tiled, TileJob::kernel_gradient, problem.outputs[*kernel])
               : std::nullopt;
    need(image_tiles || kernel_tiles, tiles_that_fit);
    const bool sums_freely = problem.as<Backward>().gradient_index(Involution2d::bias_index) && !plan.is_exact &&
                             size_of_image(problem.inputs[0].shape).pixels() <= max_pixels;
    const Enqueue fast_bias =
        sums_freely ? plan_gradients(plan, {}, Backward::input_index(Involution2d::bias_index)) : nullptr;
    return [=](const Run& run) {
        const auto general = [&](const auto& task, std::int64_t count) { launch_tasks<float>(run, task, count); };
        if (image) {
            const auto task = builder.image_task(run.inputs, run.output(*image));
            image_tiles ? (*image_tiles)(run, task.gradient, task.result, task.kernel) : general(task, task.count());
        }
        if (kernel) {
            const auto task = builder.kernel_task(run.inputs, run.output(*kernel));
            kernel_tiles ? (*kernel_tiles)(run, task.input, task.gradient, task.result) : general(task, task.count());
        }
        fast_bias ? fast_bias(run) : builder.run_bias(run.inputs, run.arguments, general);
    };
}

} // namespace

Enqueue plan_involution(Planner& plan, bool on_tensor_cores) {
    const Problem& problem = plan.problem;
    need(!plan.in_double, "a type up to float32");
    if (on_tensor_cores) {
        need(size_of(plan.dtype) == 2, "a 16-bit type");
        plan.need_tensor_cores();
    }
    if (plan.is_sparse) {
        need(!plan.is_exact, "fast mode, since it publishes parts of pixels");
        need_countable_pixels(problem.outputs[0]);
    }
    const TileProblem tiled{.shape = involution_shape(problem),
                            .dtype = plan.dtype,
                            .on_tensor_cores = on_tensor_cores,
                            .planar = is_planar(problem.inputs[0]),
                            .sparse = plan.is_sparse};
    return problem.op.name() == Involution2dBackward::op_name ? plan_backward(plan, tiled)
           : problem.op.name() == FusedInvolution2d::op_name  ? plan_fused(plan, tiled)
                                                              : plan_forward(plan, tiled);
}

} // namespace convoy::cuda
