#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/gemm/tiled_weights.hpp"
#include "cuda/ops/conv/gather/gather_params.hpp"
#include "cuda/plans.hpp"
#include "reference/conv/upsampled_builder.hpp"

#include <algorithm>
#include <utility>

namespace convoy::cuda {
namespace gather {
namespace {

/// Gathering reads a pixel once for each tap. Past so many `copied_bytes`, that costs more at an ordinary share of
/// change than the launches that it saves.
constexpr double most_bytes_on_hopper = 3 << 20;

/// Each source in turn, a tap after the other, padded to whole rounds.
struct OrderedDepth {
    std::vector<DepthEntry> entries;
    std::vector<WeightVector> weights;
};

/// Fills in the sources' sizes. Each run adds their addresses.
OrderedDepth describe_sources(Params& p, const Planner& plan, const Window& window) {
    const auto& [down, across] = window;
    const auto value_bytes = static_cast<std::int32_t>(size_of(plan.dtype)), values = vector_bytes / value_bytes;
    OrderedDepth depth;
    std::int32_t first_channel = 0;
    for (const Upsampling& upsampling : upsampling_of(plan.problem)) {
        const TensorDesc& image = plan.problem.inputs[p.source_count];
        const ImageSize size = size_of_image(image.shape);
        need(image.elements() > 0, "images that are not empty");
        need(upsampling.is_identity() || (tap_count(window) == 1 && down.padding == 0 && across.padding == 0),
             "a window of one tap to upsample");
        const std::int64_t margin = (input_extent(down, down.output) + down.padding) * size.width +
                                    input_extent(across, across.output) + across.padding;
        need(size.pixels() + margin <= INT32_MAX, "a smaller window, stride or padding");

        const std::int64_t pixel_bytes = has_aligned_pixels(image)
                                             ? image.pixel_stride() * value_bytes
                                             : aligned_pixels(nullptr, plan.dtype, size).rows.pixel_bytes;
        for (std::int32_t tap = 0; tap < tap_count(window); ++tap) {
            const std::int32_t row = tap / across.taps, column = tap % across.taps;
            const std::int64_t pixel =
                std::int64_t{row} * down.dilation * size.width + std::int64_t{column} * across.dilation;
            for (std::int32_t channel = 0; channel < size.channels; channel += values) {
                const std::int32_t count = std::min(values, size.channels - channel);
                depth.entries.push_back(
                    {pixel * pixel_bytes + std::int64_t{channel} * value_bytes, 1U << tap, count * value_bytes});
                depth.weights.push_back({row, column, first_channel + channel, count});
            }
        }
        depth.entries.resize(round_up<std::size_t>(depth.entries.size(), round_vectors));
        depth.weights.resize(depth.entries.size());
        first_channel += size.channels;
        const auto rounds = static_cast<std::int32_t>(depth.entries.size() / round_vectors);
        p.sources[p.source_count++] = {.height = size.height,
                                       .width = size.width,
                                       .row_repeats = Divisor(upsampling.rows),
                                       .column_repeats = Divisor(upsampling.columns),
                                       .first_round = std::exchange(p.rounds, rounds),
                                       .end_round = rounds,
                                       .has_whole_vectors = size.channels % values == 0};
    }
    return depth;
}

/// The filters are permuted so that a lane ends with `run_filters` adjacent ones.
std::vector<WeightMap> weight_maps(const Planner& plan, const GemmShape& shape, std::span<const WeightVector> depth,
                                   int warp_filters, std::int64_t filters) {
    const Descs inputs = plan.problem.inputs;
    const std::int64_t values = vector_bytes / size_of(plan.dtype), octet = 8 * values * round_vectors;
    const std::int64_t run = run_filters(warp_filters, static_cast<int>(size_of(plan.dtype)));
    WeightMap weights{.input = shape.weight,
                      .format = {.dtype = plan.dtype, .rounds_to_tf32 = plan.dtype == DType::float32},
                      .rows = scattered_axis(
                          shape.group_filters, inputs[shape.weight].strides[0],
                          {{2, values}, {run / 2, octet}, {4, 2 * values}, {filters / (4 * run), run / 2 * octet}})};
    for (std::int64_t index = 0; index < std::ssize(depth); ++index) {
        append_vector(weights.columns, shape.weight_order, depth[index], plan.dtype,
                      index / round_vectors * (filters / 8) * octet + index % round_vectors * 8 * values);
    }
    return {std::move(weights), bias_map(inputs, shape.bias, std::ssize(depth) * filters * vector_bytes,
                                         scattered_axis(shape.group_filters, 1, {{filters, 1}}))};
}

/// Divides the shared memory between the ring and the tables, and returns its size.
int lay_out_memory(Params& p, const Hardware& hardware) {
    constexpr int most_segment_pixels = 2048, read_ahead = warp_pixels * sizeof(WindowPlace);
    const int room = hardware.shared_bytes_per_block - most_static_bytes;
    const auto depth_bytes = static_cast<int>(sizeof(DepthEntry) * round_vectors * p.rounds);
    const auto pixel_bytes = static_cast<int>(sizeof(OutputPixel) + p.source_count * sizeof(WindowPlace));
    const int most_pixels = std::min(most_segment_pixels, room / 6 / pixel_bytes);
    const int table_bytes = p.bias_bytes + depth_bytes + most_pixels * pixel_bytes + read_ahead;
    p.stage_bytes = (room - table_bytes) / ring_stages / 128 * 128;
    const int teams = std::min({consumer_warps / p.team_warps.value(), most_pixels / warp_pixels,
                                (p.stage_bytes - p.weight_round_bytes) / (warp_pixels * round_bytes)});
    need(teams > 0, "more shared memory for its weights");
    p.batch_pixels = teams * warp_pixels;
    p.segment_pixels = most_pixels / p.batch_pixels * p.batch_pixels;
    for (int busy = 1; busy <= teams; ++busy) {
        const int most_rounds = p.stage_bytes / (p.weight_round_bytes + busy * warp_pixels * round_bytes);
        p.stage_rounds[busy] = static_cast<std::uint16_t>(divide_up(p.rounds, divide_up(p.rounds, most_rounds)));
    }
    p.biases_at = ring_stages * p.stage_bytes;
    p.depth_at = p.biases_at + p.bias_bytes;
    p.outputs_at = p.depth_at + depth_bytes;
    p.places_at = p.outputs_at + p.segment_pixels * static_cast<int>(sizeof(OutputPixel));
    return p.outputs_at + p.segment_pixels * pixel_bytes + read_ahead;
}

/// What one multiprocessor copies to compute its part of every pixel.
double copied_bytes(const Params& p, const Hardware& hardware) {
    const double pixel_round_bytes = round_bytes + static_cast<double>(p.weight_round_bytes) / p.batch_pixels;
    return static_cast<double>(p.shares.size.pixels()) * p.rounds * pixel_round_bytes / hardware.multiprocessors;
}

KernelFunction<Params> kernel_of(DType dtype, int warp_filters) {
    return dtype == DType::float16    ? kernel_for<Float16>(warp_filters)
           : dtype == DType::bfloat16 ? kernel_for<BFloat16>(warp_filters)
                                      : kernel_for<float>(warp_filters);
}

} // namespace
} // namespace gather

Enqueue plan_gather_conv(Planner& plan) {
    using namespace gather;
    const Problem conv = as_convolution(plan.problem);
    const ConvLayout layout(conv);
    const GemmShape shape = conv_shape(conv.as<Conv2d>(), conv.inputs);
    const auto residual = layout.operands.residual ? std::optional(layout.operands.residual_index()) : std::nullopt;
    need_gemm(plan, MmaKind::warp, shape);
    need(plan.is_sparse || !plan.hardware.hopper,
         "a sparse call, since Hopper's own kernels are quicker for a dense one");
    need(shape.groups == 1 && layout.operands.images <= max_sources && tap_count(shape.window) <= max_taps,
         "one group, and up to ", max_sources, " images and ", max_taps, " taps");
    need(has_activation(ActivationSet::inlined, layout.options.activation) &&
             has_activation(ActivationSet::rectifiers, layout.options.residual_activation),
         "a common activation");
    need(has_aligned_pixels(conv.outputs[0]) && (!residual || has_aligned_pixels(conv.inputs[*residual])),
         "an output and a residual whose pixels are a multiple of 16 bytes apart");
    const int warp_filters = shape.group_filters <= 16 ? 16 : 32;
    need(shape.group_filters <= consumer_warps * warp_filters &&
             shape.group_inputs() * tap_count(shape.window) <= 1 << 16,
         "up to ", consumer_warps * warp_filters, " filters, and a shorter sum");
    const std::int32_t filters = round_up(shape.group_filters, warp_filters);

    Params fixed{.shares = PixelShares(shape.output(), plan.is_sparse, plan.hardware.multiprocessors, warp_pixels / 2),
                 .window = shape.window,
                 .team_warps = Divisor(filters / warp_filters),
                 .weight_round_bytes = filters * round_bytes,
                 .bias_bytes = filters * static_cast<std::int32_t>(sizeof(float)),
                 .activation = layout.options.activation,
                 .residual_activation = layout.options.residual_activation};
    const OrderedDepth depth = describe_sources(fixed, plan, shape.window);
    const Grid grid{dim3(fixed.shares.blocks()), threads, lay_out_memory(fixed, plan.hardware)};
    need(!plan.hardware.hopper || copied_bytes(fixed, plan.hardware) <= most_bytes_on_hopper,
         "less work, since Hopper's own kernels are then quicker");
    const KernelFunction<Params> kernel = kernel_of(plan.dtype, warp_filters);
    need(prepare_kernel(plan.hardware, kernel, threads, grid.shared_bytes) > 0, "more shared memory");

    const PackedWeights weights(plan, std::int64_t{fixed.rounds} * fixed.weight_round_bytes + fixed.bias_bytes,
                                weight_maps(plan, shape, depth.weights, warp_filters, filters));
    fixed.depth = plan.upload(depth.entries);
    fixed.weights_are_constant = weights.are_constant();
    return [=, work = MaskWork(plan), images = ConvImages(plan, shape)](const Run& run) {
        Params params = fixed;
        const ConvSources sources = images.get(run);
        for (int index = 0; index < params.source_count; ++index) {
            Source& source = params.sources[index];
            source.rows = sources.images[index];
            source.has_whole_vectors &= reinterpret_cast<std::uintptr_t>(source.rows.data) % vector_bytes == 0;
        }
        params.weights = weights.get(run);
        params.changes = work.begin(run).changes;
        params.output = rows_of(run.output());
        params.residual = residual ? rows_of(run.inputs[*residual]) : PixelRows{};
        start(run, kernel, grid, params);
    };
}

} // namespace convoy::cuda
