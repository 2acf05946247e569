#include "cuda/ops/pictures/picture_conv.hpp"
#include "cuda/plans.hpp"
#include "cuda/sparse/pixel_work.hpp"
#include "reference/pictures/picture_conv_builder.hpp"
#include "reference/views/packed_rows.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::cuda {
namespace {

using Tiling = PictureConvShape;
using Params = PictureConvParams;

Tiling tiling_for(const Problem& problem, const PictureConvFormula& conv) {
    const auto filters = static_cast<std::int32_t>(problem.outputs[0].shape[1]);
    const std::int32_t taps = conv.window.rows.taps * conv.window.columns.taps;
    const std::int32_t groups = filters > Tiling::group_filters ? 2 : 1;
    // A single tap has too few terms for the rounding of its weights to average out.
    const bool is_precise = (conv.dtype == DType::float32 && !problem.options.allow_tf32) || taps == 1;
    return {.sets = filters <= Tiling::group_filters / 2 ? 2 : 1,
            .groups = groups,
            .slices = divide_up(filters, groups * Tiling::group_filters),
            .steps = divide_up(taps, +Tiling::step_taps),
            .parts = is_precise ? 2 : 1};
}

/// The sample that is nearest to zero once normalised. With little left of the offsets, little cancels.
double centre_of(const PictureConvFormula& conv, int channel) {
    const bool counts = channel < conv.channels && conv.gains[channel] != 0;
    return counts ? std::clamp(std::round(-double(conv.offsets[channel]) / conv.gains[channel]), 0.0, 255.0) : 0;
}

/// One filter's weights for the four terms of each tap.
std::vector<double> folded_filter(const PictureConvFormula& conv, const HostTensor& weight, std::int64_t filter) {
    const std::int64_t taps = weight.shape()[2] * weight.shape()[3];
    std::vector<double> terms(4 * round_up<std::int64_t>(taps, Tiling::step_taps));
    for (int channel = 0; channel < conv.channels; ++channel) {
        const double rest = conv.offsets[channel] + centre_of(conv, channel) * conv.gains[channel];
        for (std::int64_t tap = 0; tap < taps; ++tap) {
            const double value = weight.get((filter * conv.channels + channel) * taps + tap);
            terms[4 * tap + channel] = value * conv.gains[channel] * 256;
            terms[4 * tap + 3] += value * rest;
        }
    }
    return terms;
}

std::vector<std::byte> packed_constants(const Problem& problem, const PictureConvFormula& conv, const Tiling& tiling) {
    std::vector<std::byte> bytes(tiling.bytes());
    const auto put = [&](std::int64_t offset, auto value) { std::memcpy(bytes.data() + offset, &value, sizeof value); };
    const std::int64_t filters = problem.outputs[0].shape[1];
    for (std::int64_t filter = 0; filter < filters; ++filter) {
        std::vector<double> terms = folded_filter(conv, problem.constants[1], filter);
        need(std::ranges::all_of(terms, [](double term) { return std::abs(term) < 0x1p100; }), "finite weights");
        const double largest = std::abs(std::ranges::max(terms, {}, [](double term) { return std::abs(term); }));
        const double scale = std::ldexp(1.0, std::ilogb(std::max(largest, 0x1p-100)) - 14);
        const std::int64_t finish = tiling.finishes_at() +
                                    filter / chunk_channels * std::int64_t{sizeof(Tiling::Finish)} +
                                    filter % chunk_channels * 4;
        put(finish, static_cast<float>(scale));
        put(finish + std::int64_t{offsetof(Tiling::Finish, biases)},
            static_cast<float>(problem.constants.size() == 3 ? problem.constants[2].get(filter) : 0));

        // Filters are dealt to mma's columns so that a lane ends with eight adjacent ones.
        const std::int64_t slice = filter / Tiling::group_filters / tiling.groups;
        const std::int64_t group = filter / Tiling::group_filters % tiling.groups, octet = filter % 8 / 2;
        for (std::int64_t term = 0; term < std::ssize(terms); ++term) {
            double rest = terms[term] / scale;
            for (std::int64_t part = 0; part < tiling.parts; ++part) {
                const Float16 rounded = to_float16(static_cast<float>(rest));
                rest -= to_float(rounded);
                for (std::int64_t set = 0; set < tiling.sets; ++set) {
                    const std::int64_t column = (filter % Tiling::group_filters / 8 + 2 * set) * 2 + filter % 2;
                    const std::int64_t step = (slice * tiling.parts + part) * tiling.steps + term / 16;
                    const std::int64_t fragment = (step * tiling.sets + set) * tiling.groups + group;
                    const std::int64_t vector = octet / 2 * 32 + column * 4 + term / 4 % 4;
                    put(fragment * Tiling::fragment_bytes + vector * vector_bytes + octet % 2 * 8 + term % 4 * 2,
                        rounded);
                }
            }
        }
    }
    const auto& [rows, columns] = conv.window;
    const std::int64_t row_bytes = problem.inputs[0].strides[2];
    for (std::int32_t tap = 0; tap < tiling.padded_taps(); ++tap) {
        const std::int32_t y = tap / columns.taps * rows.dilation, x = tap % columns.taps * columns.dilation;
        put(tiling.taps_at() + tap * std::int64_t{sizeof(Tiling::Tap)},
            tap < rows.taps * columns.taps
                ? Tiling::Tap{static_cast<std::int32_t>(y * row_bytes) + x * conv.channels, 1U << y | 1U << (16 + x)}
                : Tiling::Tap{0, ~0U});
    }
    return bytes;
}

/// The places along an axis from which so many outputs, and `spare` more pixels, lie inside the picture.
std::uint32_t interior_starts(const WindowAxis& axis, int outputs, int spare) {
    return static_cast<std::uint32_t>(std::max<std::int64_t>(axis.input - input_extent(axis, outputs) - spare + 1, 0));
}

} // namespace

Enqueue plan_picture_conv(Planner& plan) {
    const Problem& problem = plan.problem;
    const PictureConvFormula conv = PictureConvBuilder(plan.device, problem).formula();
    need(!plan.is_exact && has_activation(ActivationSet::inlined, conv.activation),
         "fast mode and a common activation");
    for (std::size_t input = 1; input < problem.inputs.size(); ++input) {
        need(bool(problem.constants[input]), "constant weights");
        plan.mark_packed(input);
    }
    need(has_packed_rows(problem.inputs[0]) && problem.inputs[0].span_bytes() <= INT32_MAX &&
             has_numbered_pixels(problem.outputs[0]),
         "rows of adjacent samples, under 2 GiB of them, and a channels-last output");
    need_countable_pixels(problem.outputs[0]);
    need(std::max(input_extent(conv.window.rows), input_extent(conv.window.columns)) <= Tiling::longest_side &&
             problem.outputs[0].shape[1] <= 256,
         "windows of up to 15x15, and up to 256 filters");
    const Tiling tiling = tiling_for(problem, conv);
    const auto kernel = picture_conv_kernel(conv.dtype, tiling, plan.is_sparse);
    const int resident = prepare_kernel(plan.hardware, kernel, Params::threads, tiling.bytes());
    need(resident > 0, "more shared memory for its weights");
    const void* constants = plan.upload(packed_constants(problem, conv, tiling));
    const TensorDesc& output = problem.outputs[0];
    const ImageSize parts =
        tile_grid(size_of_image(output.shape), Params::tile_rows, plan.is_sparse ? 32 : Params::tile_columns);
    const Grid grid{blocks_for(parts.pixels(), plan.is_sparse ? Params::run_stacks : Params::threads / 32,
                               std::int64_t{resident} * plan.hardware.multiprocessors),
                    Params::threads, tiling.bytes()};
    const auto row_bytes = static_cast<std::int32_t>(problem.inputs[0].strides[2]);
    const std::uint32_t window_bytes = std::uint32_t(row_bytes) * conv.window.rows.stride;
    const auto pixel_bytes = static_cast<std::uint32_t>(output.pixel_stride() * size_of(output.dtype));
    const auto shift = [&](int channel) -> std::uint32_t {
        return to_float16(static_cast<float>(-(1024 + centre_of(conv, channel)) / 256)).bits;
    };
    const std::uint32_t first_shifts = shift(0) | shift(1) << 16;
    const std::uint32_t last_shifts = shift(2) | std::uint32_t{to_float16(1.0F).bits} << 16;
    return [=, work = MaskWork(plan)](const Run& run) {
        const ImageView picture = view_of(run.inputs[0]);
        const auto misalignment = static_cast<std::int32_t>(reinterpret_cast<std::uintptr_t>(picture.data) % 4);
        const MaskedTarget target = work.begin(run);
        start(run, kernel, grid,
              {.target = target,
               .parts = PixelNumbering(parts),
               .part_count = static_cast<std::int32_t>(parts.pixels()),
               .constants = constants,
               .shape = tiling,
               .finishes_at = tiling.finishes_at(),
               .taps_at = tiling.taps_at(),
               .samples = static_cast<const std::uint8_t*>(picture.data) - misalignment,
               .first_byte = misalignment,
               .image_bytes = static_cast<std::int32_t>(picture.image_stride),
               .row_bytes = row_bytes,
               .channels = conv.channels,
               .window_bytes = window_bytes,
               .pixel_bytes = pixel_bytes,
               .plain_rows = window_bytes % 4 == 0 && target.view.aligned && target.size.channels % chunk_channels == 0
                                 ? interior_starts(conv.window.rows, Params::tile_rows, 0)
                                 : 0,
               // A tap reads the word after that of its first sample.
               .plain_columns =
                   interior_starts(conv.window.columns, Params::tile_columns, divide_up(8, conv.channels) - 1),
               .window = conv.window,
               .first_shifts = first_shifts,
               .last_shifts = last_shifts,
               .activation = conv.activation});
    };
}

} // namespace convoy::cuda
