#include "cuda/gemm/gemm.hpp"

#include "cuda/general_kernels.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace convoy::cuda {
namespace {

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

int direct_shared_bytes(std::int32_t filters, std::int32_t steps) {
    return steps * (round_up(filters, direct_filters) * step_bytes + direct_table_bytes);
}

/// Each of its threads takes a pixel, with all the filters.
Tiling direct_tiling(const TilingRequest& request, const GemmKernel& kernel) {
    const int shared_bytes = direct_shared_bytes(request.group_filters, request.steps);
    return {.kernel = kernel,
            .filter_tiles = divide_up(request.group_filters, direct_filters),
            .split_steps = request.steps,
            .splits = 1,
            .shared_bytes = shared_bytes,
            .resident_blocks = prepare_kernel(request.hardware, kernel.function, gemm_threads, shared_bytes),
            .blocks = divide_up<std::int64_t>(request.pixel_tiles * tile_pixels, gemm_threads)};
}

std::optional<std::string> why_not_direct(const GemmShape& shape, DType dtype) {
    constexpr int most_shared_bytes = 48 << 10;
    if (shape.groups > 1 || shape.group_filters > most_shared_bytes / step_bytes) {
        return "has groups or many filters";
    }
    const std::int32_t steps = order_depth(shape, dtype, Mode::fast).steps;
    if (steps > most_shared_bytes / step_bytes || direct_shared_bytes(shape.group_filters, steps) > most_shared_bytes) {
        return "the weights do not fit in shared memory";
    }
    // The kernel numbers a window's first pixel with a sign, even in the padding.
    const auto& [rows, columns] = shape.window;
    const std::int64_t margin = (std::int64_t{rows.input} + rows.padding + rows.padding_after) * columns.input +
                                columns.padding + columns.padding_after;
    if (std::int64_t{shape.images} * rows.input * columns.input + margin > max_pixels) {
        return "too many pixels";
    }
    return std::nullopt;
}

Tiling choose_tiling(const TilingRequest& request, const GemmKernels& kernels) {
    if (request.engine == GemmEngine::direct) {
        return direct_tiling(request, kernels.widths[0]);
    }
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
    const auto& [rows, columns] = shape.window;
    const double channels = std::reduce(shape.source_channels.begin(), shape.source_channels.end(), 0.0);
    const double input_pixels = static_cast<double>(shape.images) * rows.input * columns.input;
    const double output_pixels = static_cast<double>(shape.images) * rows.output * columns.output;
    if (std::max(input_pixels, output_pixels) > max_pixels || channels * rows.taps * columns.taps > 0x1p24 ||
        output_pixels / 64 * shape.groups * divide_up(shape.group_filters, 16) > 0x1p30 ||
        std::ssize(shape.source_channels) > std::numeric_limits<std::int16_t>::max()) {
        return "too many pixels, taps or channels";
    }
    if (shape.images == 0) {
        return "the batch is empty";
    }
    return engine == GemmEngine::direct ? why_not_direct(shape, dtype) : std::nullopt;
}

GemmEngine best_engine(const Hardware& hardware, const Problem& problem, const GemmShape& shape) {
    for (const GemmEngine engine : {GemmEngine::warpgroup, GemmEngine::warp}) {
        if (!why_no_gemm(engine, hardware, problem, shape)) {
            return engine;
        }
    }
    return GemmEngine::fma;
}

PixelTiles pixel_tiles(const GemmShape& shape, bool sparse) {
    const ImageSize size = shape.output();
    const ImageSize patches{size.images, 1, divide_up(size.height, PixelTiles::patch_height),
                            divide_up(size.width, PixelTiles::patch_width)};
    const bool patches_fit = patches.pixels() * tile_pixels <= size.pixels() + size.pixels() / 16;
    return {dense_target({}, size), !sparse && shape.window.rows.taps > 1 && patches_fit, PixelNumbering(patches)};
}

Gemm::Gemm(CudaPlan& plan, const Problem& problem, const GemmShape& shape, GemmEngine engine,
           const GemmKernels& kernels) {
    Device& device = plan.device();
    const Hardware& hardware = hardware_of(device);
    const DType dtype = problem.inputs[0].dtype;
    const bool exact = problem.options.mode == Mode::exact;
    const ImageSize size = shape.output();
    const Depth depth = order_depth(shape, dtype, problem.options.mode);

    params_.tiles = pixel_tiles(shape, problem.options.sparse);
    const Tiling tiling = choose_tiling({.engine = engine,
                                         .hardware = hardware,
                                         .pixel_tiles = params_.tiles.count(static_cast<std::int32_t>(size.pixels())),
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
    blocks_ = static_cast<int>(std::min(
        tiling.blocks, problem.options.sparse || engine == GemmEngine::direct ? resident : std::int64_t{1} << 23));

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
    const WeightPacking layout{.order = shape.weight_order,
                               .dtype = dtype,
                               .rounds_to_tf32 = dtype == DType::float32 && engine != GemmEngine::fma,
                               .groups = shape.groups,
                               .group_filters = shape.group_filters,
                               .filter_tiles = tiling.filter_tiles,
                               .tile_filters = tiling.kernel.filters,
                               .steps = depth.steps};
    const auto pack = [layout, pieces = upload_table(device, depth.weights), biases = biases_offset_](
                          const Launch& launch, const Tensor& weight, const Tensor& bias, void* packed) {
        WeightPacking packing = layout;
        packing.weight = data_of(weight);
        packing.bias = bias ? channel_view_of(bias) : ImageView();
        packing.pieces = pieces.data<WeightPiece>();
        packing.weights = static_cast<char*>(packed);
        packing.biases = reinterpret_cast<float*>(packing.weights + biases);
        launch_weight_packing(launch, packing);
    };
    weights_ = {plan, problem, shape.weight, shape.bias, biases_offset_ + padded_filters * std::int64_t{sizeof(float)},
                pack};
}

GemmParams Gemm::bind(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const {
    GemmParams params = params_;
    params.weights = reinterpret_cast<const char*>(weights_.get(launch, inputs, arguments));
    params.biases = reinterpret_cast<const float*>(params.weights + biases_offset_);
    params.sums = sums_ ? scratch_at<float>(arguments, *sums_) : nullptr;

    return params;
}

void Gemm::multiply(const Launch& launch, const GemmParams& gemm, const void* params) const {
    start_kernel(launch, kernel_, blocks_, gemm_threads, shared_bytes_, params);
    if (gemm.sums != nullptr) {
        const SumsFormula total{.sums = gemm.sums,
                                .split_stride = gemm.tiles.target.size.pixels() * gemm.padded_channels,
                                .splits = gemm.splits.value(),
                                .padded_channels = gemm.padded_channels,
                                .numbering = gemm.tiles.target.numbering,
                                .epilogue = gemm.epilogue};
        launch_pixels<float>(launch, total, gemm.tiles.target, gemm.tiles.target.is_planar());
    }
}

} // namespace convoy::cuda
