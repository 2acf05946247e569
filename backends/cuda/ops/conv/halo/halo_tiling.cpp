#include "cuda/ops/conv/halo/halo_tiling.hpp"

#include "cuda/ops/conv/tiles/halo_layout.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace convoy::cuda::halo {
namespace {

/// The kernel's shared memory beside that which `Params` lays out.
constexpr int most_static_bytes = 1280;

struct Choice {
    std::int32_t warp_filters, parts, teams, splits;
    bool keeps_weights;
    std::int32_t chunk_shift = 0;
    std::int32_t copiers = 0; ///< For each team.
};

/// What follows from the layer alone.
Params layer_params(const Window& window, std::int32_t vectors) {
    const auto width = static_cast<std::int32_t>(input_extent(window.columns, tile_side));
    const auto height = static_cast<std::int32_t>(input_extent(window.rows, tile_side));
    Params p{.window = window,
             .halo_width = Divisor(width),
             .halo_height = height,
             .slots = height * width,
             .vectors = round_up(vectors, 2),
             .units = divide_up(vectors, 2) * window.columns.taps};
    for (std::int32_t column = 0; column < width; ++column) {
        p.column_places[column] = static_cast<std::uint8_t>(place_in_row(column, width, window.columns.stride));
    }
    return p;
}

/// Gives the stages what the tables leave, and returns the size of it all. With under two stages it does not fit.
std::int64_t lay_out_memory(Params& p, std::int32_t warp_filters, std::int64_t room) {
    const std::int64_t warps = std::int64_t{p.teams} * p.team_warps.value();
    const std::int64_t halos = std::int64_t{p.teams} * p.halo_bytes;
    const std::int64_t kept = p.keeps_weights ? std::int64_t{p.units} * p.unit_bytes : 0;
    const std::int64_t streamed = p.keeps_weights ? 0 : std::int64_t{p.chunk_units} * p.unit_bytes;
    const std::pair<std::int32_t*, std::int64_t> tables[] = {
        {&p.biases_at, p.parts.value() * warp_filters * sizeof(float)},
        {&p.vectors_at, p.vectors * sizeof(HaloVector)},
        {&p.units_at, (p.chunk_units + p.splits) * tile_side * sizeof(std::uint32_t)},
        {&p.steps_at, warps * tile_area * sizeof(std::uint32_t)},
        {&p.slots_at, p.slots * sizeof(Slot)}};
    std::int64_t fixed = kept;
    for (const auto& table : tables) {
        fixed += table.second;
    }
    p.stages = static_cast<std::int32_t>(std::clamp<std::int64_t>((room - fixed) / (halos + streamed), 0, max_stages));
    p.weights_at = static_cast<std::int32_t>(p.stages * halos);
    std::int64_t end = p.stages * (halos + streamed) + kept;
    for (const auto& [offset, bytes] : tables) {
        *offset = static_cast<std::int32_t>(end);
        end += bytes;
    }
    // The splits' sums take the place of all that.
    return std::max<std::int64_t>(end, p.splits > 1 ? warps * tile_area * warp_filters * sizeof(float) : 0);
}

std::optional<Tiling> tiling_of(Params p, const Choice& choice, const Hardware& hardware, const ImageSize& output) {
    const std::int32_t block_filters = choice.parts * choice.warp_filters;
    const std::int32_t tiles = tile_count(output);
    p.chunk_shift = choice.chunk_shift;
    p.row_bytes = p.halo_width.value() * vector_bytes << p.chunk_shift;
    p.halo_bytes = round_up(p.halo_height * p.row_bytes, 128);
    p.chunks = divide_up(p.vectors, 1 << p.chunk_shift);
    p.chunk_units = p.window.columns.taps << (p.chunk_shift - 1);
    p.team_warps = Divisor(choice.parts * choice.splits);
    p.parts = Divisor(choice.parts);
    p.splits = choice.splits;
    p.teams = choice.teams;
    p.has_copiers = choice.copiers > 0;
    p.copying_warps = p.has_copiers ? Divisor(choice.copiers) : p.team_warps;
    p.filter_blocks = Divisor(divide_up(output.channels, block_filters));
    p.tile_blocks = p.splits > 1 ? divide_up(tiles, p.teams)
                                 : std::clamp(hardware.multiprocessors / p.filter_blocks.value(), 1, tiles);
    p.keeps_weights = choice.keeps_weights;
    p.tap_bytes = block_filters * 2 * vector_bytes;
    p.unit_bytes = p.tap_bytes * p.window.rows.taps;

    const std::int64_t blocks = std::int64_t{p.tile_blocks} * p.filter_blocks.value();
    if (p.chunk_units % p.splits != 0 || p.teams > divide_up(tiles, p.tile_blocks) ||
        (p.splits > 1 && blocks > hardware.multiprocessors)) {
        return std::nullopt;
    }
    const int room = hardware.shared_bytes_per_block - most_static_bytes;
    const std::int64_t bytes = lay_out_memory(p, choice.warp_filters, room);
    if (p.stages < 2 || bytes > room) {
        return std::nullopt;
    }
    const int threads = p.teams * (p.team_warps.value() + choice.copiers) * 32;
    // A block asks for over half of the memory, since two on one multiprocessor would leave another idle.
    return Tiling{
        p, choice.warp_filters, {dim3(blocks), dim3(threads), std::max(static_cast<int>(bytes), room / 8 * 5)}};
}

/// Cycles of a multiprocessor for one tile of each of so many teams. The costs are an H100's, and only have to rank the
/// tilings of one problem.
double round_cycles(const Tiling& tiling, const Hardware& hardware, std::int32_t filters, std::int32_t teams) {
    const Params& p = tiling.params;
    const std::int32_t rows = p.window.rows.taps, warps = teams * p.team_warps.value();
    const std::int32_t scheduler_warps = divide_up(warps, 4);
    const bool shares = shares_rows(p.window);
    // For one stage: the units of a warp, and the vectors of a halo and of the weights.
    const double units = 1.0 * p.units / p.chunks / p.splits, halo = 1.0 * p.slots * p.vectors / p.chunks;
    const double weights = p.keeps_weights ? 0 : units * p.splits * p.unit_bytes / vector_bytes;

    const double unit_mma = 2.6 * rows * tiling.warp_filters;
    // Narrow warps save time only where every block has them.
    const std::int32_t last_filters = filters - tiling.block_filters() + tiling.warp_filters;
    const std::int32_t narrow_warps = shares && is_narrow(tiling.warp_filters, last_filters) ? teams * p.splits / 4 : 0;
    const double issuing = (scheduler_warps - 0.4 * narrow_warps) * units * unit_mma +
                           (3 * teams * halo + weights) * (p.has_copiers ? 0.1 : 0.125);
    // The fewer adjacent bytes a chunk has of a pixel, the slower they come.
    const double loading = (teams * halo * (1 + 4.0 / (1 << p.chunk_shift)) + weights) / 10;
    const double reading = 1.5 * warps * units * ((shares ? 6 : 4 * rows) + rows * tiling.warp_filters / 16.0);
    const double multiplying = units * (unit_mma + 100 * (shares ? 1 : rows));
    // Without cp.async, a thread waits for memory after every four vectors.
    const double vector_cycles = hardware.architecture >= 80 ? 10 : 100;
    const double copying = 950 + vector_cycles * (halo + weights / p.teams) / (32 * p.copying_warps.value());
    const double one_warp = p.has_copiers ? std::max(multiplying, copying) : multiplying + copying;
    // These four overlap, but never fully.
    const double stage = std::hypot(std::hypot(issuing, loading), std::hypot(reading, one_warp));
    const double finishing = 30.0 * scheduler_warps / p.splits + (p.splits > 1 ? 4 * warps : 0);
    return p.chunks * stage + 2700 + finishing * tiling.warp_filters;
}

double estimated_cycles(const Tiling& tiling, const Hardware& hardware, const ImageSize& output) {
    const Params& p = tiling.params;
    const std::int32_t own_tiles = divide_up(tile_count(output), p.tile_blocks);
    const std::int32_t rounds = own_tiles / p.teams, rest = own_tiles % p.teams;
    const double block = (p.keeps_weights ? 1.0 * p.units * p.unit_bytes / 160 : 0) +
                         rounds * round_cycles(tiling, hardware, output.channels, p.teams) +
                         (rest > 0 ? round_cycles(tiling, hardware, output.channels, rest) : 0);
    return block * divide_up(static_cast<int>(tiling.grid.blocks.x), hardware.multiprocessors);
}

} // namespace

std::optional<Tiling> choose_tiling(const Hardware& hardware, const GemmShape& shape, std::int32_t vectors,
                                    bool is_sparse) {
    constexpr int most_chunk_shift = 4;
    const ImageSize output = shape.output();
    const Params layer = layer_params(shape.window, vectors);
    std::optional<Tiling> best;
    double least = std::numeric_limits<double>::infinity();
    const auto consider = [&](Choice choice) {
        const std::int32_t spare_warps = max_warps / choice.teams - choice.parts * choice.splits;
        // A chunk has at least two vectors, and under twice the depth.
        for (choice.chunk_shift = 1;
             choice.chunk_shift <= most_chunk_shift && 1 << (choice.chunk_shift - 1) < layer.vectors;
             ++choice.chunk_shift) {
            for (choice.copiers = 0; choice.copiers <= spare_warps; choice.copiers += std::max(spare_warps, 1)) {
                const std::optional<Tiling> tiling = tiling_of(layer, choice, hardware, output);
                const double cycles = tiling ? estimated_cycles(*tiling, hardware, output) : least;
                if (cycles < least) {
                    least = cycles;
                    best = tiling;
                }
            }
        }
    };
    for (const std::int32_t warp_filters : {32, 16}) {
        const std::int32_t all_parts = divide_up(output.channels, warp_filters);
        // A sparse run compares whole pixels, so one team has all of their filters and all of the depth.
        for (std::int32_t parts = is_sparse ? all_parts : 1; parts <= std::min(all_parts, max_warps); ++parts) {
            if (divide_up(all_parts, divide_up(all_parts, parts)) < parts) {
                continue; // As few blocks would do with fewer parts.
            }
            for (std::int32_t teams = 1; teams * parts <= max_warps; ++teams) {
                consider({warp_filters, parts, teams, 1, true});
                for (std::int32_t splits = 1; splits <= (is_sparse ? 1 : max_warps / (teams * parts)); ++splits) {
                    consider({warp_filters, parts, teams, splits, false});
                }
            }
        }
    }
    return best;
}

} // namespace convoy::cuda::halo
