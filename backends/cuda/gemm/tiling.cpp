#include "cuda/gemm/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy::cuda {
namespace {

/// Cycles of a multiprocessor, as a fixed part and a part for each filter of the tile.
struct Cost {
    double fixed, per_filter;
    double at(int filters) const { return fixed + per_filter * filters; }
};

/// A step and a tile's start and end, on a busy multiprocessor and for a block that has one to itself.
struct MmaCosts {
    Cost step, lone_step, tile, lone_tile;
    double sum_of_splits = 4000;
};

/// Fitted to Hopper. They only have to rank the tilings of one problem.
MmaCosts costs_of(MmaKind policy, DType dtype) {
    const double depth = 1.0 * step_bytes / size_of(dtype);
    switch (policy) {
    case MmaKind::patch: return {{150, 2.9}, {320, 2.9}, {1840, 5.2}, {6740, 10.8}, 2110};
    case MmaKind::warpgroup: return {{600, 2.5}, {700, 3}, {600, 12}, {4000, 25}};
    case MmaKind::fma: return {{14 * depth, 1.3 * depth}, {24 * depth, 1.5 * depth}, {600, 12}, {4000, 25}};
    case MmaKind::split: return {{800, 7}, {1200, 10}, {600, 12}, {4000, 25}};
    default: return {{600, 5}, {900, 6}, {600, 12}, {4000, 25}};
    }
}

double estimated_cycles(const TilingRequest& request, const GemmTiling& tiling) {
    const MmaCosts costs = costs_of(request.policy, request.plan.dtype);
    const int filters = tiling.kernel.filters;
    const double busy = tiling.split_steps * costs.step.at(filters) + costs.tile.at(filters);
    const double lone = tiling.split_steps * costs.lone_step.at(filters) + costs.lone_tile.at(filters);
    const double blocks = std::ceil(static_cast<double>(tiling.blocks) / request.plan.hardware.multiprocessors);
    const double cycles = std::max(lone + (blocks - 1) * busy, std::ceil(blocks / tiling.resident_blocks) * lone);
    const double sum_bytes = static_cast<double>(tiling.blocks) * tile_pixels * filters * sizeof(float);
    return cycles +
           (tiling.splits > 1 ? costs.sum_of_splits + sum_bytes / (10.0 * request.plan.hardware.multiprocessors) : 0);
}

int shared_bytes_of(const TilingRequest& request, int stages, int filters) {
    const int pipeline =
        request.policy == MmaKind::patch
            ? patch_weight_stages(filters) * filters * step_bytes + 2 * Halo::of(request.shape.window).bytes()
            : std::min(request.plan.hardware.architecture >= 80 ? stages : 2, request.steps) * stage_bytes(filters);
    return std::max(pipeline, tile_pixels * sums_pitch(filters) * int{sizeof(float)});
}

} // namespace

GemmTiling choose_tiling(const TilingRequest& request, const GemmKernels& kernels) {
    const GemmShape& shape = request.shape;
    const std::int32_t most_splits = request.plan.is_exact ? 1 : 32;
    // A patch goes through all the taps of its channels.
    const std::int32_t unit = request.policy == MmaKind::patch ? shape.window.rows.taps * shape.window.columns.taps : 1;
    GemmTiling best;
    double least = std::numeric_limits<double>::infinity();
    for (const GemmKernel& kernel : kernels.widths) {
        if (kernel.function == nullptr) {
            break;
        }
        GemmTiling tiling{.kernel = kernel,
                          .filter_tiles = divide_up(shape.group_filters, kernel.filters),
                          .shared_bytes = shared_bytes_of(request, kernels.stages, kernel.filters)};
        tiling.resident_blocks =
            prepare_kernel(request.plan.hardware, kernel.function, kernels.threads, tiling.shared_bytes);
        for (std::int32_t splits = 1; tiling.resident_blocks > 0 && splits <= most_splits; ++splits) {
            tiling.split_steps = round_up(divide_up(request.steps, splits), unit);
            tiling.splits = divide_up(request.steps, tiling.split_steps);
            tiling.blocks = request.pixel_tiles * shape.groups * tiling.filter_tiles * tiling.splits;
            if (const double cycles = estimated_cycles(request, tiling);
                cycles < least && tiling.blocks <= max_pixels) {
                least = cycles;
                best = tiling;
            }
        }
    }
    need(best.kernel.function != nullptr, "more shared memory for its narrowest tile");
    return best;
}

} // namespace convoy::cuda
