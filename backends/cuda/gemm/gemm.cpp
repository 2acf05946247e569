#include "cuda/gemm/gemm.hpp"

#include "cuda/gemm/tiling.hpp"
#include "cuda/general/general_kernels.hpp"

#include <algorithm>

namespace convoy::cuda {
namespace {

ImageSize patches_of(const ImageSize& size) {
    return tile_grid(size, PixelTiles::patch_height, PixelTiles::patch_width);
}

void need_patches(const GemmShape& shape, bool sparse) {
    const auto& [rows, columns] = shape.window;
    need(!sparse && rows.stride == 1 && columns.stride == 1 && tap_count(shape.window) > 1,
         "a dense window at stride 1");
    const Halo halo = Halo::of(shape.window);
    need(std::int64_t{halo.height} * halo.width <= Halo::max_pixels, "a smaller window");
    // Unused pixels and channels cost nothing until there are enough blocks to fill the GPU.
    const std::int64_t covered = patches_of(shape.output()).pixels() * tile_pixels;
    need(covered <= 64 * tile_pixels || (covered <= shape.output().pixels() * 3 / 2 && shape.group_inputs() >= 24),
         "patches and steps that are mostly full");
}

} // namespace

void need_gemm(const Planner& plan, MmaKind policy, const GemmShape& shape) {
    need(plan.dtype != DType::float64, "a type up to float32");
    // These bound the table of vectors and the count of blocks.
    const auto& [rows, columns] = shape.window;
    const double terms = 1.0 * shape.group_inputs() * rows.taps * columns.taps;
    const double inputs = 1.0 * shape.images * rows.input * columns.input;
    const double outputs = 1.0 * shape.images * rows.output * columns.output;
    need(std::max(inputs, outputs) <= max_pixels && terms * shape.groups <= 0x1p24 &&
             outputs / 64 * shape.groups * divide_up(shape.group_filters, 16) <= 0x1p30 &&
             std::ssize(shape.source_channels) <= INT16_MAX,
         "fewer pixels, taps or channels");
    need(shape.images > 0, "at least one image");
    if (policy == MmaKind::split) {
        // Each product may be off by 2^-16, which fast mode's bound allows only in a long sum.
        constexpr int least_terms = 160;
        need(!plan.is_exact && plan.dtype == DType::float32 && terms >= least_terms,
             "fast mode, and float32 sums of at least ", least_terms, " terms");
    } else if (policy != MmaKind::fma) {
        plan.need_tensor_cores();
    }
    need(plan.hardware.hopper || policy == MmaKind::fma || policy == MmaKind::warp, "Hopper");
    if (policy == MmaKind::patch) {
        need_patches(shape, plan.is_sparse);
    }
}

MmaKind best_mma_kind(const Planner& plan, const GemmShape& shape) {
    for (const MmaKind policy : {MmaKind::patch, MmaKind::warpgroup, MmaKind::warp, MmaKind::split}) {
        if (is_met([&] { need_gemm(plan, policy, shape); })) {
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

Gemm::Gemm(Planner& plan, const GemmShape& shape, MmaKind policy, const GemmKernels& kernels) {
    const ImageSize size = shape.output();
    const Depth depth = order_depth(
        shape, plan.dtype, policy == MmaKind::patch ? DepthOrder::whole_steps : depth_order(plan.problem.options.mode));
    PixelTiles tiles = pixel_tiles(shape, plan.is_sparse);
    tiles.in_patches |= policy == MmaKind::patch;
    const GemmTiling tiling = choose_tiling(
        {plan, policy, shape, tiles.count(static_cast<std::int32_t>(size.pixels())), depth.steps}, kernels);
    // The length of a list is known only on the device, so a grid that just fills the GPU walks it.
    const std::int64_t resident = std::int64_t{tiling.resident_blocks} * plan.hardware.multiprocessors;
    kernel_ = tiling.kernel.function;
    grid_ = {dim3(plan.is_sparse ? std::min(tiling.blocks, resident) : tiling.blocks), dim3(kernels.threads),
             tiling.shared_bytes};
    params_ = {.tiles = tiles,
               .vectors = plan.upload(depth.inputs),
               .padded_channels = round_up(size.channels, chunk_channels),
               .group_filters = shape.group_filters,
               .steps = depth.steps,
               .split_steps = tiling.split_steps,
               .last_step_vectors = depth.vectors - (depth.steps - 1) * step_vectors,
               .filter_tiles = Divisor(tiling.filter_tiles),
               .groups = Divisor(shape.groups),
               .splits = Divisor(tiling.splits)};
    // Exact mode publishes whole pixels, which one block cannot decide when several share a pixel's filters.
    if (tiling.splits > 1 || (plan.is_exact && plan.is_sparse && shape.groups * tiling.filter_tiles > 1)) {
        sums_ = plan.reserve<float>(tiling.splits * size.pixels() * params_.padded_channels);
    }
    const bool is_float = plan.dtype == DType::float32;
    weights_ = tiled_weights(plan, shape, depth,
                             {.rounds_to_tf32 = is_float && policy != MmaKind::fma && policy != MmaKind::split,
                              .swaps_pairs = is_float && policy == MmaKind::fma,
                              .tile_filters = tiling.kernel.filters});
}

void Gemm::multiply(const Run& run, GemmParams& gemm, const void* params) const {
    std::tie(gemm.weights, gemm.biases) = weights_.value().with_biases(run);
    gemm.sums = sums_ ? run.at(*sums_) : nullptr;
    start_kernel(run, kernel_, grid_, params);
    if (gemm.sums != nullptr) {
        const SumsFormula total{.sums = gemm.sums,
                                .split_stride = gemm.tiles.target.size.pixels() * gemm.padded_channels,
                                .splits = gemm.splits.value(),
                                .padded_channels = gemm.padded_channels,
                                .numbering = gemm.tiles.target.numbering,
                                .epilogue = gemm.epilogue};
        launch_pixels<float>(run, total, gemm.tiles.target, gemm.tiles.target.is_planar());
    }
}

} // namespace convoy::cuda
