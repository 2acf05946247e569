#include "cuda/ops/involution/tiling.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace convoy::cuda {
namespace {

/// Keeps the sources of a strip that overhangs its tile within 32 bits.
constexpr std::int32_t largest_step = 1024;

/// Splits an axis's taps into passes. False when they are too many.
bool find_passes(TileAxis& axis, std::int32_t widest) {
    const WindowAxis& window = axis.window;
    const std::int32_t common = std::gcd(window.stride, window.dilation);
    const std::int32_t tap_step = window.stride / common;
    const std::int32_t output_step = window.dilation / common;
    const std::int32_t input_step = window.stride * output_step;
    const std::int32_t period = axis.backward ? input_step : output_step;
    if (period > TileAxis::most_phases) {
        return false;
    }
    axis.period = Divisor(period);
    axis.source_step = axis.backward ? output_step : input_step;
    axis.tap_step = axis.backward ? -tap_step : tap_step;
    std::int32_t count = 0;
    for (std::int32_t phase = 0; phase < period; ++phase) {
        for (std::int32_t lowest = 0; lowest < std::min(tap_step, window.taps); ++lowest) {
            if (axis.backward && (phase + window.padding - lowest * window.dilation) % window.stride != 0) {
                continue;
            }
            const std::int32_t taps = divide_up(window.taps - lowest, tap_step);
            for (std::int32_t done = 0; done < taps; done += widest) {
                if (count == TileAxis::most_passes) {
                    return false;
                }
                const std::int32_t tap = lowest + (axis.backward ? taps - 1 - done : done) * tap_step;
                const std::int32_t source = axis.backward
                                                ? (phase + window.padding - tap * window.dilation) / window.stride
                                                : tap_position(window, phase, tap);
                axis.passes[count++] = {source, tap, std::min(taps - done, widest)};
            }
        }
        axis.first_pass[phase + 1] = count;
    }
    return true;
}

/// The ways to cut an axis into tiles of nearly equal size.
std::vector<TileAxis> cuts_of(TileAxis axis, std::int32_t strip) {
    std::vector<TileAxis> cuts;
    const std::int32_t size = axis.result_size();
    const std::int32_t period = axis.period.value();
    for (const std::int32_t most : {1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 128}) {
        axis.extent = round_up(divide_up(size, divide_up(size, most)), period);
        if (!cuts.empty() && cuts.back().extent == axis.extent) {
            continue;
        }
        const std::int32_t tiles = divide_up(size, axis.extent);
        axis.tiles = Divisor(tiles);
        axis.strips = Divisor(period * divide_up(axis.extent / period, strip));
        const std::int64_t unclipped = axis.backward
                                           ? (axis.extent + input_extent(axis.window) - 2) / axis.window.stride + 1
                                           : input_extent(axis.window, axis.extent);
        axis.sourcing = static_cast<std::int32_t>(std::min<std::int64_t>(unclipped, axis.source_size()));
        if (tiles <= 2) {
            axis.sourcing = std::max(
                {axis.sources_of(axis.results_of(0)).count, axis.sources_of(axis.results_of(tiles - 1)).count, 1});
        }
        cuts.push_back(axis);
    }
    return cuts;
}

/// The slabs that a block may take: whole groups that divide their count, and parts of one.
std::vector<std::int32_t> slab_counts(const TileProblem& problem, std::int32_t group_slabs) {
    std::vector<std::int32_t> counts;
    for (std::int32_t count = 1; count <= 8; ++count) {
        if (problem.shape.groups % count == 0) {
            counts.push_back(count * group_slabs);
        }
        if (problem.job != TileJob::kernel_gradient && count < group_slabs && group_slabs % count == 0) {
            counts.push_back(count);
        }
    }
    return counts;
}

bool runs_along_channels(const ImageView& weights, const InvolutionShape& shape) {
    return weights.column_stride != 1 && (weights.channel_stride == 1 || shape.kernel().channels == 1);
}

/// Lays a tile out in shared memory, and estimates its time as the bytes that would take as long to move.
class TileLayout {
public:
    TileLayout(const TileProblem& problem, const TileParams& params, std::int64_t capacity)
        : problem_(problem), p_(params), size_(static_cast<std::int32_t>(size_of(problem.dtype))), capacity_(capacity) {
        const bool fused = problem.job == TileJob::fused_forward;
        const std::int32_t channels = problem.shape.group_channels;
        p_.sources = pixel_box(p_.rows.sourcing, p_.columns.sourcing, p_.slabs, channels, p_.columns.source_size());
        const std::int64_t results_at = bytes_;
        p_.results = pixel_box(p_.rows.extent, p_.columns.extent, p_.slabs, channels, p_.columns.result_size());
        if (fused) {
            // The hidden features are spent before the first result is written.
            const std::int64_t results_end = std::exchange(bytes_, results_at);
            p_.hidden = pixel_box(p_.rows.extent, p_.columns.extent, divide_up(problem.hidden_channels, slab_channels),
                                  problem.hidden_channels, p_.columns.result_size());
            bytes_ = std::max(bytes_, results_end);
        }
        const std::int64_t weighted = p_.rows.backward ? p_.sources.pixels : p_.results.pixels;
        if (bytes_ + weighted * p_.groups * p_.taps * size_ > capacity_) {
            bytes_ = capacity_ + 1;
            return;
        }
        p_.weights.offset = static_cast<std::int32_t>(bytes_);
        fused ? lay_out_generated_weights() : lay_out_stored_weights();
        cost_ += block_waste + arithmetic_cost();
    }

    const TileParams& params() const { return p_; }
    bool fits() const { return bytes_ <= capacity_; }
    int bytes() const { return static_cast<int>(bytes_); }
    double cost() const { return cost_; }

private:
    /// What a run of adjacent bytes wastes at its ends.
    static constexpr int run_waste = 40;
    /// Starting a block, and a warp's step from one row of taps to the next.
    static constexpr double block_waste = 3000, step_cost = 160;

    PixelBox pixel_box(std::int64_t rows, std::int32_t columns, std::int32_t slabs, std::int32_t group_channels,
                       std::int32_t image_width) {
        const std::int32_t planes = slabs * size_;
        const std::int64_t pixels = rows * columns;
        if (planes > most_tile_threads / 2 || pixels * planes * vector_bytes > capacity_) {
            bytes_ = capacity_ + 1;
            return {};
        }
        PixelBox box{.offset = static_cast<std::int32_t>(bytes_), .pixels = static_cast<std::int32_t>(pixels)};
        // Eight threads that copy neighbouring vectors meet different banks.
        box.plane_bytes = (round_up(box.pixels, 8) + std::max(8 / planes, 1)) * vector_bytes;
        box.columns = Divisor(columns);
        box.planes = Divisor(planes);
        box.slab_pixels = Divisor(box.pixels);
        box.group_slabs = Divisor(divide_up(group_channels, slab_channels));
        box.group_channels = group_channels;
        bytes_ += std::int64_t{planes} * box.plane_bytes;
        const std::int64_t planar_runs = (columns >= image_width ? 1 : rows) * slabs * slab_channels;
        cost_ +=
            static_cast<double>(pixels * planes * vector_bytes + (problem_.planar ? planar_runs : pixels) * run_waste);
        return box;
    }

    /// The ways in which a warp's reads of a band's weights meet on one bank.
    int bank_conflicts() const {
        const TileAxis& axis = p_.columns;
        std::array<std::int32_t, 32> words{};
        for (int lane = 0; lane < 32; ++lane) {
            const int n = lane / 4;
            const int i = std::min((lane % 4 * 2 - n) & 7, divide_up(axis.window.taps, std::abs(axis.tap_step)) - 1);
            const int column = axis.backward ? (n + i) * axis.source_step : n * axis.period.value();
            words[lane] = (column * p_.weights.column_pitch + i * axis.tap_step * p_.weights.channel_pitch) >> 2;
        }
        std::ranges::sort(words);
        std::array<int, 32> uses{};
        std::for_each(words.begin(), std::unique(words.begin(), words.end()), [&](int word) { ++uses[word & 31]; });
        return std::ranges::max(uses);
    }

    /// Widens a pitch by whole vectors where that spares conflicts.
    void spread(std::int32_t& pitch) {
        std::pair best{bank_conflicts(), pitch};
        for (int extra = 0; p_.on_tensor_cores && extra < 2; ++extra) {
            pitch += vector_bytes;
            best = std::min(best, {bank_conflicts(), pitch});
        }
        pitch = best.second;
    }

    /// The least pitch from `least` on that is a whole number of vectors from the stride.
    std::int32_t pitch_for(std::int32_t least, std::int64_t stride) const {
        return least + static_cast<std::int32_t>((stride * size_ - least) & (vector_bytes - 1));
    }

    void lay_out_stored_weights() {
        WeightBox& box = p_.weights;
        const ImageView& view = problem_.weights;
        const TileAxis& across = p_.columns;
        const std::int32_t rows = p_.rows.backward ? p_.rows.sourcing : p_.rows.extent;
        const std::int32_t columns = across.backward ? across.sourcing : across.extent;
        const std::int32_t channels = p_.groups * p_.taps;
        const std::int32_t width = across.window.output;
        // No vector belongs to two runs.
        const std::int32_t gap = vector_bytes - size_;
        std::int32_t run_bytes = 0;
        std::int32_t runs = 0;
        if (runs_along_channels(view, problem_.shape)) {
            box.run = WeightBox::Run::channels;
            run_bytes = channels * size_;
            box.channel_pitch = size_;
            box.column_pitch = pitch_for(run_bytes + gap, view.column_stride);
            spread(box.column_pitch);
            box.row_pitch = pitch_for(columns * box.column_pitch, view.row_stride);
            box.inner_runs = Divisor(columns);
            runs = columns * rows;
            bytes_ += std::int64_t{rows} * box.row_pitch;
        } else {
            const Interval first = across.results_of(0);
            const bool whole = across.tiles.value() == 1 && view.row_stride == width &&
                               (across.backward ? across.sources_of(first) : first).count == width;
            box.run = whole ? WeightBox::Run::pixels : WeightBox::Run::columns;
            run_bytes = (whole ? width * rows : columns) * size_;
            box.column_pitch = size_;
            box.row_pitch = whole ? width * size_ : pitch_for(run_bytes + gap, view.row_stride);
            box.channel_pitch = pitch_for(whole ? run_bytes + gap : rows * box.row_pitch, view.channel_stride);
            spread(box.channel_pitch);
            box.inner_runs = Divisor(whole ? 1 : rows);
            runs = channels * box.inner_runs.value();
            bytes_ += std::int64_t{channels} * box.channel_pitch;
        }
        bytes_ += std::int64_t{2} * vector_bytes;
        box.end_elements = Divisor(2 * vector_bytes / size_);
        box.vectors = Divisor(divide_up(run_bytes + gap, vector_bytes));
        const double waste = problem_.job == TileJob::kernel_gradient ? 2 * run_waste : run_waste;
        cost_ += runs * (run_bytes + waste);
    }

    void lay_out_generated_weights() {
        const std::int32_t pixel_blocks = divide_up(p_.results.pixels, generator_block);
        p_.generator = {.filters = round_up(p_.groups * p_.taps, generator_block),
                        .slabs = p_.hidden.group_slabs.value(),
                        .pixel_blocks = Divisor(pixel_blocks)};
        WeightBox& box = p_.weights;
        box.column_pitch = size_;
        box.row_pitch = p_.columns.extent * size_;
        box.channel_pitch = pixel_blocks * generator_block * size_ + vector_bytes;
        bytes_ += std::int64_t{p_.groups} * p_.taps * box.channel_pitch;
        cost_ += (p_.on_tensor_cores ? 4.0 : 64.0) * p_.generator.filters * (p_.generator.slabs + 2) * pixel_blocks;
    }

    double arithmetic_cost() const {
        if (!p_.on_tensor_cores) {
            return 2.0 * round_up(p_.slabs * p_.results.pixels, 128) * p_.taps;
        }
        const auto passes = [](const TileAxis& axis) { return axis.first_pass[axis.period.value()]; };
        const auto of_phase = [](const TileAxis& axis) { return axis.strips.value() / axis.period.value(); };
        double steps = 0;
        for (int pass = 0; pass < passes(p_.rows); ++pass) {
            steps += p_.rows.passes[pass].count + 2;
        }
        return step_cost * steps * of_phase(p_.rows) * passes(p_.columns) * of_phase(p_.columns) * p_.slabs;
    }

    const TileProblem& problem_;
    TileParams p_;
    std::int32_t size_;
    std::int64_t capacity_, bytes_ = 0;
    double cost_ = 0;
};

/// The fraction of tiles that hold a dirty pixel, when a tenth of the image is dirty in squares of 16 pixels.
double working_fraction(const TileParams& p) {
    const auto growth = [](const TileAxis& axis) { return 1 + (axis.extent - 1) / 16.0; };
    return std::min(0.1 * growth(p.rows) * growth(p.columns), 1.0);
}

/// All that does not depend on the tile's size.
TileParams common_params(const TileProblem& problem) {
    const auto axis = [&](const WindowAxis& window) {
        return TileAxis{.window = window,
                        .backward = problem.job == TileJob::input_gradient,
                        .stride = Divisor(window.stride),
                        .tap_step = 1};
    };
    TileParams p{axis(problem.shape.window.rows), axis(problem.shape.window.columns), problem.shape.taps()};
    TileParams banded = p;
    banded.on_tensor_cores = problem.on_tensor_cores && find_passes(banded.rows, problem.shape.window.rows.taps) &&
                             find_passes(banded.columns, strip_columns);
    return banded.on_tensor_cores ? banded : p;
}

} // namespace

bool has_runs(const ImageView& weights, const InvolutionShape& shape) {
    return runs_along_channels(weights, shape) || weights.column_stride == 1 || shape.window.columns.output == 1;
}

std::optional<Tiling> choose_tiles(const Hardware& hardware, const TileProblem& problem) {
    const auto& [rows, columns] = problem.shape.window;
    if (std::max({rows.stride, rows.dilation, columns.stride, columns.dilation}) > largest_step) {
        return std::nullopt;
    }
    TileParams p = common_params(problem);
    const std::int32_t group_slabs = divide_up(problem.shape.group_channels, slab_channels);
    const std::vector<TileAxis> row_cuts = cuts_of(p.rows, strip_rows);
    const std::vector<TileAxis> column_cuts = cuts_of(p.columns, strip_columns);

    std::optional<Tiling> best;
    double least_time = std::numeric_limits<double>::infinity();
    const auto consider = [&] {
        const TileLayout layout(problem, p, hardware.shared_bytes_per_block);
        const double blocks =
            1.0 * problem.shape.images * p.slab_blocks.value() * p.rows.tiles.value() * p.columns.tiles.value();
        if (!layout.fits() || blocks > std::numeric_limits<std::int32_t>::max()) {
            return;
        }
        // Blocks overlap each other's loads and arithmetic, so the more that fit on a multiprocessor the better.
        const int resident = std::min((hardware.shared_bytes_per_block + 1024) / (layout.bytes() + 1024), 8);
        const double working = problem.sparse ? blocks * working_fraction(p) : blocks;
        const double time = layout.cost() * (working / hardware.multiprocessors * (1 + 1.5 / resident) + 2);
        if (time < least_time) {
            least_time = time;
            const bool small = resident == 8 || p.slabs * p.rows.extent * p.columns.extent <= most_tile_threads / 2;
            const unsigned threads = small ? most_tile_threads / 2 : most_tile_threads;
            best = {layout.params(), nullptr, {static_cast<unsigned>(blocks), threads, layout.bytes()}};
        }
    };
    for (const std::int32_t slabs : slab_counts(problem, group_slabs)) {
        p.slabs = slabs;
        p.groups = divide_up(slabs, group_slabs);
        p.slab_blocks = Divisor(problem.shape.groups * group_slabs / slabs);
        for (const TileAxis& row_cut : row_cuts) {
            for (const TileAxis& column_cut : column_cuts) {
                p.rows = row_cut;
                p.columns = column_cut;
                consider();
            }
        }
    }
    if (best) {
        best->kernel = problem.job == TileJob::kernel_gradient
                           ? kernel_gradient_kernel(problem.dtype)
                           : gather_kernel(problem.job == TileJob::fused_forward, problem.dtype);
        prepare_kernel(hardware, best->kernel, best->grid.threads.x, best->grid.shared_bytes);
    }
    return best;
}

void bind(PixelBox& box, const ImageView& view) {
    box.view = view;
    box.in_vectors = view.aligned && box.group_channels * size_of(view.dtype) % vector_bytes == 0;
}

} // namespace convoy::cuda
