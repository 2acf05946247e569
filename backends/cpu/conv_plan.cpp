#include "cpu/batch_plan.hpp"
#include "cpu/filter_blocks.hpp"
#include "cpu/line_list.hpp"
#include "cpu/simd_plans.hpp"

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

/// Packed weights or biases: kept when they are constant, and otherwise made in the scratch by each run.
struct Packed {
    Tensor kept;
    std::int64_t scratch_offset = 0;

    float* data(const Arguments& arguments) const {
        return kept ? kept.data<float>() : scratch_at<float>(arguments, scratch_offset);
    }
};

class ConvPlan final : public BatchPlan {
public:
    ConvPlan(Device& device, const Problem& problem)
        : BatchPlan(device, problem), layout_(problem), precision_(problem.inputs[0].dtype),
          inner_rows_(layout_.window.rows), inner_columns_(layout_.window.columns),
          filters_(layout_, read_images(problem), choose_batch(problem), kernels()),
          zeros_(layout_.groups * layout_.group_inputs) {
        if (layout_.operands.residual) {
            read_as_floats(problem, layout_.operands.residual_index());
        }
        pack_constants(problem);
        reserve_thread_scratch(filters_.table_rows() * batch_pixels() * std::int64_t{sizeof(float*)});
    }

private:
    /// Where a batch's pixels are read and written.
    struct Tiles {
        const float** table;
        std::array<float*, most_batch_pixels> targets;
        std::array<TileKind, most_batch_pixels / tile_pixels> kinds;
    };

    /// Weights that overflow the second-level cache are read again for each batch, which is then made large.
    std::int32_t choose_batch(const Problem& problem) {
        constexpr std::int64_t cached_weights = 48 << 10;
        constexpr std::int32_t large_batch = 96;
        if (problem.inputs[layout_.operands.weight_index()].elements() > cached_weights &&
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

    void pack_constants(const Problem& problem) {
        const auto place = [&](bool constant, std::int64_t floats) {
            const auto desc = TensorDesc::contiguous(DType::float32, {floats});
            return constant ? Packed{device().empty(desc)} : Packed{{}, reserve_scratch(desc.span_bytes())};
        };
        const auto borrowed = [&](const HostTensor& values) {
            return Tensor(device().borrow(values.data(), values.desc().span_bytes()), values.desc());
        };
        const Conv2dOperands& operands = layout_.operands;
        const HostTensor& weight = problem.constants[operands.weight_index()];
        weights_ = place(static_cast<bool>(weight), filters_.weight_floats());
        if (weight) {
            filters_.pack_weights(view_of(borrowed(weight)), precision_, weights_.kept.data<float>(), {});
        }
        biases_ = place(!operands.bias || problem.constants[operands.bias_index()], filters_.bias_floats());
        if (biases_.kept) {
            const ImageView bias =
                operands.bias ? channel_view_of(borrowed(problem.constants[operands.bias_index()])) : ImageView();
            filters_.pack_biases(bias, biases_.kept.data<float>(), {});
        }
    }

    bool prepare(const Arguments& arguments, const Worker& worker) const override {
        if (!weights_.kept) {
            filters_.pack_weights(view_of(arguments.inputs[layout_.operands.weight_index()]), precision_,
                                  weights_.data(arguments), worker);
        }
        if (!biases_.kept) {
            filters_.pack_biases(channel_view_of(arguments.inputs[layout_.operands.bias_index()]),
                                 biases_.data(arguments), worker);
        }
        return !weights_.kept || !biases_.kept;
    }

    /// Fills in the pixels of a run whose windows lie inside the image, and marks the tiles of the others.
    void locate_inner(const Batch& batch, const Run& run, std::int32_t position, Tiles& tiles) const {
        const auto& [rows, columns] = layout_.window;
        const auto [image, row, column] = run.first;
        const bool inner_row = row >= inner_rows_.first && row < inner_rows_.end;
        const std::int32_t first = std::clamp(inner_columns_.first - column, 0, run.count);
        const std::int32_t end = inner_row ? std::clamp(inner_columns_.end - column, first, run.count) : first;
        for (std::int32_t pixel = 0; pixel < first; ++pixel) {
            tiles.kinds[(position + pixel) / tile_pixels] = TileKind::border;
        }
        for (std::int32_t pixel = end; pixel < run.count; ++pixel) {
            tiles.kinds[(position + pixel) / tile_pixels] = TileKind::border;
        }
        for (std::int32_t tile = divide_up(position + first, tile_pixels); tile < (position + end) / tile_pixels;
             ++tile) {
            tiles.kinds[tile] = TileKind::adjacent;
        }
        for (std::size_t index = 0; first < end && index < layout_.operands.images; ++index) {
            const FloatImage& input = batch.inputs[index];
            const simd::Strip cells{
                input.at({image, tap_position(rows, row, 0), tap_position(columns, column + first, 0)}),
                input.column_stride * columns.stride};
            const float** pointers = tiles.table + index * batch_pixels() + position;
            for (std::int32_t pixel = first; pixel < end; ++pixel) {
                pointers[pixel] = cells[pixel - first];
            }
        }
    }

    /// Fills in a pointer for each tap of `count` pixels in a row.
    void locate_taps(const Batch& batch, Pixel first, std::int32_t count, const float** pointers) const {
        const auto [rows, columns] = layout_.window;
        const std::int64_t table_columns = batch_pixels();
        const auto images = static_cast<std::int64_t>(layout_.operands.images);
        const float* zeros = zeros_.data();
        for (std::int64_t index = 0; index < images; ++index) {
            const FloatImage input = batch.inputs[index];
            const float** tap = pointers + (images + index) * table_columns;
            for (std::int32_t ky = 0; ky < rows.taps; ++ky) {
                const std::int32_t row = tap_position(rows, first.row, ky);
                const auto width = static_cast<std::uint32_t>(is_inside(rows, row) ? columns.input : 0);
                const simd::Strip cells = input.strip({first.image, width != 0 ? row : 0, 0});
                for (std::int32_t kx = 0; kx < columns.taps; ++kx, tap += images * table_columns) {
                    for (std::int32_t pixel = 0; pixel < count; ++pixel) {
                        const std::int32_t column = tap_position(columns, first.column + pixel, kx);
                        tap[pixel] = static_cast<std::uint32_t>(column) < width ? cells[column] : zeros;
                    }
                }
            }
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

    /// A last tile that is short computes its last pixel several times.
    void fill_last_tile(std::int32_t pixels, Tiles& tiles) const {
        const std::int32_t missing = round_up(pixels, tile_pixels) - pixels;
        const auto repeat = [&](auto* row) { std::fill_n(row + pixels, missing, row[pixels - 1]); };
        repeat(tiles.targets.data());
        const auto images = static_cast<std::int64_t>(layout_.operands.images);
        const bool on_border = tiles.kinds[(pixels - 1) / tile_pixels] == TileKind::border;
        for (std::int64_t row = on_border ? images : 0; row < (on_border ? filters_.table_rows() : images); ++row) {
            repeat(tiles.table + row * batch_pixels());
        }
    }

    /// Returns the number of tiles.
    std::int32_t locate(const Batch& batch, Tiles& tiles) const {
        tiles.table = reinterpret_cast<const float**>(batch.scratch);
        tiles.kinds.fill(TileKind::inner);
        std::int32_t position = 0;
        for (const Run& run : batch.runs) {
            const simd::Strip target = run.target;
            for (std::int32_t pixel = 0; pixel < run.count; ++pixel) {
                tiles.targets[position + pixel] = target[pixel];
            }
            locate_inner(batch, run, position, tiles);
            position += run.count;
        }
        if (std::ranges::find(tiles.kinds, TileKind::border) != tiles.kinds.end()) {
            locate_border(batch, tiles);
        }
        if (position % tile_pixels != 0) {
            fill_last_tile(position, tiles);
        }
        return divide_up(position, tile_pixels);
    }

    /// The input rows of a run that the output row above it does not read too.
    void list_new_inputs(const Batch& batch, const Run& run, LineList& lines) const {
        const auto& [rows, columns] = layout_.window;
        const std::int32_t first = std::max(tap_position(columns, run.first.column, 0), 0);
        const std::int32_t last =
            std::min(tap_position(columns, run.first.column + run.count - 1, columns.taps - 1), columns.input - 1);
        for (std::int32_t tap = 0; tap < std::min(rows.taps, rows.stride) && first <= last; ++tap) {
            const std::int32_t row = tap_position(rows, run.first.row, rows.taps - 1 - tap);
            for (std::size_t index = 0; is_inside(rows, row) && index < layout_.operands.images; ++index) {
                lines.add(batch.inputs[index].strip({run.first.image, row, first}),
                          {last - first + 1, filters_.images()[index].channels});
            }
        }
    }

    /// What this batch needs once it is summed, and then what the next needs at once.
    void list_lines(const Batch& batch, LineList& lines) const {
        for (const Run& run : batch.runs) {
            if (run.published.data != run.target.data) {
                lines.add(run.published, {run.count, size().channels});
            }
            if (layout_.operands.residual) {
                lines.add(batch.inputs[layout_.operands.images].strip(run.first), {run.count, size().channels});
            }
        }
        for (const Run& run : batch.next_runs) {
            list_new_inputs(batch, run, lines);
            if (run.published.data == run.target.data) {
                lines.add(run.target, {run.count, size().channels});
            }
        }
    }

    void compute(const Batch& batch) const override {
        Tiles tiles;
        const std::int32_t tile_count = locate(batch, tiles);
        const Activation& activation = layout_.options.activation;
        const WindowAxis& columns = layout_.window.columns;
        const simd::ConvWork work{.blocks = filters_.blocks(),
                                  .weights = weights_.data(batch.arguments),
                                  .biases = biases_.data(batch.arguments),
                                  .activation = simd::fuses(activation) ? activation : Activation(),
                                  .tiles = tile_count,
                                  .kinds = tiles.kinds.data(),
                                  .slide =
                                      columns.dilation == 1 ? simd::Slide{columns.taps, columns.stride} : simd::Slide{},
                                  .table = tiles.table,
                                  .targets = tiles.targets.data()};
        LineList lines;
        list_lines(batch, lines);
        const auto convolve = filters_.is_depthwise() ? kernels().convolve_depthwise : kernels().convolve;
        convolve(work, lines.over(tile_count * filters_.steps()));
        if (!simd::fuses(activation) || layout_.operands.residual) {
            finish(batch);
        }
    }

    /// What the micro-kernel leaves undone, while its results are still in the cache.
    void finish(const Batch& batch) const {
        for (const Run& run : batch.runs) {
            simd::MapWork work{.target = run.target, .size = {run.count, size().channels}, .a = {run.target}};
            if (!simd::fuses(layout_.options.activation)) {
                work.activation = layout_.options.activation;
                kernels().map(work);
            }
            if (layout_.operands.residual) {
                work.b = {batch.inputs[layout_.operands.images].strip(run.first)};
                work.activation = layout_.options.residual_activation;
                kernels().map(work);
            }
        }
    }

    ConvLayout layout_;
    DType precision_;
    InnerRange inner_rows_, inner_columns_;
    FilterBlocks filters_;
    std::vector<float> zeros_;
    Packed weights_, biases_;
};

} // namespace

Offer offer_simd_conv(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    if (std::int64_t{layout.window.rows.taps} * layout.window.columns.taps >
        BatchPlan::most_taps / static_cast<std::int64_t>(layout.operands.images)) {
        return Offer::decline("the window has too many taps");
    }
    return offer_batches<ConvPlan>(device, problem);
}

} // namespace convoy::cpu
