#include "cuda/gemm/conv_gemm.hpp"
#include "cuda/ops/conv/gather/gather_launch.hpp"
#include "cuda/plans.hpp"
#include "reference/conv/upsampled_builder.hpp"

#include <algorithm>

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

OrderedDepth add_sources(Params& p, const Planner& plan, const Window& window) {
    const auto value_bytes = static_cast<std::int32_t>(size_of(plan.dtype)), values = vector_bytes / value_bytes;
    OrderedDepth depth;
    std::int32_t first_channel = 0;
    for (const Upsampling& upsampling : upsampling_of(plan.problem)) {
        const TensorDesc& image = plan.problem.inputs[p.source_count];
        const ImageSize size = size_of_image(image.shape);
        const std::int32_t channels = size.channels;
        const std::int64_t pixel_bytes = has_aligned_pixels(image)
                                             ? image.pixel_stride() * value_bytes
                                             : aligned_pixels(nullptr, plan.dtype, size).rows.pixel_bytes;
        std::int32_t tap = 0;
        for (const DepthEntry& first : add_source(p, image, window, upsampling)) {
            need((first.offset + 1LL) * pixel_bytes <= UINT32_MAX, "a smaller window");
            const auto offset = static_cast<std::uint32_t>(first.offset * pixel_bytes);
            for (std::int32_t channel = 0; channel < channels; channel += values) {
                const std::int32_t count = std::min(values, channels - channel);
                depth.entries.push_back(
                    {offset + channel * value_bytes, first.tap_bit, count * value_bytes, first.source});
                depth.weights.push_back(
                    {tap / window.columns.taps, tap % window.columns.taps, first_channel + channel, count});
            }
            ++tap;
        }
        first_channel += channels;
    }
    p.copies = p.source_count == 1 && first_channel % values == 0 ? Copies::plain : Copies::aligned;
    p.rounds = divide_up(static_cast<std::int32_t>(depth.entries.size()), round_vectors);
    p.depth_bytes = p.rounds * round_vectors * int{sizeof(DepthEntry)};
    depth.entries.resize(std::size_t{round_vectors} * p.rounds);
    depth.weights.resize(depth.entries.size());
    return depth;
}

/// The weights stay if they leave the windows a third of the memory.
void lay_out_ring(Params& p, int free_bytes) {
    const int teams =
        std::min(p.batch_pixels / warp_pixels, (free_bytes / ring_stages - p.weight_round_bytes) / tile_round_bytes);
    need(teams > 0, "more shared memory for its weights");
    p.batch_pixels = teams * warp_pixels;

    const auto evened = [&](int most_rounds) { return divide_up(p.rounds, divide_up(p.rounds, most_rounds)); };
    const int window_bytes = teams * tile_round_bytes;
    const bool weights_fit = p.weight_bytes() + std::max(free_bytes / 3, ring_stages * window_bytes) <= free_bytes;
    p.weight_rounds = weights_fit ? p.rounds : evened(free_bytes / ring_stages / (p.weight_round_bytes + window_bytes));
    p.ring_at = p.weights_stay() ? p.weight_bytes() : ring_stages * p.weight_rounds * p.weight_round_bytes;
    p.stage_bytes = (free_bytes - p.ring_at) / ring_stages / 128 * 128;
    for (int busy = 1; busy <= teams; ++busy) {
        p.stage_rounds[busy] = static_cast<std::uint16_t>(
            p.weights_stay() ? evened(p.stage_bytes / (busy * tile_round_bytes)) : p.weight_rounds);
    }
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
    need_gemm(plan, MmaKind::warp, shape);
    need(plan.is_sparse || !plan.hardware.hopper,
         "a sparse call, since Hopper's own kernels are quicker for a dense one");
    need(shape.groups == 1 && layout.operands.images <= max_sources &&
             shape.group_inputs() * tap_count(shape.window) <= 1 << 16,
         "one group, up to ", max_sources, " images, and a shorter sum");
    const Epilogue epilogue{layout.options.activation, layout.options.residual_activation,
                            layout.operands.residual ? std::optional(layout.operands.residual_index()) : std::nullopt};
    const int warp_filters = shape.group_filters <= 16 ? 16 : 32;
    Params fixed = start_params(plan, shape.window, epilogue, warp_filters);
    const OrderedDepth depth = add_sources(fixed, plan, shape.window);
    lay_out_ring(fixed, lay_out_tables(fixed, plan.hardware));
    need(!plan.hardware.hopper || copied_bytes(fixed, plan.hardware) <= most_bytes_on_hopper,
         "less work, since Hopper's own kernels are then quicker");

    const GatherLaunch launch(plan, fixed, kernel_of(plan.dtype, warp_filters), epilogue, depth.entries,
                              weight_maps(plan, fixed, shape, depth.weights));
    return [launch, images = ConvImages(plan, shape)](const Run& run) {
        const ConvSources sources = images.get(run);
        launch(run, &sources.images[0]);
    };
}

} // namespace convoy::cuda
