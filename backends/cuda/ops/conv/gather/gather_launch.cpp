#include "cuda/ops/conv/gather/gather_launch.hpp"

#include "cuda/epilogue/activation_set.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::cuda::gather {
namespace {

/// Of a layer's pixels, few frames recompute more.
constexpr double usual_share = 0.25;

TapAxis tap_axis(const WindowAxis& axis, std::int32_t bits) {
    return {axis.input, axis.stride, axis.padding, axis.taps, Divisor(axis.dilation), bits};
}

int shared_bytes(const Hardware& hardware) { return hardware.shared_bytes_per_block - most_static_bytes; }

} // namespace

Params start_params(const Planner& plan, const Window& window, const Epilogue& epilogue, int warp_filters) {
    const TensorDesc& output = plan.problem.outputs[0];
    const ImageSize size = size_of_image(output.shape);
    need(tap_count(window) <= max_taps && size.channels <= consumer_warps * warp_filters, "up to ", max_taps,
         " taps and ", consumer_warps * warp_filters, " filters");
    need(has_activation(ActivationSet::inlined, epilogue.activation) &&
             has_activation(ActivationSet::rectifiers, epilogue.residual_activation),
         "a common activation");
    need(has_aligned_pixels(output) &&
             (!epilogue.residual || has_aligned_pixels(plan.problem.inputs[*epilogue.residual])),
         "an output and a residual whose pixels are a multiple of 16 bytes apart");
    const std::int32_t filters = round_up(size.channels, warp_filters);
    Params p{.shares = PixelShares(size, plan.is_sparse, plan.hardware.multiprocessors),
             .down = tap_axis(window.rows, window.columns.taps),
             .across = tap_axis(window.columns, 1),
             .team_warps = Divisor(filters / warp_filters),
             .weight_round_bytes = filters * round_bytes,
             .bias_bytes = filters * static_cast<std::int32_t>(sizeof(float)),
             .activation = epilogue.activation,
             .residual_activation = epilogue.residual_activation};
    for (std::int32_t row = 0; row < p.down.taps; ++row) {
        p.first_column_taps |= 1U << row * p.across.taps;
    }
    return p;
}

std::vector<DepthEntry> add_source(Params& p, const TensorDesc& image, const Window& window, Upsampling upsampling) {
    const auto& [down, across] = window;
    const ImageSize size = size_of_image(image.shape);
    need(image.elements() > 0, "images that are not empty");
    need(upsampling.is_identity() || (tap_count(window) == 1 && down.padding == 0 && across.padding == 0),
         "a window of one tap to upsample");
    const std::int64_t margin = (input_extent(down, down.output) + down.padding) * size.width +
                                input_extent(across, across.output) + across.padding;
    need(size.pixels() + margin <= INT32_MAX, "a smaller window, stride or padding");

    std::vector<DepthEntry> taps;
    for (std::int32_t tap = 0; tap < tap_count(window); ++tap) {
        const std::int64_t row = tap / across.taps, column = tap % across.taps;
        const std::int64_t pixel = row * down.dilation * size.width + column * across.dilation;
        taps.push_back({static_cast<std::uint32_t>(pixel), 1U << tap, vector_bytes, p.source_count});
    }
    p.sources[p.source_count++] = {.height = size.height,
                                   .width = size.width,
                                   .row_repeats = Divisor(upsampling.rows),
                                   .column_repeats = Divisor(upsampling.columns)};
    return taps;
}

std::vector<WeightMap> weight_maps(const Planner& plan, const Params& p, const GemmShape& shape,
                                   std::span<const WeightVector> depth) {
    const Descs inputs = plan.problem.inputs;
    const int filters = p.weight_round_bytes / round_bytes;
    const std::int64_t values = vector_bytes / size_of(plan.dtype), octet = 8 * values * round_vectors;
    const std::int64_t run = run_filters(filters / p.team_warps.value(), static_cast<int>(size_of(plan.dtype)));
    WeightMap weights{.input = shape.weight,
                      .format = {.dtype = plan.dtype, .rounds_to_tf32 = plan.dtype == DType::float32},
                      .rows = scattered_axis(
                          shape.group_filters, inputs[shape.weight].strides[0],
                          {{2, values}, {run / 2, octet}, {4, 2 * values}, {filters / (4 * run), run / 2 * octet}})};
    for (std::int64_t index = 0; index < std::ssize(depth); ++index) {
        append_vector(weights.columns, shape.weight_order, depth[index], plan.dtype,
                      index / round_vectors * (filters / 8) * octet + index % round_vectors * 8 * values);
    }
    return {std::move(weights),
            bias_map(inputs, shape.bias, p.weight_bytes(), scattered_axis(shape.group_filters, 1, {{filters, 1}}))};
}

int lay_out_tables(Params& p, const Hardware& hardware) {
    constexpr int most_segment_pixels = 2048;
    const int place_bytes = p.source_count * int{sizeof(WindowPlace)};
    const int pixel_bytes = place_bytes + int{sizeof(OutputPixel) + sizeof(PixelShares::Signpost)};
    const std::int64_t block_pixels = divide_up<std::int64_t>(p.shares.size.pixels(), p.shares.blocks());
    const int pixels =
        std::min({most_segment_pixels, shared_bytes(hardware) / 6 / pixel_bytes / warp_pixels * warp_pixels,
                  round_up(static_cast<int>(block_pixels), warp_pixels)});
    p.segment_pixels = pixels;
    p.batch_pixels = std::min(consumer_warps / p.team_warps.value() * warp_pixels, pixels);

    // The copying warps read places and entries ahead.
    int free_bytes = shared_bytes(hardware);
    const auto take = [&](std::size_t bytes) { return free_bytes -= static_cast<int>(bytes); };
    p.places_at = take(std::size_t{1} * pixels * place_bytes + warp_pixels * sizeof(WindowPlace));
    p.signposts_at = take(pixels * sizeof(PixelShares::Signpost));
    p.outputs_at = take(pixels * sizeof(OutputPixel));
    p.depth_at = take(p.depth_bytes + sizeof(DepthEntry) * round_vectors * (rounds_at_once - 1));
    return p.biases_at = take(p.bias_bytes);
}

GatherLaunch::GatherLaunch(Planner& plan, Params fixed, KernelFunction<Params> kernel, const Epilogue& epilogue,
                           const std::vector<DepthEntry>& depth, const std::vector<WeightMap>& weights)
    : fixed_(fixed), kernel_(kernel), residual_(epilogue.residual),
      weights_(plan, fixed.weight_bytes() + fixed.bias_bytes, weights), masks_(plan) {
    need(prepare_kernel(plan.hardware, kernel, threads, shared_bytes(plan.hardware)) > 0, "more shared memory");
    fixed_.segment_pixels -= fixed.segment_pixels % fixed.batch_pixels;
    fixed_.depth = plan.upload(depth);
    fixed_.weights_are_constant = weights_.are_constant();
}

void GatherLaunch::operator()(const Run& run, const PixelRows* sources) const {
    Params p = fixed_;
    for (int index = 0; index < p.source_count; ++index) {
        p.sources[index].rows = sources[index];
        if (reinterpret_cast<std::uintptr_t>(sources[index].data) % vector_bytes != 0) {
            p.copies = Copies::unaligned;
        }
    }
    // A block fills a multiprocessor, so calls that run side by side have to divide those.
    const bool is_sparse = run.arguments.changes.has_value();
    p.shares =
        PixelShares(p.shares.size, is_sparse, divide_up(run.hardware.multiprocessors, run.sharing.calls_at_once));
    p.likely_blocks =
        blocks_for(std::llround(double(p.shares.size.pixels()) * (is_sparse ? usual_share : 1)), PixelShares::multiple);
    p.weights = weights_.get(run);
    p.changes = masks_.begin(run).changes;
    p.output = rows_of(run.output());
    p.residual = residual_ ? rows_of(run.inputs[*residual_]) : PixelRows{};
    start(run, kernel_, {dim3(p.shares.blocks()), threads, shared_bytes(run.hardware)}, p);
}

} // namespace convoy::cuda::gather
