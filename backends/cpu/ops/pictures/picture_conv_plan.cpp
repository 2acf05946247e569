#include "cpu/offers.hpp"

#include "cpu/gemm/packed_conv.hpp"
#include "cpu/ops/pictures/picture_rows.hpp"
#include "cpu/runtime/general_plans.hpp"
#include "cpu/sparse/batch_plan.hpp"
#include "cpu/sparse/pixel_lists.hpp"
#include "reference/pictures/picture_conv_builder.hpp"
#include "reference/views/packed_rows.hpp"

#include <convoy/ops/picture_conv2d.hpp>

#include <array>

namespace convoy::cpu {
namespace {

using namespace portable;
using detail::PictureConv2d;

std::int32_t span_of(const WindowAxis& axis) { return (axis.taps - 1) * axis.dilation + 1; }

/// Normalises the rows that a batch's windows read into the first-level cache, padding and all, and runs the
/// convolution's micro-kernel on them.
class PictureConvPlan final : public BatchPlan {
public:
    /// `plain` is the same convolution of floats.
    PictureConvPlan(Device& device, const Problem& problem, const Problem& plain)
        : BatchPlan(device, problem), shape_(PictureConvBuilder(device, problem).formula()),
          conv_(device, plain, ConvLayout(plain), 1, {{{nullptr, 0, 0, shape_.channels}, shape_.channels, true}},
                batch_pixels(), [this](std::int64_t bytes) { return reserve_scratch(bytes); }),
          table_bytes_((std::int64_t{shape_.window.rows.taps} * batch_pixels() + list_slack) *
                       std::int64_t{sizeof(float*)}) {
        const WindowAxis& columns = shape_.window.columns;
        const std::int64_t floats =
            std::int64_t{batch_pixels()} * std::max(columns.stride, span_of(columns)) * shape_.channels;
        for (std::int64_t at = 0; at < floats; ++at) {
            gains_.push_back(shape_.gains[at % shape_.channels]);
            offsets_.push_back(shape_.offsets[at % shape_.channels]);
        }
        keep_constant(problem, 0);
        reserve_thread_scratch(table_bytes_ + shape_.window.rows.taps * floats * size_of(DType::float32));
    }

private:
    bool prepares() const override { return !conv_.is_packed(); }
    void prepare(const Arguments& arguments, const Worker& worker) const override { conv_.prepare(arguments, worker); }

    /// `count` pixels from `first` on, which may lie outside the picture.
    void load_row(const ImageView& picture, Pixel first, std::int32_t count, float* target) const {
        const std::int64_t channels = shape_.channels;
        const std::int32_t before =
            is_inside(shape_.window.rows, first.row) ? std::clamp(-first.column, 0, count) : count;
        const std::int32_t end = std::clamp(shape_.window.columns.input - first.column, before, count);
        std::fill(target, target + before * channels, 0.0F);
        std::fill(target + end * channels, target + count * channels, 0.0F);
        if (before < end) {
            first.column += before;
            normalise_row(static_cast<const std::uint8_t*>(picture.data) + picture.offset(first), gains_.data(),
                          offsets_.data(), (end - before) * channels, target + before * channels);
        }
    }

    void compute(const Batch& batch) const override {
        const auto& [rows, columns] = shape_.window;
        const ImageView picture = view_of(input(batch.arguments, 0));
        auto* const table = reinterpret_cast<const float**>(batch.scratch);
        auto* const floats = reinterpret_cast<float*>(batch.scratch + table_bytes_);
        float* next = floats;
        std::int32_t pixels = 0;
        // Row by row, since a list overwrites the start of the one after it.
        for (std::int32_t ky = 0; ky < rows.taps; ++ky) {
            const float** pointers = table + std::int64_t{ky} * batch_pixels();
            pixels = 0;
            for (const Run& run : batch.runs) {
                const std::int32_t count = (run.count - 1) * columns.stride + span_of(columns);
                load_row(picture,
                         {run.first.image, tap_position(rows, run.first.row, ky),
                          tap_position(columns, run.first.column, 0)},
                         count, next);
                list_pixels({next, std::int64_t{columns.stride} * shape_.channels}, run.count, pointers + pixels);
                next += std::int64_t{count} * shape_.channels;
                pixels += run.count;
            }
            fill_last_tile(pointers, pixels);
        }
        if (shape_.dtype != DType::float32) {
            kernels().round_to(shape_.dtype, floats, next - floats);
        }
        std::array<float*, most_batch_pixels + list_slack> targets;
        pixels = 0;
        for (const Run& run : batch.runs) {
            list_pixels(run.target, run.count, targets.data() + pixels);
            preload(run, size().channels);
            pixels += run.count;
        }
        fill_last_tile(targets.data(), pixels);
        static constexpr std::array<simd::TileKind, most_batch_pixels / simd::tile_pixels> all_inner{};
        conv_.run(batch.arguments, {pixels, all_inner.data(), table, targets.data()});
    }

    PictureConvFormula shape_;
    PackedConv conv_;
    std::int64_t table_bytes_;
    std::vector<float> gains_, offsets_;
};

} // namespace

Offer offer_simd_picture_conv(Device& device, const Problem& problem) {
    if (const char* reason = BatchPlan::refusal(problem)) {
        return Offer::decline(reason);
    }
    const Conv2d conv = problem.as<PictureConv2d>().conv(problem.inputs);
    const Problem plain{conv, PictureConv2d::normalised(problem.inputs, problem.outputs[0].dtype), problem.constants,
                        problem.outputs, problem.options};
    const auto [rows, columns] = conv.window(plain.inputs);
    constexpr std::int32_t longest_side = 32;
    if (!has_packed_rows(problem.inputs[0]) || std::max({rows.taps, span_of(columns), columns.stride}) > longest_side) {
        return Offer::decline("needs rows of adjacent samples, and a window of up to 32x32");
    }
    return std::make_shared<PictureConvPlan>(device, problem, plain);
}

Offer offer_general_picture_conv(Device& device, const Problem& problem) {
    return PixelPlan<PictureConvBuilder>::offer(device, problem);
}

} // namespace convoy::cpu
