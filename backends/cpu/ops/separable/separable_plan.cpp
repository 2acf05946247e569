#include "cpu/gemm/packed_conv.hpp"
#include "cpu/offers.hpp"
#include "cpu/sparse/line_list.hpp"
#include "cpu/sparse/pixel_lists.hpp"
#include "cpu/sparse/row_ring.hpp"

#include <convoy/ops/separable_conv2d.hpp>

#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;
using simd::tile_pixels;

constexpr std::int32_t longest_side = 15;
constexpr std::int32_t list_size = BatchPlan::most_batch_pixels + list_slack;
template <class Pointer> using List = std::array<Pointer, list_size>;
/// The ring holds the padding, so no window needs any.
constexpr std::array<simd::TileKind, list_size / tile_pixels> all_inner{};

/// A stage as a convolution of its own, on one window.
ConvLayout stage_layout(const Conv2dOptions& options, const TensorDesc& weight) {
    const Conv2d op(options, {.bias = true});
    const Shape& shape = weight.shape;
    const auto window = TensorDesc::channels_last(DType::float32, {1, shape[1] * options.groups, shape[2], shape[3]});
    const auto output = TensorDesc::channels_last(DType::float32, {1, shape[0], 1, 1});
    return ConvLayout({.op = op, .inputs = {window, weight}, .outputs = {output}});
}

/// Each thread expands the pixels that its windows read into a ring of rows, which stays in the second-level cache. It
/// then filters a few pixels at a time into the first-level cache, and projects them from there.
class SeparablePlan final : public BatchPlan {
public:
    SeparablePlan(Device& device, const Problem& problem)
        : SeparablePlan(device, problem, problem.as<SeparableConv2d>()) {}

private:
    static constexpr std::int32_t most_ring_rows = 32;

    SeparablePlan(Device& device, const Problem& problem, const SeparableConv2d& op)
        : BatchPlan(device, problem), window_(op.window(problem.inputs)),
          inputs_(size_of_image(problem.inputs[0].shape).channels),
          channels_(static_cast<std::int32_t>(problem.inputs[1].shape[0])), has_residual_(op.operands().residual),
          group_pixels_(choose_group_and_batch()), piece_rows_(choose_piece_rows(problem.options.sparse)),
          ring_(window_, channels_, piece_rows_),
          expansion_(stage(problem, 1, {.activation = op.options().expansion_activation}, {{}, inputs_})),
          depthwise_(stage(problem, op.operands().depthwise_index(),
                           {.groups = channels_, .activation = op.options().depthwise_activation},
                           {{.column_stride = ring_.pixel_floats}, channels_, true})),
          projection_(
              stage(problem, op.operands().projection_index(),
                    {.activation = op.options().activation, .residual_activation = op.options().residual_activation},
                    {{}, channels_})),
          zeros_(window_.columns.taps * ring_.pixel_floats), wanted_offset_(ring_.bytes()),
          filtered_offset_(wanted_offset_ + round_up(ring_.words * size_of(DType::uint32), scratch_alignment)) {
        read_as_floats(problem, 0);
        if (has_residual_) {
            read_as_floats(problem, op.operands().residual_index());
        }
        reserve_thread_scratch(filtered_offset_ + group_pixels_ * ring_.pixel_floats * size_of(DType::float32));
    }

    PackedConv stage(const Problem& problem, std::size_t weight, const Conv2dOptions& options,
                     FilterBlocks::Image image) {
        return {device(),
                problem,
                stage_layout(options, problem.inputs[weight]),
                weight,
                {image},
                list_size,
                [this](std::int64_t bytes) { return reserve_scratch(bytes); }};
    }

    /// Returns how many pixels are filtered and projected in turn.
    std::int32_t choose_group_and_batch() {
        constexpr std::int32_t group_floats = 8 << 10;
        constexpr std::int32_t least_batch = 48;
        constexpr std::int32_t unit = 2 * tile_pixels;
        const std::int32_t group = std::clamp(group_floats / channels_ / unit * unit, unit, most_batch_pixels);
        set_batch_pixels(std::min(batch_pixels(), std::max(2 * group, least_batch)));
        return group;
    }

    /// A batch is cut into pieces of at most this many rows. A sparse batch spans more, but touches little of each.
    std::int32_t choose_piece_rows(bool sparse) const {
        constexpr std::int64_t ring_floats = 128 << 10;
        const WindowAxis& rows = window_.rows;
        const auto rows_in = [&](std::int64_t slots) {
            return std::max<std::int64_t>(slots - rows.taps, 0) / rows.stride + 1;
        };
        const std::int64_t fitting = ring_floats / (std::int64_t{window_.columns.input} * channels_);
        const std::int64_t useful = sparse ? most_ring_rows : divide_up(batch_pixels(), size().width) + 1;
        return static_cast<std::int32_t>(std::min(rows_in(std::min<std::int64_t>(fitting, most_ring_rows)), useful));
    }

    /// One thread's work on one batch.
    class Job {
    public:
        Job(const SeparablePlan& plan, const Batch& batch)
            : plan_(plan), batch_(batch), window_(plan.window_), ring_(plan.ring_, batch.scratch),
              wanted_(reinterpret_cast<std::uint32_t*>(batch.scratch + plan.wanted_offset_)) {}

        void run(simd::Preloads preloads) {
            if (!batch_.foreseen) {
                ring_.forget();
            }
            list_pixels({reinterpret_cast<float*>(batch_.scratch + plan_.filtered_offset_), plan_.ring_.pixel_floats},
                        plan_.group_pixels_, filtered_.data());
            for (std::span<const Run> rest = batch_.runs; !rest.empty();) {
                const Pixel first = rest[0].first;
                const auto end = std::ranges::find_if(rest, [&](const Run& run) {
                    return run.first.image != first.image || run.first.row - first.row >= plan_.piece_rows_;
                });
                const auto piece = rest.first(end - rest.begin());
                expand_for(piece);
                filter_and_project(locate(piece), {piece, window_.columns}, preloads);
                rest = rest.subspan(piece.size());
            }
        }

    private:
        void expand_for(std::span<const Run> piece) {
            top_ = tap_position(window_.rows, piece[0].first.row, 0);
            const std::int32_t bottom = tap_position(window_.rows, piece.back().first.row, window_.rows.taps - 1);
            const std::int64_t first_line = std::int64_t{piece[0].first.image} * window_.rows.input;
            for (std::int32_t row = top_; row <= bottom; ++row) {
                // A row of padding has every window in the same place.
                rows_[row - top_] = is_inside(window_.rows, row)
                                        ? ring_.hold(first_line + row)
                                        : RowRing::Row{{const_cast<float*>(plan_.zeros_.data()), 0}, nullptr};
            }
            for (auto run = piece.begin(); run != piece.end();) {
                const Pixel first = run->first;
                const std::int32_t first_word = std::max(tap_position(window_.columns, first.column, 0), 0) / 32;
                std::int32_t end_word = first_word;
                for (; run != piece.end() && run->first.row == first.row; ++run) {
                    end_word = want_columns_of(*run, end_word);
                }
                for (std::int32_t tap = 0; tap < window_.rows.taps; ++tap) {
                    expand_wanted(first.image, tap_position(window_.rows, first.row, tap), first_word, end_word);
                }
            }
            expand_listed();
        }

        /// Marks what a run's windows read of a row. Words from `end_word` on hold nothing yet; returns the new end.
        std::int32_t want_columns_of(const Run& run, std::int32_t end_word) {
            const WindowAxis& columns = window_.columns;
            const std::int32_t end =
                std::min(tap_position(columns, run.first.column + run.count - 1, columns.taps - 1) + 1, columns.input);
            for (std::int32_t column = std::max(tap_position(columns, run.first.column, 0), 0); column < end;) {
                for (; end_word <= column / 32; ++end_word) {
                    wanted_[end_word] = 0;
                }
                const std::int32_t count = std::min(end - column, 32 - column % 32);
                wanted_[column / 32] |= low_bits(count) << column % 32;
                column += count;
            }
            return end_word;
        }

        void expand_wanted(std::int32_t image, std::int32_t row, std::int32_t first_word, std::int32_t end_word) {
            const simd::Strip pixels = rows_[row - top_].pixels;
            std::uint32_t* made = rows_[row - top_].made;
            if (made == nullptr) {
                return;
            }
            const simd::Strip input = batch_.inputs[0].strip({image, row, 0});
            for (std::int32_t word = first_word; word < end_word; ++word) {
                for_each_run(wanted_[word] & ~made[word], [&](std::int32_t bit, std::int32_t count) {
                    add_to_expand(input.from(word * 32 + bit), pixels.from(word * 32 + bit), count);
                });
                made[word] |= wanted_[word];
            }
        }

        void add_to_expand(simd::Strip source, simd::Strip target, std::int32_t count) {
            if (listed_ + count > most_batch_pixels) {
                expand_listed();
            }
            list_pixels(source, count, table_[0].data() + listed_);
            list_pixels(target, count, targets_.data() + listed_);
            listed_ += count;
        }

        void expand_listed() {
            if (listed_ == 0) {
                return;
            }
            const Arguments& arguments = batch_.arguments;
            // Other layers have pushed the weights out of the cache, and waiting for them would take long.
            LineList lines;
            if (std::exchange(cold_, false)) {
                for (const auto weights :
                     {plan_.expansion_.weights(arguments, 1), plan_.depthwise_.weights(arguments, 0),
                      plan_.projection_.weights(arguments, 0)}) {
                    if (!weights.empty()) {
                        lines.add_range(weights.data(), std::ssize(weights));
                    }
                }
            }
            fill_last_tile(table_[0].data(), listed_);
            fill_last_tile(targets_.data(), listed_);
            plan_.expansion_.run(arguments, {listed_, all_inner.data(), table_[0].data(), targets_.data()},
                                 lines.over(plan_.expansion_.steps(listed_)));
            listed_ = 0;
        }

        /// Returns the number of pixels.
        std::int32_t locate(std::span<const Run> piece) {
            std::int32_t pixels = 0;
            for (const Run& run : piece) {
                const RowRing::Row* rows = &rows_[tap_position(window_.rows, run.first.row, 0) - top_];
                const std::int32_t column = tap_position(window_.columns, run.first.column, 0);
                for (std::int32_t tap = 0; tap < window_.rows.taps; ++tap) {
                    const simd::Strip cells = rows[tap].pixels;
                    list_pixels({cells[column], cells.stride * window_.columns.stride}, run.count,
                                table_[tap].data() + pixels);
                }
                list_pixels(run.target, run.count, targets_.data() + pixels);
                if (plan_.has_residual_) {
                    list_pixels(batch_.inputs[1].strip(run.first), run.count, residuals_.data() + pixels);
                }
                pixels += run.count;
            }
            for (std::int32_t tap = 0; tap < window_.rows.taps; ++tap) {
                fill_last_tile(table_[tap].data(), pixels);
            }
            fill_last_tile(targets_.data(), pixels);
            if (plan_.has_residual_) {
                fill_last_tile(residuals_.data(), pixels);
            }
            return pixels;
        }

        void filter_and_project(std::int32_t pixels, const SlidingTiles& sliding, simd::Preloads& preloads) const {
            for (std::int32_t first = 0; first < pixels; first += plan_.group_pixels_) {
                const std::int32_t count = std::min(pixels - first, plan_.group_pixels_);
                plan_.depthwise_.run(batch_.arguments, {count, all_inner.data(), table_[0].data() + first,
                                                        filtered_.data(), nullptr, sliding.from(first)});
                plan_.projection_.run(batch_.arguments,
                                      {count, all_inner.data(), filtered_.data(), targets_.data() + first,
                                       plan_.has_residual_ ? residuals_.data() + first : nullptr},
                                      preloads.take(plan_.projection_.steps(count)));
            }
        }

        const SeparablePlan& plan_;
        const Batch& batch_;
        const Window window_;
        RowRing ring_;
        std::uint32_t* wanted_;
        bool cold_ = !batch_.foreseen;
        std::int32_t top_ = 0; ///< The input row of `rows_[0]`.
        std::array<RowRing::Row, most_ring_rows> rows_;
        std::int32_t listed_ = 0; ///< Pixels that wait for the expansion, in the first row of the table.
        std::array<List<const float*>, longest_side> table_;
        List<float*> targets_, filtered_;
        List<const float*> residuals_;
    };

    bool prepares() const override {
        return !expansion_.is_packed() || !depthwise_.is_packed() || !projection_.is_packed();
    }
    void prepare(const Arguments& arguments, const Worker& worker) const override {
        for (const PackedConv* conv : {&expansion_, &depthwise_, &projection_}) {
            conv->prepare(arguments, worker);
        }
    }

    void compute(const Batch& batch) const override {
        LineList lines;
        lines.add_for(batch, window_, std::array{LineList::Image{inputs_}}, has_residual_, size().channels);
        std::int32_t pixels = 0;
        for (const Run& run : batch.runs) {
            pixels += run.count;
        }
        Job(*this, batch).run(lines.over(projection_.steps(pixels)));
    }

    Window window_;
    std::int32_t inputs_, channels_; ///< Before and after the expansion.
    bool has_residual_;
    std::int32_t group_pixels_, piece_rows_;
    RowRing::Layout ring_;
    PackedConv expansion_, depthwise_, projection_;
    std::vector<float> zeros_;
    std::int64_t wanted_offset_, filtered_offset_; ///< In a thread's scratch, after the ring.
};

} // namespace

Offer offer_simd_separable_conv(Device& device, const Problem& problem) {
    const auto& op = problem.as<SeparableConv2d>();
    if (!op.operands().expansion) {
        return Offer::decline("without an expansion, two convolutions are as quick");
    }
    // A sparse run expands the pixels around a change again, which must be cheaper than keeping them.
    constexpr std::int64_t few_channels = 32;
    const Shape& expansion = problem.inputs[1].shape;
    if (expansion[1] > std::max(few_channels, expansion[0] / 2)) {
        return Offer::decline("the expansion is costly and widens little");
    }
    const auto [rows, columns] = op.window(problem.inputs);
    if (std::max(rows.dilation, columns.dilation) > 1 || std::max(rows.taps, columns.taps) > longest_side) {
        return Offer::decline("the window is dilated or large");
    }
    if (problem.inputs[0].dtype != DType::float32 && problem.options.mode == Mode::exact) {
        return Offer::decline("it keeps the hidden images in float32");
    }
    return offer_batches<SeparablePlan>(device, problem);
}

} // namespace convoy::cpu
