#include "cuda/offers.hpp"

#include "cuda/gemm/gradients.hpp"
#include "cuda/general/general_plans.hpp"
#include "cuda/ops/involution/tiling.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "cuda/weights/packed_weights.hpp"
#include "reference/involution/involution_builders.hpp"

namespace convoy::cuda {
namespace {

/// The tiles for a job with a stored kernel, or its gradient. One that they cannot move as it is, for its type or its
/// strides, passes through a contiguous copy in the scratch.
class StoredKernelTiles {
public:
    static std::optional<StoredKernelTiles> choose(const Hardware& hardware, TileProblem problem,
                                                   const TensorDesc& kernel) {
        const KernelView layout = kernel_layout(kernel, problem.shape);
        // A float32 gradient of 16-bit images has more bits than a copy would keep.
        const bool keeps_bits = problem.job != TileJob::kernel_gradient || kernel.dtype == problem.dtype;
        const ImageSize size = problem.shape.kernel();
        const bool direct = kernel.dtype == problem.dtype && has_runs(layout.image, problem.shape);
        const TensorDesc copy =
            TensorDesc::contiguous(problem.dtype, {size.images, size.channels, size.height, size.width});
        if (!is_image(layout, problem.shape) || !keeps_bits || (!direct && too_many_pixels(copy))) {
            return std::nullopt;
        }
        problem.weights = direct ? layout.image : kernel_layout(copy, problem.shape).image;
        const auto tiling = Tiling::choose(hardware, problem);
        return tiling ? std::optional(StoredKernelTiles(problem, *tiling, direct ? 0 : copy.span_bytes()))
                      : std::nullopt;
    }

    void reserve(CudaPlan& plan) { copy_offset_ = plan.reserve_scratch(copy_bytes_); }

    /// For the kernel's gradient, `results` is the output's gradient and `kernel` is written.
    void run(const Launch& launch, const Arguments& arguments, const ImageView& sources, const ImageView& results,
             const KernelView& kernel, const ImageView& bias = {}, const PixelTarget& sparse = {}) const {
        TileParams params = tiling_.params();
        bind(params.sources, sources);
        bind(params.results, results);
        params.bias = bias;
        params.sparse = sparse;
        params.weights.view = problem_.weights;
        params.weights.view.data = copy_bytes_ > 0 ? scratch_at<void>(arguments, copy_offset_) : kernel.image.data;
        const ImageSize size = problem_.shape.kernel();
        const std::int64_t last =
            params.weights.view.offset({size.images - 1, size.height - 1, size.width - 1}, size.channels - 1);
        params.weights.end = static_cast<const char*>(params.weights.view.data) + (last + 1) * size_of(problem_.dtype);
        const bool writes = problem_.job == TileJob::kernel_gradient;
        if (copy_bytes_ > 0 && !writes) {
            copy_image(launch, kernel.image, params.weights.view, size);
        }
        tiling_.start(launch, params);
        if (copy_bytes_ > 0 && writes) {
            copy_image(launch, params.weights.view, kernel.image, size);
        }
    }

private:
    StoredKernelTiles(const TileProblem& problem, const Tiling& tiling, std::int64_t copy_bytes)
        : problem_(problem), tiling_(tiling), copy_bytes_(copy_bytes) {}

    TileProblem problem_;
    Tiling tiling_;
    std::int64_t copy_bytes_, copy_offset_ = 0;
};

class ForwardPlan final : public CudaPlan {
public:
    ForwardPlan(Device& device, const Problem& problem, const StoredKernelTiles& tiles)
        : CudaPlan(device, problem), builder_(device, problem), work_(*this, problem), tiles_(tiles) {
        keep_constants(problem);
        tiles_.reserve(*this);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const InvolutionFormula views = builder_.bind(inputs);
        tiles_.run(launch, arguments, views.input, view_of(arguments.outputs[0]), views.kernel, views.bias,
                   work_.begin(launch, arguments));
    }

    InvolutionBuilder builder_;
    PixelWork work_;
    StoredKernelTiles tiles_;
};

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

class FusedPlan final : public CudaPlan {
public:
    FusedPlan(Device& device, const Problem& problem, const TileProblem& tiled, const Tiling& tiling)
        : CudaPlan(device, problem), work_(*this, problem), tiling_(tiling) {
        keep_constant(problem, 0);
        keep_constant(problem, FusedInvolution2d::hidden_index);
        const TileParams& p = tiling.params();
        const std::int64_t filters = std::int64_t{tiled.shape.groups} / p.groups * p.generator.filters;
        const std::int64_t count = filters * p.generator.slabs * slab_channels;
        biases_offset_ = count * size_of(p.on_tensor_cores ? tiled.dtype : DType::float32);
        const bool has_bias = problem.as<FusedInvolution2d>().has_bias();
        weights_ = {*this, problem, biases_offset_ + filters * size_of(DType::float32),
                    generator_maps(problem.inputs, has_bias, p, tiled.dtype, biases_offset_)};
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        TileParams params = tiling_.params();
        bind(params.sources, view_of(inputs[0]));
        bind(params.hidden, view_of(inputs[FusedInvolution2d::hidden_index]));
        bind(params.results, view_of(arguments.outputs[0]));
        params.sparse = work_.begin(launch, arguments);
        const std::byte* packed = weights_.get(launch, inputs, arguments);
        params.generator.weights = packed;
        params.generator.biases = reinterpret_cast<const float*>(packed + biases_offset_);
        tiling_.start(launch, params);
    }

    PixelWork work_;
    Tiling tiling_;
    std::int64_t biases_offset_ = 0;
    PackedWeights weights_;
};

/// A gradient that has no tiles comes from the general kernel.
class BackwardPlan final : public CudaPlan {
public:
    BackwardPlan(Device& device, const Problem& problem, TileProblem tiled)
        : CudaPlan(device, problem), builder_(device, problem) {
        keep_constants(problem);
        reserve_scratch(builder_.scratch_bytes());
        const auto choose = [&](TileJob job, const TensorDesc& kernel) {
            tiled.job = job;
            auto tiles = StoredKernelTiles::choose(hardware_of(device), tiled, kernel);
            if (tiles) {
                tiles->reserve(*this);
            }
            return tiles;
        };
        if (builder_.image_output()) {
            image_tiles_ = choose(TileJob::input_gradient, problem.inputs[InvolutionBackwardBuilder::kernel_input]);
        }
        if (const auto output = builder_.kernel_output()) {
            kernel_tiles_ = choose(TileJob::kernel_gradient, problem.outputs[*output]);
        }
        const auto bias = problem.as<Backward>().gradient_index(Involution2d::bias_index);
        if (bias && problem.options.mode == Mode::fast && has_tiles() && !too_many_pixels(problem.inputs[0])) {
            fast_bias_.emplace(
                FastBias{*bias, AlignedGradient(*this, problem), BiasGradient(*this, problem.inputs[0])});
        }
    }

    bool has_tiles() const { return image_tiles_ || kernel_tiles_; }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        const auto start = [&](const auto& task, std::int64_t count) { launch_tasks<float>(launch, task, count); };
        if (const auto output = builder_.image_output()) {
            const auto task = builder_.image_task(inputs, arguments.outputs[*output]);
            image_tiles_ ? image_tiles_->run(launch, arguments, task.gradient, task.result, task.kernel)
                         : start(task, task.count());
        }
        if (const auto output = builder_.kernel_output()) {
            const auto task = builder_.kernel_task(inputs, arguments.outputs[*output]);
            kernel_tiles_ ? kernel_tiles_->run(launch, arguments, task.input, task.gradient, task.result)
                          : start(task, task.count());
        }
        if (fast_bias_) {
            fast_bias_->sums.run(launch, arguments, fast_bias_->gradient.get(launch, inputs, arguments).rows,
                                 arguments.outputs[fast_bias_->output]);
        } else {
            builder_.run_bias(inputs, arguments, start);
        }
    }

    struct FastBias {
        std::size_t output;
        AlignedGradient gradient;
        BiasGradient sums;
    };

    InvolutionBackwardBuilder builder_;
    std::optional<StoredKernelTiles> image_tiles_, kernel_tiles_;
    std::optional<FastBias> fast_bias_;
};

Offer offer_tiles(Device& device, const Problem& problem, bool on_tensor_cores) {
    if (problem.options.sparse && (problem.options.mode == Mode::exact || too_many_pixels(problem.outputs[0]))) {
        return Offer::decline("publishes parts of pixels, of up to 2^31");
    }
    if (needs_double(problem)) {
        return Offer::decline("no float64");
    }
    const Hardware& hardware = hardware_of(device);
    TileProblem tiled{.job = TileJob::forward,
                      .shape = involution_shape(problem),
                      .dtype = problem.inputs[0].dtype,
                      .on_tensor_cores = on_tensor_cores,
                      .planar = is_planar(problem.inputs[0]),
                      .sparse = problem.options.sparse};
    if (problem.op.name() == Involution2dBackward::op_name) {
        if (auto plan = std::make_shared<BackwardPlan>(device, problem, tiled); plan->has_tiles()) {
            return plan;
        }
    } else if (problem.op.name() == FusedInvolution2d::op_name) {
        tiled.job = TileJob::fused_forward;
        tiled.hidden_channels = size_of_image(problem.inputs[FusedInvolution2d::hidden_index].shape).channels;
        if (const auto tiling = Tiling::choose(hardware, tiled)) {
            return std::make_shared<FusedPlan>(device, problem, tiled, *tiling);
        }
    } else if (const auto tiles =
                   StoredKernelTiles::choose(hardware, tiled, problem.inputs[Involution2d::kernel_index])) {
        return std::make_shared<ForwardPlan>(device, problem, *tiles);
    }
    return Offer::decline("no tile fits in shared memory, or the kernel's groups and taps are not evenly spaced");
}

} // namespace

Offer offer_mma_involution(Device& device, const Problem& problem) {
    const DType dtype = problem.inputs[0].dtype;
    if (problem.options.mode == Mode::exact) {
        return Offer::decline("not exact");
    }
    if (dtype != DType::float16 && (dtype != DType::bfloat16 || hardware_of(device).architecture < 80)) {
        return Offer::decline("no tensor cores for the type");
    }
    return offer_tiles(device, problem, true);
}

Offer offer_fma_involution(Device& device, const Problem& problem) { return offer_tiles(device, problem, false); }

} // namespace convoy::cuda
