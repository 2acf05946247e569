#include "cuda/gemm/gemm.hpp"

#include "cuda/general_kernels.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace convoy::cuda {
namespace {

/// The depth of every group, padded to the same number of steps.
struct Depth {
    std::vector<DepthPiece> inputs;
    std::vector<WeightPiece> weights;
    std::int32_t pieces = 0, steps = 0;
};

/// Adjacent channels of one source within one group.
struct ChannelRun {
    std::int32_t source, source_channel, weight_channel, count;
};

/// Cuts each group's channels at the sources' borders, and then into runs of at most `longest`.
std::vector<std::vector<ChannelRun>> channel_runs(const GemmShape& shape, std::int32_t longest) {
    const std::int32_t group_inputs =
        std::reduce(shape.source_channels.begin(), shape.source_channels.end()) / shape.groups;
    std::vector<std::vector<ChannelRun>> groups(shape.groups);
    std::int32_t channel = 0;
    for (std::int32_t source = 0; source < std::ssize(shape.source_channels); ++source) {
        for (std::int32_t done = 0; done < shape.source_channels[source];) {
            const std::int32_t within = channel % group_inputs;
            const std::int32_t count = std::min({longest, group_inputs - within, shape.source_channels[source] - done});
            groups[channel / group_inputs].push_back({source, done, within, count});
            done += count;
            channel += count;
        }
    }
    return groups;
}

/// Exact mode has the taps outermost. Otherwise a step's worth of channels goes through all the taps at once, while the
/// L1 cache still holds it.
Depth order_depth(const GemmShape& shape, DType dtype, Mode mode) {
    const auto element_bytes = static_cast<std::int32_t>(size_of(dtype));
    const std::int32_t piece_channels = piece_bytes / element_bytes;
    const auto& [rows, columns] = shape.window;
    const std::int32_t taps = rows.taps * columns.taps;

    std::vector<Depth> groups;
    Depth depth;
    for (const std::vector<ChannelRun>& runs : channel_runs(shape, piece_channels * step_pieces)) {
        Depth& group = groups.emplace_back();
        const auto run_count = static_cast<std::int32_t>(runs.size());
        for (std::int32_t index = 0; index < run_count * taps; ++index) {
            const ChannelRun& run = runs[mode == Mode::exact ? index % run_count : index / taps];
            const std::int32_t tap = mode == Mode::exact ? index / run_count : index % taps;
            const std::int32_t row = tap / columns.taps;
            const std::int32_t column = tap % columns.taps;
            for (std::int32_t done = 0; done < run.count; done += piece_channels) {
                const std::int32_t count = std::min(piece_channels, run.count - done);
                group.inputs.push_back(
                    {row * rows.dilation, column * columns.dilation, (run.source_channel + done) * element_bytes,
                     static_cast<std::int16_t>(run.source), static_cast<std::int16_t>(count * element_bytes)});
                group.weights.push_back({row, column, run.weight_channel + done, count});
            }
        }
        depth.pieces = std::max(depth.pieces, static_cast<std::int32_t>(group.inputs.size()));
    }
    depth.steps = divide_up(depth.pieces, step_pieces);
    for (const Depth& group : groups) {
        const std::size_t end = depth.inputs.size() + std::size_t{step_pieces} * depth.steps;
        depth.inputs.insert(depth.inputs.end(), group.inputs.begin(), group.inputs.end());
        depth.weights.insert(depth.weights.end(), group.weights.begin(), group.weights.end());
        depth.inputs.resize(end);
        depth.weights.resize(end);
    }
    depth.inputs.resize(depth.inputs.size() + step_pieces); // Loaders read a step ahead.
    return depth;
}

struct Tiling {
    GemmKernel kernel{};
    std::int32_t filter_tiles = 0, split_steps = 0, splits = 0;
    int shared_bytes = 0, resident_blocks = 0;
    std::int64_t blocks = 0;
};

struct TilingRequest {
    GemmEngine engine;
    Hardware hardware;
    std::int64_t pixel_tiles;
    std::int32_t groups, group_filters, steps, step_depth;
    bool may_split;
};

/// A rough count of a multiprocessor's cycles. It only has to rank the tilings of one problem.
double estimated_cycles(const TilingRequest& request, const Tiling& tiling) {
    const double filters = tiling.kernel.filters;
    const double step = request.engine == GemmEngine::warpgroup ? 300 + 3 * filters
                        : request.engine == GemmEngine::warp    ? 350 + 6 * filters
                                                                : request.step_depth * (12 + 1.25 * filters);
    const double step_latency = 600, tile_latency = 3000, tile = 300 + 12 * filters;
    const double blocks = std::ceil(static_cast<double>(tiling.blocks) / request.hardware.multiprocessors);
    const double waves = std::ceil(blocks / tiling.resident_blocks);
    const double cycles =
        std::max(blocks * (tiling.split_steps * step + tile), waves * tiling.split_steps * step_latency) +
        waves * tile_latency / std::min<double>(waves, tiling.resident_blocks);
    const double sum_bytes = static_cast<double>(tiling.blocks) * tile_pixels * filters * sizeof(float);
    return cycles + (tiling.splits > 1 ? 4000 + sum_bytes / (10.0 * request.hardware.multiprocessors) : 0);
}

Tiling choose_tiling(const TilingRequest& request, const GemmKernels& kernels) {
    constexpr std::int32_t most_splits = 32;
    const int stages = request.hardware.architecture >= 80 ? kernels.stages : 2;
    Tiling best;
    double least = std::numeric_limits<double>::infinity();
    for (const GemmKernel& kernel : kernels.widths) {
        if (kernel.function == nullptr) {
            break;
        }
        Tiling tiling{.kernel = kernel, .filter_tiles = divide_up(request.group_filters, kernel.filters)};
        tiling.shared_bytes = std::max(std::min(stages, request.steps) * stage_bytes(kernel.filters),
                                       tile_pixels * sums_pitch(kernel.filters) * int{sizeof(float)});
        tiling.resident_blocks = prepare_kernel(request.hardware, kernel.function, gemm_threads, tiling.shared_bytes);
        for (std::int32_t splits = 1; tiling.resident_blocks > 0 && splits <= (request.may_split ? most_splits : 1);
             ++splits) {
            tiling.split_steps = divide_up(request.steps, splits);
            tiling.splits = divide_up(request.steps, tiling.split_steps);
            tiling.blocks = request.pixel_tiles * request.groups * tiling.filter_tiles * tiling.splits;
            if (const double cycles = estimated_cycles(request, tiling);
                cycles < least && tiling.blocks <= max_pixels) {
                least = cycles;
                best = tiling;
            }
        }
    }
    if (best.kernel.function == nullptr) {
        fail(ErrorKind::unsupported, "cuda: no tile of the convolution fits this GPU's shared memory");
    }
    return best;
}

} // namespace

std::optional<std::string> why_no_gemm(GemmEngine engine, const Hardware& hardware, const Problem& problem,
                                       const GemmShape& shape) {
    const DType dtype = problem.inputs[0].dtype;
    if (dtype == DType::float64) {
        return "no float64";
    }
    if (engine != GemmEngine::fma) {
        if (problem.options.mode == Mode::exact) {
            return "tensor cores keep no order";
        }
        if (dtype == DType::float32 && !problem.options.allow_tf32) {
            return "TF32 was not asked for";
        }
        if (engine == GemmEngine::warpgroup && (!hardware.hopper || dtype == DType::float32)) {
            return "needs Hopper and a 16-bit type";
        }
        if (dtype != DType::float16 && hardware.architecture < 80) {
            return "needs sm_80 for this type";
        }
    }
    // These bound the table of pieces and the count of blocks.
    const Shape& weight = problem.inputs[shape.weight].shape;
    const double depth = static_cast<double>(shape.groups) * static_cast<double>(weight[1] * weight[2] * weight[3]);
    const double blocks = static_cast<double>(size_of_image(problem.outputs[0].shape).pixels()) / 64 * shape.groups *
                          divide_up(shape.group_filters, 16);
    if (depth > 0x1p24 || blocks > 0x1p30 ||
        std::ssize(shape.source_channels) > std::numeric_limits<std::int16_t>::max()) {
        return "too many taps, channels or tiles";
    }
    const auto reason = too_many_pixels(problem.inputs[0]);
    return reason ? reason : too_many_pixels(problem.outputs[0]);
}

Gemm::Gemm(CudaPlan& plan, const Problem& problem, const GemmShape& shape, GemmEngine engine,
           const GemmKernels& kernels)
    : work_(plan, problem) {
    Device& device = plan.device();
    const Hardware& hardware = hardware_of(device);
    const DType dtype = problem.inputs[0].dtype;
    const bool exact = problem.options.mode == Mode::exact;
    const ImageSize size = size_of_image(problem.outputs[0].shape);
    const Depth depth = order_depth(shape, dtype, problem.options.mode);

    const ImageSize patches{size.images, 1, divide_up(size.height, GemmParams::patch_height),
                            divide_up(size.width, GemmParams::patch_width)};
    const bool patches_fit = patches.pixels() * tile_pixels <= size.pixels() + size.pixels() / 16;
    params_.in_patches = !problem.options.sparse && shape.window.rows.taps > 1 && patches_fit;
    params_.patches = PixelNumbering(patches);
    params_.target.size = size;

    const Tiling tiling = choose_tiling({.engine = engine,
                                         .hardware = hardware,
                                         .pixel_tiles = params_.tiles(static_cast<std::int32_t>(size.pixels())),
                                         .groups = shape.groups,
                                         .group_filters = shape.group_filters,
                                         .steps = depth.steps,
                                         .step_depth = step_bytes / static_cast<std::int32_t>(size_of(dtype)),
                                         .may_split = !exact},
                                        kernels);
    kernel_ = tiling.kernel.function;
    shared_bytes_ = tiling.shared_bytes;
    // The length of a list is known only on the device, so a grid that just fills the GPU walks it.
    const std::int64_t resident = std::int64_t{tiling.resident_blocks} * hardware.multiprocessors;
    blocks_ = static_cast<int>(std::min(tiling.blocks, problem.options.sparse ? resident : std::int64_t{1} << 23));

    depth_pieces_ = upload_table(device, depth.inputs);
    params_.pieces = depth_pieces_.data<DepthPiece>();
    params_.padded_channels = round_up(size.channels, chunk_channels);
    params_.group_filters = shape.group_filters;
    params_.steps = depth.steps;
    params_.split_steps = tiling.split_steps;
    params_.last_step_pieces = depth.pieces - (depth.steps - 1) * step_pieces;
    params_.filter_tiles = Divisor(tiling.filter_tiles);
    params_.groups = Divisor(shape.groups);
    params_.splits = Divisor(tiling.splits);

    // Exact mode publishes whole pixels, which one block cannot decide when several share a pixel's filters.
    const bool shares_pixels = shape.groups * tiling.filter_tiles > 1;
    if (tiling.splits > 1 || (exact && problem.options.sparse && shares_pixels)) {
        sums_ =
            plan.reserve_scratch(tiling.splits * size.pixels() * params_.padded_channels * std::int64_t{sizeof(float)});
    }

    const std::int64_t padded_filters = std::int64_t{shape.groups} * tiling.filter_tiles * tiling.kernel.filters;
    biases_offset_ = padded_filters * depth.steps * step_bytes;
    const WeightPacking layout{.dtype = dtype,
                               .rounds_to_tf32 = dtype == DType::float32 && engine != GemmEngine::fma,
                               .groups = shape.groups,
                               .group_filters = shape.group_filters,
                               .filter_tiles = tiling.filter_tiles,
                               .tile_filters = tiling.kernel.filters,
                               .steps = depth.steps};
    const auto pack = [layout, pieces = upload_table(device, depth.weights), biases = biases_offset_](
                          const Launch& launch, const Tensor& weight, const Tensor& bias, void* packed) {
        WeightPacking packing = layout;
        packing.weight = view_of(weight);
        packing.bias = bias ? channel_view_of(bias) : ImageView();
        packing.pieces = pieces.data<WeightPiece>();
        packing.weights = static_cast<char*>(packed);
        packing.biases = reinterpret_cast<float*>(packing.weights + biases);
        launch_weight_packing(launch, packing);
    };
    weights_ = {plan, problem, shape.weight, shape.bias, biases_offset_ + padded_filters * std::int64_t{sizeof(float)},
                pack};
}

GemmParams Gemm::bind(const Launch& launch, const Inputs& inputs, const Arguments& arguments,
                      const ConvEpilogue& epilogue) const {
    GemmParams params = params_;
    params.weights = reinterpret_cast<const char*>(weights_.get(launch, inputs, arguments));
    params.biases = reinterpret_cast<const float*>(params.weights + biases_offset_);
    params.sums = sums_ ? scratch_at<float>(arguments, *sums_) : nullptr;
    params.epilogue = epilogue;
    params.target = work_.begin(launch, arguments);
    return params;
}

void Gemm::multiply(const Launch& launch, const GemmParams& gemm, const void* params) const {
    start_kernel(launch, kernel_, blocks_, gemm_threads, shared_bytes_, params);
    if (gemm.sums != nullptr) {
        const SumsFormula total{.sums = gemm.sums,
                                .split_stride = gemm.target.size.pixels() * gemm.padded_channels,
                                .splits = gemm.splits.value(),
                                .padded_channels = gemm.padded_channels,
                                .numbering = gemm.target.numbering,
                                .epilogue = gemm.epilogue};
        launch_pixels<float>(launch, total, gemm.target, gemm.target.is_planar());
    }
}

} // namespace convoy::cuda
