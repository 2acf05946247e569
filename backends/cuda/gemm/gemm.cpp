#include "cuda/gemm/gemm.hpp"

#include "cuda/gemm/tiling.hpp"
#include "cuda/general/general_kernels.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

#include <limits>
#include <numeric>

namespace convoy::cuda {
namespace {

ImageSize patches_of(const ImageSize& size) {
    return {size.images, 1, divide_up(size.height, PixelTiles::patch_height),
            divide_up(size.width, PixelTiles::patch_width)};
}

std::optional<std::string> why_not_patch(const GemmShape& shape, bool sparse) {
    const auto& [rows, columns] = shape.window;
    const Halo halo = Halo::of(shape.window);
    if (sparse || rows.stride > 1 || columns.stride > 1 || rows.taps * columns.taps == 1) {
        return "needs a dense window at stride 1";
    }
    if (std::int64_t{halo.height} * halo.width > Halo::max_pixels) {
        return "the window is too large";
    }
    // Unused pixels and channels cost nothing until there are enough blocks to fill the GPU.
    const ImageSize size = shape.output();
    const std::int64_t covered = patches_of(size).pixels() * tile_pixels;
    const std::int32_t group_inputs =
        std::reduce(shape.source_channels.begin(), shape.source_channels.end()) / shape.groups;
    if (covered > 64 * tile_pixels && (covered > size.pixels() * 3 / 2 || group_inputs < 24)) {
        return "its patches or its steps would be mostly empty";
    }
    return std::nullopt;
}

std::optional<std::string> why_not_direct(const GemmShape& shape, DType dtype) {
    if (shape.groups > 1 || shape.group_filters > direct_filters) {
        return text("has groups, or more than ", direct_filters, " filters");
    }
    // A warp goes through the depth alone, so a long one pays only when there are many warps.
    const std::int32_t most_steps = shape.output().pixels() >= (1 << 16) ? 11 : 5;
    if (order_depth(shape, dtype, DepthOrder::cached).steps > most_steps) {
        return "too many taps and channels";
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

std::optional<std::string> why_not_split(const Hardware& hardware, const GemmShape& shape, DType dtype) {
    // Each product may be off by 2^-16, which fast mode's bound allows only in a long sum.
    constexpr std::int64_t least_terms = 160;
    const std::int64_t inputs = std::reduce(shape.source_channels.begin(), shape.source_channels.end()) / shape.groups;
    if (!hardware.hopper || dtype != DType::float32 ||
        inputs * shape.window.rows.taps * shape.window.columns.taps < least_terms) {
        return text("needs Hopper, and float32 sums of at least ", least_terms, " terms");
    }
    return std::nullopt;
}

} // namespace

std::optional<std::string> why_no_gemm(MmaKind policy, const Hardware& hardware, const Problem& problem,
                                       const GemmShape& shape) {
    const DType dtype = problem.inputs[0].dtype;
    if (dtype == DType::float64) {
        return "no float64";
    }
    if (policy != MmaKind::fma) {
        if (problem.options.mode == Mode::exact) {
            return "tensor cores keep no order";
        }
        if (dtype == DType::float32 && !problem.options.allow_tf32 && policy != MmaKind::split) {
            return "TF32 was not asked for";
        }
        if ((policy == MmaKind::warpgroup || policy == MmaKind::patch) && !hardware.hopper) {
            return "needs Hopper";
        }
        if (dtype != DType::float16 && hardware.architecture < 80) {
            return "needs sm_80 for this type";
        }
    }
    // These bound the table of vectors and the count of blocks.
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
    if (policy == MmaKind::patch) {
        return why_not_patch(shape, problem.options.sparse);
    }
    if (policy == MmaKind::split) {
        return why_not_split(hardware, shape, dtype);
    }
    return policy == MmaKind::direct ? why_not_direct(shape, dtype) : std::nullopt;
}

MmaKind best_mma_kind(const Hardware& hardware, const Problem& problem, const GemmShape& shape) {
    for (const MmaKind policy : {MmaKind::patch, MmaKind::warpgroup, MmaKind::warp, MmaKind::split}) {
        if (!why_no_gemm(policy, hardware, problem, shape)) {
            return policy;
        }
    }
    return MmaKind::fma;
}

PixelTiles pixel_tiles(const GemmShape& shape, bool sparse) {
    const ImageSize size = shape.output();
    const ImageSize patches = patches_of(size);
    const bool patches_fit = patches.pixels() * tile_pixels <= size.pixels() + size.pixels() / 16;
    return {dense_target({}, size), !sparse && shape.window.rows.taps > 1 && patches_fit, PixelNumbering(patches)};
}

Gemm::Gemm(CudaPlan& plan, const Problem& problem, const GemmShape& shape, MmaKind policy, const GemmKernels& kernels) {
    Device& device = plan.device();
    const Hardware& hardware = hardware_of(device);
    const DType dtype = problem.inputs[0].dtype;
    const bool exact = problem.options.mode == Mode::exact;
    const ImageSize size = shape.output();
    const Depth depth = order_depth(
        shape, dtype, policy == MmaKind::patch ? DepthOrder::whole_steps : depth_order(problem.options.mode));

    params_.tiles = pixel_tiles(shape, problem.options.sparse);
    params_.tiles.in_patches |= policy == MmaKind::patch || shape.box_bytes > 0;
    const GemmTiling tiling =
        choose_tiling({.policy = policy,
                       .hardware = hardware,
                       .shape = shape,
                       .pixel_tiles = params_.tiles.count(static_cast<std::int32_t>(size.pixels())),
                       .steps = depth.steps,
                       .step_depth = step_bytes / static_cast<std::int32_t>(size_of(dtype)),
                       .may_split = !exact},
                      kernels);
    kernel_ = tiling.kernel.function;
    threads_ = kernels.threads;
    shared_bytes_ = tiling.shared_bytes;
    // The length of a list is known only on the device, so a grid that just fills the GPU walks it.
    const std::int64_t resident = std::int64_t{tiling.resident_blocks} * hardware.multiprocessors;
    blocks_ = static_cast<int>(
        std::min(tiling.blocks, problem.options.sparse || policy == MmaKind::direct ? resident : tiling.blocks));

    depth_vectors_ = upload_table(device, depth.inputs);
    params_.vectors = depth_vectors_.data<DepthVector>();
    params_.padded_channels = round_up(size.channels, chunk_channels);
    params_.group_filters = shape.group_filters;
    params_.steps = depth.steps;

    params_.split_steps = tiling.split_steps;
    params_.last_step_vectors = depth.vectors - (depth.steps - 1) * step_vectors;
    params_.filter_tiles = Divisor(tiling.filter_tiles);
    params_.groups = Divisor(shape.groups);
    params_.splits = Divisor(tiling.splits);

    // Exact mode publishes whole pixels, which one block cannot decide when several share a pixel's filters.
    const bool shares_pixels = shape.groups * tiling.filter_tiles > 1;
    if (tiling.splits > 1 || (exact && problem.options.sparse && shares_pixels)) {
        sums_ =
            plan.reserve_scratch(tiling.splits * size.pixels() * params_.padded_channels * std::int64_t{sizeof(float)});
    }

    weights_ = {plan,
                problem,
                shape,
                depth,
                {.rounds_to_tf32 = dtype == DType::float32 && policy != MmaKind::fma && policy != MmaKind::split,
                 .swaps_pairs = dtype == DType::float32 && policy == MmaKind::fma,
                 .tile_filters = tiling.kernel.filters}};
}

GemmParams Gemm::bind(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const {
    GemmParams params = params_;
    std::tie(params.weights, params.biases) = weights_.get(launch, inputs, arguments);
    params.sums = sums_ ? scratch_at<float>(arguments, *sums_) : nullptr;

    return params;
}

void Gemm::multiply(const Launch& launch, const GemmParams& gemm, const void* params) const {
    start_kernel(launch, kernel_, blocks_, threads_, shared_bytes_, params);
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
