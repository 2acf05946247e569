#include "cuda/ops/separable/separable_params.hpp"
#include "cuda/plans.hpp"
#include "cuda/sparse/pixel_work.hpp"
#include "cuda/weights/packed_weights.hpp"

#include <convoy/ops/separable_conv2d.hpp>

#include <algorithm>

namespace convoy::cuda::separable {
namespace {

/// More would overflow the offsets in the packed constants, long after the shared memory is full.
constexpr std::int64_t most_channels = 4096;

/// A block's threads and shared memory.
struct BlockLayout {
    BlockLayout(const SeparableShape& shape, TileHalo halo, int block_threads, int batch_quads)
        : threads(block_threads), quads(batch_quads),
          hidden_at(quads *
                    std::max(shape.steps() * halo.step_bytes(), shape.filter_groups() * SeparableParams::quad_bytes)),
          sums_at(hidden_at + quads * shape.slabs() * SeparableParams::quad_bytes),
          constants_at(sums_at + quads * SeparableParams::quad_pixels * int{sizeof(std::uint32_t)}),
          bytes(constants_at + threads / 32 * shape.slab_bytes()) {}

    int threads, quads, hidden_at, sums_at, constants_at, bytes;
    int resident = 0; ///< Blocks on a multiprocessor.
};

/// Two blocks on a multiprocessor hide each other's waits. Each takes as many quads at once as fit.
BlockLayout choose_layout(const Hardware& hardware, const SeparableShape& shape, TileHalo halo, std::int64_t tiles) {
    const auto kernel = separable_kernel(shape.dtype, halo);
    const std::int64_t each = divide_up<std::int64_t>(tiles, quad_tiles * std::int64_t{hardware.multiprocessors});
    const auto largest = [&](int threads, int blocks) {
        const auto most = std::min<std::int64_t>(divide_up<std::int64_t>(each, blocks), SeparableParams::max_quads);
        for (auto quads = static_cast<int>(most); quads > 0; --quads) {
            BlockLayout layout(shape, halo, threads, quads);
            layout.resident = prepare_kernel(hardware, kernel, threads, layout.bytes);
            if (layout.resident >= blocks) {
                return layout;
            }
        }
        return BlockLayout(shape, halo, 0, 0);
    };
    const BlockLayout two = largest(256, 2), one = largest(SeparableParams::max_threads, 1);
    // With a quad or so for each block, one large block spreads the quads evenly and finishes each sooner.
    if (one.resident > 0 &&
        (two.resident == 0 || (two.quads == 1 && shape.slabs() > 4 && (shape.expands || each == 1)))) {
        return one;
    }
    return two.resident > 0 ? two : largest(256, 1);
}

/// The layout that `SeparableShape` describes.
std::vector<WeightMap> separable_maps(Descs inputs, const SeparableConv2dOperands& operands,
                                      const SeparableShape& shape) {
    constexpr std::size_t expansion = 1;
    constexpr std::int64_t fragment = SeparableShape::fragment_bytes / 2, pair_bytes = SeparableShape::pair_bytes;
    const std::size_t depthwise = operands.depthwise_index(), projection = operands.projection_index();
    const auto axis = [&](std::size_t input, std::size_t index, std::initializer_list<Digit> digits) {
        return scattered_axis(inputs[input].shape[index], inputs[input].strides[index], digits);
    };
    const auto hidden_floats = [&](std::int64_t stride) {
        return scattered_axis(shape.hidden, stride, {{8, 2}, {2, 1}, {shape.slabs(), shape.slab_bytes() / 4}});
    };
    std::vector<WeightMap> maps{
        bias_map(inputs, shape.expands ? std::optional(expansion + 1) : std::nullopt, shape.pairs_at(),
                 hidden_floats(1)),
        bias_map(inputs, depthwise + 1, shape.pairs_at() + pair_bytes, hidden_floats(1)),
        {.input = depthwise,
         .offset = shape.pairs_at() + 2 * pair_bytes,
         .format = {.dtype = shape.dtype, .widens = true},
         .rows = taps_axis(inputs[depthwise], pair_bytes / 4),
         .columns = hidden_floats(inputs[depthwise].strides[0])},
        // The filters are permuted so that a lane ends with 4 adjacent ones.
        {.input = projection,
         .offset = shape.projection_at(),
         .format = {.dtype = shape.dtype},
         .rows = axis(projection, 0, {{2, 32}, {2, 4}, {4, 64}, {shape.filter_groups(), shape.slabs() * fragment}}),
         .columns = axis(projection, 1, {{2, 1}, {4, 8}, {2, 2}, {shape.slabs(), fragment}})},
        bias_map(inputs, projection + 1, shape.biases_at(),
                 scattered_axis(shape.filters, 1, {{16, 1}, {shape.filter_groups(), 16}}))};
    if (shape.expands) {
        maps.push_back({.input = expansion,
                        .format = {.dtype = shape.dtype},
                        .rows = axis(expansion, 0, {{8, 32}, {2, 2}, {shape.slabs(), shape.slab_bytes() / 2}}),
                        .columns = axis(expansion, 1, {{2, 1}, {4, 8}, {2, 4}, {shape.steps(), fragment}})});
    }
    return maps;
}

void need_suitable(const Planner& plan, const SeparableShape& shape, const Window& window) {
    const Problem& problem = plan.problem;
    const auto& op = problem.as<SeparableConv2d>();
    const auto& [rows, columns] = window;
    need(size_of(plan.dtype) == 2, "a 16-bit type");
    plan.need_tensor_cores();
    need(rows.taps == columns.taps && rows.stride == columns.stride && rows.dilation == 1 && columns.dilation == 1 &&
             separable_kernel(shape.dtype, {rows.taps, rows.stride}) != nullptr,
         "a 3x3 window at stride 1 or 2, or a 5x5 one at stride 1");
    need((shape.channels | shape.hidden | shape.filters) % 8 == 0 &&
             std::max({shape.channels, shape.hidden, shape.filters}) <= most_channels,
         "multiples of 8 channels, up to ", most_channels);
    need(shape.hidden * shape.filters <= 64 << 10, "a smaller projection, since every four tiles read it anew");
    const SeparableConv2dOptions& options = op.options();
    for (const Activation& activation : {options.expansion_activation, options.depthwise_activation, options.activation,
                                         options.residual_activation}) {
        need(has_activation(ActivationSet::quick, activation), "common activations");
    }
    need(has_numbered_pixels(problem.outputs[0]) &&
             (!op.operands().residual || has_numbered_pixels(problem.inputs[op.operands().residual_index()])),
         "a channels-last output and residual");
    need_countable_pixels(problem.inputs[0]);
    need_countable_pixels(problem.outputs[0]);
    // A tile's position in the mask is counted in 32 bits.
    need(mask_desc(problem.outputs[0].shape).elements() <= max_pixels / 8, "fewer pixels");
}

} // namespace

Enqueue plan_block(Planner& plan) {
    const Problem& problem = plan.problem;
    const auto& op = problem.as<SeparableConv2d>();
    const SeparableConv2dOperands operands = op.operands();
    const Window window = op.window(problem.inputs);
    const ImageSize output = size_of_image(problem.outputs[0].shape);
    const SeparableShape shape{.dtype = plan.dtype,
                               .channels = size_of_image(problem.inputs[0].shape).channels,
                               .hidden = static_cast<std::int32_t>(problem.inputs[operands.depthwise_index()].shape[0]),
                               .filters = output.channels,
                               .taps = window.rows.taps,
                               .expands = operands.expansion};
    need_suitable(plan, shape, window);
    const TileHalo halo{window.rows.taps, window.rows.stride};
    const BlockLayout layout =
        choose_layout(plan.hardware, shape, halo, tile_grid(output, tile_side, tile_side).pixels());
    need(layout.resident > 0, "more shared memory for four tiles");

    const std::int32_t resident = plan.hardware.multiprocessors * layout.resident;
    const TileListing<tile_side> work(plan, resident * quad_tiles);
    const PackedWeights weights(plan, shape.bytes(), separable_maps(problem.inputs, operands, shape));
    const SeparableParams fixed{.window = window,
                                .expansion_activation = op.options().expansion_activation,
                                .depthwise_activation = op.options().depthwise_activation,
                                .activation = op.options().activation,
                                .residual_activation = op.options().residual_activation,
                                .packed_by_this_run = !weights.are_constant(),
                                .shape = shape,
                                .steps = shape.steps(),
                                .slab_bytes = shape.slab_bytes(),
                                .pairs_at = shape.pairs_at(),
                                .projection_at = shape.projection_at(),
                                .biases_at = shape.biases_at(),
                                .slabs = Divisor(shape.slabs()),
                                .filter_groups = Divisor(shape.filter_groups()),
                                .blocks = Divisor(blocks_for(work.tile_count(), quad_tiles, resident)),
                                .batch_tiles = layout.quads * quad_tiles,
                                .hidden_at = layout.hidden_at,
                                .sums_at = layout.sums_at,
                                .constants_at = layout.constants_at};
    return [=, input = AlignedImage(plan, 0, AlignedImage::Address::aligned)](const Run& run) {
        SeparableParams params = fixed;
        params.packed = weights.get(run);
        params.input = input.get(run).rows;
        params.output = rows_of(run.output());
        params.is_aligned = view_of(run.output()).aligned;
        if (operands.residual) {
            params.residual = rows_of(run.inputs[operands.residual_index()]);
            params.is_aligned &= view_of(run.inputs[operands.residual_index()]).aligned;
        }
        const auto [stacks, list] = work.begin(run);
        params.list = list;
        params.changes = stacks.changes;
        start(run, separable_kernel(shape.dtype, halo),
              {dim3(params.blocks.value()), dim3(layout.threads), layout.bytes}, params);
    };
}

} // namespace convoy::cuda::separable
