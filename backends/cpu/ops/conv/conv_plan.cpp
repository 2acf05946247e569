#include "cpu/gemm/packed_conv.hpp"
#include "cpu/offers.hpp"
#include "cpu/ops/conv/shared_sums.hpp"
#include "cpu/sparse/batch_plan.hpp"
#include "cpu/sparse/line_list.hpp"
#include "cpu/sparse/pixel_lists.hpp"
#include "reference/conv/upsampled_builder.hpp"

#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;
using simd::tile_pixels;
using simd::TileKind;

/// The outputs along an axis whose windows have no padding.
struct InnerRange {
    explicit InnerRange(const WindowAxis& axis) : first(divide_up(axis.padding, axis.stride)) {
        const std::int32_t room = axis.input + axis.padding - (axis.taps - 1) * axis.dilation;
        end = std::max(first, divide_up(std::max(room, 0), axis.stride));
    }

    std::int32_t first, end;
};

class ConvPlan final : public BatchPlan {
public:
    ConvPlan(Device& device, const Problem& problem)
        : BatchPlan(device, problem), layout_(as_convolution(problem)), inner_rows_(layout_.window.rows),
          inner_columns_(layout_.window.columns),
          conv_(device, problem, layout_, layout_.operands.weight_index(), read_images(problem), choose_batch(problem),
                [this](std::int64_t bytes) { return reserve_scratch(bytes); }),
          zeros_(layout_.groups * layout_.group_inputs) {
        if (layout_.operands.residual) {
            read_as_floats(problem, layout_.operands.residual_index());
        }
        for (const Upsampling factors : upsampling_of(problem)) {
            images_.push_back({conv_.filters().images()[images_.size()].channels, factors});
            is_upsampled_ |= !factors.is_identity();
        }
        shared_sums_ = SharedSums::of(layout_, conv_.filters(), images_, batch_pixels(), problem.options.mode);
        if (!shared_sums_ && !conv_.filters().is_depthwise()) {
            const std::int64_t strides = std::int64_t{layout_.window.rows.stride} * layout_.window.columns.stride;
            allow_slices(
                {.blocks = std::ssize(conv_.filters().blocks()),
                 .weights = conv_.filters().weight_floats(),
                 .pixel_inputs = std::min(strides, conv_.filters().taps()) * layout_.groups * layout_.group_inputs,
                 .pixel_outputs = size().channels});
        }
        const std::int64_t pointers = conv_.filters().table_rows() * batch_pixels() + list_slack;
        table_bytes_ = round_up(pointers * std::int64_t{sizeof(float*)}, scratch_alignment);
        reserve_thread_scratch(table_bytes_ + (shared_sums_ ? shared_sums_->scratch_bytes() : 0));
    }

private:
    /// Where a batch's pixels are read and written.
    struct Tiles {
        const float** table;
        std::array<float*, most_batch_pixels + list_slack> targets;
        std::array<const float*, most_batch_pixels + list_slack> residuals;
        std::array<TileKind, most_batch_pixels / tile_pixels> kinds;
    };

    /// Weights that overflow the second-level cache are read again for each batch, which is then made large.
    std::int32_t choose_batch(const Problem& problem) {
        constexpr std::int32_t large_batch = 96;
        if (problem.inputs[layout_.operands.weight_index()].elements() > PackedConv::cached_weights &&
            batch_pixels() > tile_pixels) {
            set_batch_pixels(large_batch);
        }
        return batch_pixels();
    }

    std::vector<FilterBlocks::Image> read_images(const Problem& problem) {
        std::vector<FilterBlocks::Image> images;
        for (std::size_t index = 0; index < layout_.operands.images; ++index) {
            images.push_back({read_as_floats(problem, index), size_of_image(problem.inputs[index].shape).channels});
        }
        return images;
    }

    bool prepares() const override { return !conv_.is_packed(); }
    void prepare(const Arguments& arguments, const Worker& worker) const override { conv_.prepare(arguments, worker); }

    const FloatImage& residual(const Batch& batch) const { return batch.inputs[layout_.operands.images]; }

    /// Marks the tiles that hold a pixel whose window has padding. Returns whether there are any.
    bool mark_border(const Batch& batch, Tiles& tiles) const {
        bool any = false;
        std::int32_t position = 0;
        const auto mark = [&](std::int32_t first, std::int32_t end) {
            if (first < end) {
                std::fill(&tiles.kinds[(position + first) / tile_pixels],
                          &tiles.kinds[(position + end - 1) / tile_pixels] + 1, TileKind::border);
                any = true;
            }
        };
        tiles.kinds.fill(TileKind::inner);
        for (const Run& run : batch.runs) {
            const auto [image, row, column] = run.first;
            const bool inner_row = row >= inner_rows_.first && row < inner_rows_.end;
            mark(0, inner_row ? std::min(inner_columns_.first - column, run.count) : run.count);
            mark(std::max(inner_columns_.end - column, 0), run.count);
            position += run.count;
        }
        return any;
    }

    /// Fills in the first cell of each pixel's window. Those of windows with padding are never followed.
    void locate_windows(const Batch& batch, std::size_t index, const float** pointers) const {
        const auto& [rows, columns] = layout_.window;
        const FloatImage input = batch.inputs[index];
        for (const Run& run : batch.runs) {
            const Pixel first{run.first.image, tap_position(rows, run.first.row, 0),
                              tap_position(columns, run.first.column, 0)};
            list_pixels({input.at(first), input.column_stride * columns.stride}, run.count, pointers);
            pointers += run.count;
        }
    }

    /// Fills in a pointer for each tap of `count` pixels in a row.
    void locate_taps(const Batch& batch, Pixel first, std::int32_t count, const float** pointers) const {
        const auto [rows, columns] = layout_.window;
        const std::int64_t table_columns = batch_pixels();
        const std::int64_t images = std::ssize(images_);
        for (std::int64_t index = 0; index < images; ++index) {
            const Upsampling factors = images_[index].factors;
            const float** tap = pointers + (images + index) * table_columns;
            for (std::int32_t ky = 0; ky < rows.taps; ++ky) {
                const std::int32_t row = tap_position(rows, first.row, ky);
                const bool inside = is_inside(rows, row);
                const simd::Strip cells = batch.inputs[index].strip({first.image, inside ? row / factors.rows : 0, 0});
                for (std::int32_t kx = 0; kx < columns.taps; ++kx, tap += images * table_columns) {
                    locate_tap({cells, inside ? columns.input : 0, factors.columns},
                               tap_position(columns, first.column, kx), {tap, tap + count});
                }
            }
        }
    }

    /// A row of an image, each of whose cells stands for `repeats` of the `width` columns.
    struct InputRow {
        simd::Strip cells;
        std::int32_t width, repeats;
    };

    void locate_tap(InputRow row, std::int32_t column, std::span<const float*> pointers) const {
        const std::int32_t stride = layout_.window.columns.stride;
        const auto width = static_cast<std::uint32_t>(row.width);
        const auto fill = [&, zeros = zeros_.data()](auto cell_of) {
            for (const float*& pointer : pointers) {
                pointer = static_cast<std::uint32_t>(column) < width ? row.cells[cell_of(column)] : zeros;
                column += stride;
            }
        };
        if (std::has_single_bit(static_cast<std::uint32_t>(row.repeats))) {
            fill([shift = std::countr_zero(static_cast<std::uint32_t>(row.repeats))](auto x) { return x >> shift; });
        } else {
            fill([&](auto x) { return x / row.repeats; });
        }
    }

    void locate_border(const Batch& batch, Tiles& tiles) const {
        std::int32_t position = 0;
        for (const Run& run : batch.runs) {
            Pixel pixel = run.first;
            for (const std::int32_t end = position + run.count; position < end;) {
                const std::int32_t count = std::min(end - position, tile_pixels - position % tile_pixels);
                if (tiles.kinds[position / tile_pixels] == TileKind::border) {
                    locate_taps(batch, pixel, count, tiles.table + position);
                }
                position += count;
                pixel.column += count;
            }
        }
    }

    void fill_last_tiles(std::int32_t pixels, Tiles& tiles) const {
        const auto repeat = [&](auto* row) { fill_last_tile(row, pixels); };
        repeat(tiles.targets.data());
        if (layout_.operands.residual) {
            repeat(tiles.residuals.data());
        }
        const auto images = static_cast<std::int64_t>(layout_.operands.images);
        const bool on_border = tiles.kinds[(pixels - 1) / tile_pixels] == TileKind::border;
        for (std::int64_t row = on_border ? images : 0; row < (on_border ? conv_.filters().table_rows() : images);
             ++row) {
            repeat(tiles.table + row * batch_pixels());
        }
    }

    /// Returns the number of pixels.
    std::int32_t locate(const Batch& batch, Tiles& tiles) const {
        tiles.table = reinterpret_cast<const float**>(batch.scratch);
        std::int32_t position = 0;
        for (const Run& run : batch.runs) {
            list_pixels(run.target, run.count, tiles.targets.data() + position);
            if (layout_.operands.residual) {
                list_pixels(residual(batch).strip(run.first), run.count, tiles.residuals.data() + position);
            }
            if (is_upsampled_) {
                locate_taps(batch, run.first, run.count, tiles.table + position);
            }
            position += run.count;
        }
        if (is_upsampled_) {
            tiles.kinds.fill(TileKind::border); // Its taps lie at no fixed distances from the first.
        } else {
            for (std::size_t index = 0; index < layout_.operands.images; ++index) {
                locate_windows(batch, index, tiles.table + index * batch_pixels());
            }
            if (mark_border(batch, tiles)) {
                locate_border(batch, tiles);
            }
        }
        if (position % tile_pixels != 0) {
            fill_last_tiles(position, tiles);
        }
        return position;
    }

    void compute(const Batch& batch) const override {
        LineList lines;
        lines.add_for(batch, layout_.window, images_, layout_.operands.residual, size().channels);
        Tiles tiles;
        const std::int32_t pixels = locate(batch, tiles);
        const SlidingTiles sliding(conv_.filters().is_depthwise() ? batch.runs : std::span<const Run>(),
                                   layout_.window.columns);
        const PackedConv::Lists lists{.pixels = pixels,
                                      .kinds = tiles.kinds.data(),
                                      .table = tiles.table,
                                      .targets = tiles.targets.data(),
                                      .residuals = layout_.operands.residual ? tiles.residuals.data() : nullptr,
                                      .slides = sliding.from(0),
                                      .is_first = !batch.foreseen};
        if (shared_sums_) {
            shared_sums_->run(conv_, batch, batch.scratch + table_bytes_, tiles.table, lists, lines);
        } else {
            const std::span<const simd::FilterBlock> blocks = conv_.filters().blocks();
            const auto [first, end] = batch.slice.share_of(std::ssize(blocks));
            conv_.run(batch.arguments, lists, lines.over(conv_.steps(pixels) / batch.slice.count),
                      {blocks.subspan(first, end - first)});
        }
    }

    ConvLayout layout_;
    InnerRange inner_rows_, inner_columns_;
    PackedConv conv_;
    std::vector<LineList::Image> images_;
    bool is_upsampled_ = false;
    std::vector<float> zeros_;
    std::optional<SharedSums> shared_sums_;
    std::int64_t table_bytes_ = 0; ///< At the start of a thread's scratch.
};

} // namespace

Offer offer_simd_conv(Device& device, const Problem& problem) {
    const ConvLayout layout(as_convolution(problem));
    if (std::int64_t{layout.window.rows.taps} * layout.window.columns.taps >
        BatchPlan::most_taps / static_cast<std::int64_t>(layout.operands.images)) {
        return Offer::decline("the window has too many taps");
    }
    return offer_batches<ConvPlan>(device, problem);
}

} // namespace convoy::cpu
