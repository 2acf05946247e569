#include "cuda/ops/conv/tma/tma_planning.hpp"

#include "cuda/epilogue/activation_set.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy::cuda {
namespace {

/// The barriers and the gathered windows, rounded up to the stages' alignment.
constexpr int fixed_shared_bytes = 6 * 1024;
constexpr int swizzle_bytes = 1024;
constexpr int bytes_ahead = 48 * 1024;

/// The depth of a problem, for one tap.
struct Channels {
    explicit Channels(const GemmShape& shape) {
        for (const std::int32_t count : shape.source_channels) {
            steps += divide_up(count, step_channels);
            slices += divide_up(count, 16);
            pixel_bytes = std::max(pixel_bytes, count > 32 ? 128 : count > 16 ? 64 : 32);
        }
    }
    std::int32_t steps = 0, slices = 0, pixel_bytes = 0;
};

/// The positions in a row of the output when its taps share their loads, or else its pixels.
std::int32_t row_positions(const WindowAxis& columns, bool shares_loads) {
    // The padding before a row also serves as that after the one above.
    return shares_loads ? std::max(columns.output, columns.input + std::max(columns.padding, columns.padding_after))
                        : columns.output;
}

WindowWalk walk_of(const GemmShape& shape, bool shares_loads, std::int32_t pixels) {
    const WindowAxis& columns = shape.window.columns;
    const std::int32_t row = row_positions(columns, shares_loads);
    const std::int32_t taps = shares_loads ? columns.taps : 1;
    return {Divisor(row), shape.images * shape.window.rows.output * row, taps,
            shape.window.rows.taps * columns.taps / taps, pixels + (taps - 1) * columns.dilation};
}

bool can_share_loads(const GemmShape& shape) {
    const WindowAxis& columns = shape.window.columns;
    const std::int64_t row = row_positions(columns, true);
    return columns.stride == 1 && columns.taps > 1 && row * shape.images * shape.window.rows.output <= max_pixels;
}

std::int64_t tiles_of(const TmaTiling& tiling) {
    return std::int64_t{divide_up(tiling.walk.positions, tiling.tile_pixels)} * tiling.filter_tiles.value();
}

/// Divides shared memory between the rings, so that both reach equally far ahead. False when it is too small.
bool size_rings(TmaLaunch& launch, int room) {
    TmaTiling& tiling = launch.tiling;
    const int pixel_bytes = round_up(tiling.walk.load_positions * tiling.pixel_bytes, swizzle_bytes);
    const int weight_bytes = launch.kernel.filters * step_bytes;
    const int taps = tiling.walk.shared_taps;
    tiling.keeps_weights = tiling.steps <= tma_max_stages && tiling.steps * weight_bytes + 3 * pixel_bytes <= room &&
                           launch.blocks % tiling.filter_tiles.value() == 0 && tiles_of(tiling) > launch.blocks;
    int weight_stages = tiling.steps;
    if (!tiling.keeps_weights) {
        const int pixel_stages = std::max((room + pixel_bytes / 2) / (pixel_bytes + taps * weight_bytes), 2);
        weight_stages = std::min((room - pixel_stages * pixel_bytes) / weight_bytes, tma_max_stages);
        if (weight_stages < 2) {
            return false;
        }
    }
    int pixel_stages = std::min((room - weight_stages * weight_bytes) / pixel_bytes, tma_max_stages);
    if (tiling.keeps_weights) {
        // Memory bounds such a layer, and requests far ahead would only hold up its stores.
        pixel_stages = std::min(pixel_stages, std::max(3, bytes_ahead * tiling.walk.step_loads / pixel_bytes));
    }
    tiling.weights = {Divisor(weight_stages), weight_bytes / vector_bytes};
    tiling.pixels = {Divisor(pixel_stages), pixel_bytes / vector_bytes};
    launch.shared_bytes = weight_stages * weight_bytes + pixel_stages * pixel_bytes;
    return true;
}

/// Fitted to an H100. It only has to rank the launches of one problem.
class CycleModel {
public:
    CycleModel(const Planner& plan, const GemmShape& shape, const Activation& activation)
        : multiprocessors_(plan.hardware.multiprocessors), pixels_(shape.output().pixels()),
          slices_(1.0 * Channels(shape).slices * shape.window.rows.taps * shape.window.columns.taps),
          each_value_(has_activation(ActivationSet::rectifiers, activation) ? 0.08 : 0.2), is_sparse_(plan.is_sparse) {}

    /// A sparse call has to suit few dirty pixels as well as all.
    double cost(const TmaLaunch& launch, bool always_gathers) const {
        return (always_gathers ? gathered(launch, pixels_) : walked(launch)) +
               (is_sparse_ ? 4 * gathered(launch, divide_up<std::int64_t>(pixels_, 8)) : 0);
    }

    /// The count of pixels from which it is quicker to compute them all.
    std::int32_t gathers_below(const TmaLaunch& launch) const {
        constexpr int parts = 32;
        int part = 1;
        while (part < parts && gathered(launch, pixels_ * part / parts) < walked(launch)) {
            ++part;
        }
        return static_cast<std::int32_t>(divide_up<std::int64_t>(pixels_ * part, parts));
    }

private:
    double walked(const TmaLaunch& launch) const {
        const TmaTiling& tiling = launch.tiling;
        const double loads = 1.0 * tiling.steps / tiling.walk.shared_taps;
        return cycles(launch, tiling.walk.positions, loads, 113.0 * tiling.steps + 185 * loads);
    }

    double gathered(const TmaLaunch& launch, std::int64_t pixels) const {
        const TmaTiling& tiling = launch.tiling;
        return cycles(launch, pixels, tiling.steps,
                      tiling.steps * (290 + tiling.tile_pixels * tiling.pixel_bytes / 55.0));
    }

    /// `instructions` is the time that a tile's loops would take alone.
    double cycles(const TmaLaunch& launch, std::int64_t positions, double loads, double instructions) const {
        const TmaTiling& tiling = launch.tiling;
        const double filters = launch.kernel.filters;
        const double tiles =
            std::ceil(1.0 * std::max<std::int64_t>(positions, 1) / tiling.tile_pixels) * tiling.filter_tiles.value();
        const double blocks = std::min<double>(tiles, launch.blocks);
        const double turns = std::ceil(tiles / blocks);
        const double products = slices_ * tiling.tile_pixels / block_pixels * std::max(filters / 2, 18 + filters / 4);
        const double bytes = loads * tiling.walk.load_positions * 148 +
                             filters * step_bytes * tiling.steps / (tiling.keeps_weights ? turns : 1);
        const double transfers = bytes / std::min(90.0, 56 * multiprocessors_ / blocks);
        // The three overlap, but not fully.
        const double steps =
            std::pow(std::pow(products, 6) + std::pow(instructions, 6) + std::pow(transfers, 6), 1.0 / 6);
        const double finish = 720 + launch.kernel.pixels * filters * each_value_ * (tiling.shares_tiles ? 1.4 : 1);
        // A kernel's start is hidden when there is room for it beside one like it.
        const double start = 2 * blocks <= multiprocessors_ ? 0 : 4000;
        return start + steps + finish +
               (turns - 1) * (tiling.shares_tiles ? steps + finish : std::max(steps, (steps + finish) / 2));
    }

    double multiprocessors_;
    std::int64_t pixels_;
    double slices_, each_value_;
    bool is_sparse_;
};

} // namespace

TmaLaunch choose_tma_launch(const Planner& plan, const GemmShape& shape, const Activation& activation,
                            bool always_gathers) {
    TmaKernels kernels{};
    if constexpr (hopper_is_built) {
        require_kernel_type(plan.dtype == DType::float16 || plan.dtype == DType::bfloat16, plan.dtype);
        kernels = plan.dtype == DType::float16 ? float16_tma_kernels() : bfloat16_tma_kernels();
    }
    const Hardware& hardware = plan.hardware;
    const Channels channels(shape);
    const std::int32_t taps = shape.window.rows.taps * shape.window.columns.taps;
    const CycleModel model(plan, shape, activation);
    TmaLaunch best;
    double least = std::numeric_limits<double>::infinity();
    for (const TmaKernel& kernel : kernels.shapes) {
        for (int form = 0; kernel.function != nullptr && form < (can_share_loads(shape) ? 4 : 2); ++form) {
            const bool shares_tiles = form % 2 == 1;
            const std::int32_t pixels = kernel.pixels * (shares_tiles ? 2 : 1);
            TmaLaunch launch{.kernel = kernel,
                             .tiling = {.tile_pixels = pixels,
                                        .shares_tiles = shares_tiles,
                                        .filter_tiles = Divisor(divide_up(shape.group_filters, kernel.filters)),
                                        .steps = channels.steps * taps,
                                        .pixel_bytes = channels.pixel_bytes,
                                        .walk = walk_of(shape, form >= 2, pixels)}};
            launch.blocks = static_cast<int>(std::min<std::int64_t>(tiles_of(launch.tiling), hardware.multiprocessors));
            if (!size_rings(launch, hardware.shared_bytes_per_block - fixed_shared_bytes)) {
                continue;
            }
            if (const double cycles = model.cost(launch, always_gathers); cycles < least) {
                least = cycles;
                best = launch;
            }
        }
    }
    need(best.kernel.function != nullptr &&
             prepare_kernel(hardware, best.kernel.function, tma_threads, best.shared_bytes) > 0,
         "more shared memory for its smallest tile");
    best.gathers_below = plan.is_sparse ? model.gathers_below(best) : 0;
    return best;
}

} // namespace convoy::cuda
