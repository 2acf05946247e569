#include "cuda/epilogue/activation_set.hpp"
#include "cuda/ops/conv/gather/gather_launch.hpp"
#include "cuda/plans.hpp"

#include <convoy/ops/separable_conv2d.hpp>

#include <algorithm>

namespace convoy::cuda {
namespace gather {
namespace {

constexpr int values = vector_bytes / 2, round_channels = round_vectors * values;

/// They follow the projection's biases.
void append_depthwise_maps(std::vector<WeightMap>& maps, const Planner& plan, const Params& p, std::size_t input,
                           std::int64_t offset) {
    const TensorDesc& weight = plan.problem.inputs[input];
    const auto channels = [&](std::int64_t stride) {
        return scattered_axis(p.depthwise.channels, stride,
                              {{round_channels, 1}, {p.rounds, std::int64_t{separable_taps + 1} * round_channels}});
    };
    MapAxis taps = taps_axis(weight, round_channels);
    const MapAxis padding = scattered_axis(0, 0, {{separable_taps, round_channels}});
    taps.insert(taps.end(), padding.begin() + std::ssize(taps), padding.end());
    maps.push_back(bias_map(plan.problem.inputs, input + 1, offset, channels(1)));
    maps.push_back({.input = input,
                    .offset = offset + round_channels * std::int64_t{sizeof(float)},
                    .format = {.dtype = plan.dtype, .widens = true},
                    .rows = std::move(taps),
                    .columns = channels(weight.strides[0])});
}

/// The weights stay, and each of two stages holds all channels of a batch.
void lay_out_stages(Params& p, int free_bytes) {
    const int teams =
        std::min(p.batch_pixels / warp_pixels, (free_bytes - p.weight_bytes()) / (2 * p.rounds * tile_round_bytes));
    need(teams > 0, "more shared memory for its weights");
    p.batch_pixels = teams * warp_pixels;
    p.weight_rounds = p.rounds;
    p.ring_at = p.weight_bytes();
    p.stage_bytes = teams * p.rounds * tile_round_bytes;
    std::ranges::fill(p.stage_rounds, static_cast<std::uint16_t>(p.rounds));
}

} // namespace
} // namespace gather

Enqueue plan_gather_separable(Planner& plan) {
    using namespace gather;
    const Problem& problem = plan.problem;
    const auto& op = problem.as<SeparableConv2d>();
    const SeparableConv2dOperands operands = op.operands();
    const SeparableConv2dOptions& options = op.options();
    const std::int32_t channels = size_of_image(problem.inputs[0].shape).channels;
    need(plan.is_sparse && !operands.expansion, "a sparse call without an expansion");
    need(size_of(plan.dtype) == 2 && channels % values == 0 && channels <= 1 << 12,
         "a 16-bit type, and a multiple of 8 channels up to 4096");
    need(has_activation(ActivationSet::inlined, options.depthwise_activation), "a common activation");
    plan.need_tensor_cores();
    need_countable_pixels(problem.inputs[0]);
    need_countable_pixels(problem.outputs[0]);

    const Window window = op.window(problem.inputs);
    need(tap_count(window) <= separable_taps, "up to ", separable_taps, " taps, since tiles are quicker for more");
    const Epilogue epilogue{options.activation, options.residual_activation,
                            operands.residual ? std::optional(operands.residual_index()) : std::nullopt};
    Params fixed = start_params(plan, window, epilogue, separable_filters);
    std::vector<DepthEntry> taps = add_source(fixed, problem.inputs[0], window, {});
    taps.resize(separable_taps);
    fixed.rounds = divide_up(channels, round_channels);
    fixed.depth_bytes = static_cast<std::int32_t>(taps.size() * sizeof(DepthEntry));
    fixed.depthwise = {channels, Divisor(fixed.rounds), options.depthwise_activation};
    const std::int32_t own_bias_bytes = fixed.bias_bytes;
    fixed.bias_bytes += fixed.rounds * (separable_taps + 1) * round_channels * int{sizeof(float)};
    lay_out_stages(fixed, lay_out_tables(fixed, plan.hardware));
    fixed.depthwise.weights_at = fixed.biases_at + own_bias_bytes;

    std::vector<WeightVector> depth(std::size_t{round_vectors} * fixed.rounds);
    for (std::int32_t channel = 0; channel < channels; channel += values) {
        depth[channel / values] = {0, 0, channel, values};
    }
    const std::size_t projection = operands.projection_index();
    const GemmShape shape{.group_filters = fixed.shares.size.channels,
                          .weight = projection,
                          .bias = projection + 1,
                          .weight_order = filters_as_given(problem.inputs[projection])};
    std::vector<WeightMap> maps = weight_maps(plan, fixed, shape, depth);
    append_depthwise_maps(maps, plan, fixed, operands.depthwise_index(), fixed.weight_bytes() + own_bias_bytes);
    const GatherLaunch launch(plan, fixed, separable_kernel(plan.dtype), epilogue, taps, maps);
    return [launch, input = AlignedImage(plan, 0, AlignedImage::Address::aligned)](const Run& run) {
        const PixelRows rows = input.get(run).rows;
        launch(run, &rows);
    };
}

} // namespace convoy::cuda
