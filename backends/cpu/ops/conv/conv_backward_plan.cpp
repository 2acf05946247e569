#include "cpu/gemm/transposed_filters.hpp"
#include "cpu/gemm/weight_gradient.hpp"
#include "cpu/offers.hpp"

namespace convoy::cpu {
namespace {

using namespace portable;

constexpr std::int32_t batch_pixels = TransposedFilters::batch_pixels;

std::int32_t phases_of(const WindowAxis& axis) { return std::min(axis.stride, axis.input); }

/// The images' gradients are a plain convolution for each phase of the stride.
class ConvBackwardPlan final : public GradientPlan, private WeightGradient::Patches {
public:
    ConvBackwardPlan(Device& device, const Problem& problem)
        : GradientPlan(device, problem), layout_(problem), transposed_(layout_.group_inputs, layout_.group_filters),
          weights_(problem, layout_.images, layout_.weight_index, layout_.bias_index, layout_.groups, thread_budget()),
          zeros_(std::max(layout_.output.channels, WeightGradient::most_piece_channels)) {
        for (std::size_t image = 0; image < layout_.images; ++image) {
            write_as_floats(problem, Backward::input_index(image));
            if (!weights_.pieces().empty()) {
                read_as_floats(problem, Backward::input_index(image));
            }
        }
        const auto& [rows, columns] = layout_.window;
        for (std::int32_t row = 0; row < phases_of(rows); ++row) {
            for (std::int32_t column = 0; column < phases_of(columns); ++column) {
                add_phase(problem, row, column);
            }
        }
        packed_offset_ = reserve_scratch(transposed_.packed_bytes());
        weights_.place_in_scratch(reserve_scratch(weights_.scratch_bytes()));
        reserve_thread_scratch(std::int64_t{rows.taps} * columns.taps * batch_pixels * std::int64_t{sizeof(float*)});
    }

private:
    /// The input pixels, a stride apart from one at (row, column), that the same taps read.
    struct Phase {
        std::int32_t row, column;
        ImageSize size;
        std::vector<Tap> readers; ///< For each tap, the output pixel that reads the first of them.
        std::vector<std::pair<std::size_t, const TransposedFilters::Pass*>>
            passes; ///< With the input that each serves.
    };

    void add_phase(const Problem& problem, std::int32_t row, std::int32_t column) {
        const auto& [rows, columns] = layout_.window;
        Phase phase{row,
                    column,
                    {layout_.output.images, 1, divide_up(rows.input - row, rows.stride),
                     divide_up(columns.input - column, columns.stride)}};
        std::vector<Tap> taps;
        for (std::int32_t ky = rows.taps - 1; ky >= 0; --ky) {
            for (std::int32_t kx = columns.taps - 1; kx >= 0; --kx) {
                const std::int32_t down = distance_to_tap(rows, row, ky);
                const std::int32_t across = distance_to_tap(columns, column, kx);
                if (down % rows.stride == 0 && across % columns.stride == 0) {
                    taps.push_back({ky, kx});
                    phase.readers.push_back({down / rows.stride, across / columns.stride});
                }
            }
        }
        std::int32_t first_channel = 0;
        for (std::size_t image = 0; image < layout_.images; ++image) {
            const std::size_t input = Backward::input_index(image);
            const std::int32_t channels = size_of_image(problem.inputs[input].shape).channels;
            if (backward().wants(input)) {
                phase.passes.emplace_back(input, &transposed_.add_pass(taps, first_channel, channels));
            }
            first_channel += channels;
        }
        if (!phase.passes.empty()) {
            most_batches_ = std::max(most_batches_, divide_up<std::int64_t>(phase.size.pixels(), batch_pixels));
            phases_.push_back(std::move(phase));
        }
    }

    void prepare(const Arguments& arguments, const Worker& worker) const override {
        transposed_.pack(layout_.filters({*this, arguments}), scratch_at<float>(arguments, packed_offset_), worker);
    }

    void compute(const Steps& steps) const override {
        steps.share_out(most_batches_ * std::ssize(phases_), [&](std::int64_t index, const Job& job) {
            pass_back(job, phases_[index % phases_.size()], index / std::ssize(phases_) * batch_pixels);
        });
        weights_.run(steps, *this);
    }

    /// One batch of a phase's pixels.
    void pass_back(const Job& job, const Phase& phase, std::int64_t first) const {
        const auto& [rows, columns] = layout_.window;
        const auto count = static_cast<std::int32_t>(std::min<std::int64_t>(batch_pixels, phase.size.pixels() - first));
        if (count <= 0) {
            return;
        }
        const std::int32_t filled = round_up(count, simd::tile_pixels);
        std::array<Pixel, batch_pixels> pixels;
        pixels[0] = pixel_at(first, phase.size.height, phase.size.width);
        for (std::int32_t index = 1; index < filled; ++index) {
            const Pixel last = pixels[index - 1];
            pixels[index] = index < count ? next_pixel(last, phase.size.height, phase.size.width) : last;
        }
        auto* table = reinterpret_cast<const float**>(job.scratch);
        for (std::size_t tap = 0; tap < phase.readers.size(); ++tap) {
            const Tap shift = phase.readers[tap];
            for (std::int32_t index = 0; index < filled; ++index) {
                const Pixel reader{pixels[index].image, pixels[index].row + shift.row,
                                   pixels[index].column + shift.column};
                const bool exists = is_output(rows, reader.row) && is_output(columns, reader.column);
                table[tap * batch_pixels + index] = exists ? job.gradient.at(reader) : zeros_.data();
            }
        }
        std::array<float*, batch_pixels> targets;
        for (const auto& [input, pass] : phase.passes) {
            const FloatImage gradient = gradient_of(input, job.arguments);
            for (std::int32_t index = 0; index < filled; ++index) {
                const auto [image, row, column] = pixels[index];
                targets[index] =
                    gradient.at({image, phase.row + row * rows.stride, phase.column + column * columns.stride});
            }
            transposed_.run(*pass, scratch_at<float>(job.arguments, packed_offset_), count, table, targets.data());
        }
    }

    void find(const Job& job, std::size_t piece, std::int64_t first, std::int64_t end,
              const float** found) const override {
        const WindowAxis& rows = layout_.window.rows;
        const WindowAxis& columns = layout_.window.columns;
        const WeightGradient::Piece& part = weights_.pieces()[piece];
        const Tap tap{part.tap / columns.taps, part.tap % columns.taps};
        const FloatImage image = floats_of(Backward::input_index(part.image), job.arguments);
        for_each_stretch(layout_.output, first, end, [&](Pixel start, std::int32_t count) {
            const std::int32_t row = tap_position(rows, start.row, tap.row);
            for (std::int32_t pixel = 0; pixel < count; ++pixel) {
                const std::int32_t column = tap_position(columns, start.column + pixel, tap.column);
                const bool inside = is_inside(rows, row) && is_inside(columns, column);
                *found++ = inside ? image.at({start.image, row, column}) + part.first_in_image : zeros_.data();
            }
        });
    }

    ConvBackwardLayout layout_;
    TransposedFilters transposed_;
    WeightGradient weights_;
    std::vector<float> zeros_;
    std::vector<Phase> phases_;
    std::int64_t most_batches_ = 0;
    std::int64_t packed_offset_ = 0;
};

} // namespace

Offer offer_simd_conv_backward(Device& device, const Problem& problem) {
    if (const char* reason = GradientPlan::refusal(problem)) {
        return Offer::decline(reason);
    }
    constexpr std::int64_t most = 1 << 12;
    const auto [rows, columns] = ConvBackwardLayout(problem).window;
    if (std::int64_t{rows.taps} * columns.taps > most || std::int64_t{phases_of(rows)} * phases_of(columns) > most) {
        return Offer::decline("the window or the stride is too large");
    }
    return std::make_shared<ConvBackwardPlan>(device, problem);
}

} // namespace convoy::cpu
