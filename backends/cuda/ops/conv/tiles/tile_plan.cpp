#include "cuda/offers.hpp"

#include "cuda/gemm/tiled_weights.hpp"
#include "cuda/ops/conv/tiles/halo_layout.hpp"
#include "cuda/runtime/aligned_image.hpp"
#include "cuda/sparse/pixel_work.hpp"
#include "reference/images/builders.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <bit>

namespace convoy::cuda {
namespace {

constexpr std::int32_t max_filters = 64;

/// A kernel, and how its block shares out the shared memory.
struct Block {
    const void* kernel;
    std::int32_t filters, warpgroups, stages, shared_bytes;
};

std::int32_t weight_bytes(const HaloLayout& halo, std::int32_t filters) {
    return static_cast<std::int32_t>(halo.depth.size()) * filters * vector_bytes + filters * int{sizeof(float)};
}

std::optional<Block> fit_block([[maybe_unused]] const Hardware& hardware, [[maybe_unused]] DType dtype,
                               [[maybe_unused]] std::int32_t channels, [[maybe_unused]] const HaloLayout& halo) {
#ifdef CONVOY_WITH_HOPPER
    const auto filters = static_cast<std::int32_t>(std::bit_ceil(std::max<std::uint32_t>(channels, 16)));
    const void* kernel = tile_conv_kernel(dtype, filters);
    const auto fixed_bytes = weight_bytes(halo, filters) + halo.params.table_bytes;
    for (std::int32_t warpgroups = max_warpgroups(filters, static_cast<int>(size_of(dtype))); warpgroups >= 2;
         --warpgroups) {
        for (std::int32_t stages = 2; stages >= 1; --stages) {
            const std::int32_t bytes = fixed_bytes + warpgroups * stages * halo.params.bytes;
            if (prepare_kernel(hardware, kernel, warpgroups * warpgroup_threads, bytes) > 0) {
                return Block{kernel, filters, warpgroups, stages, bytes};
            }
        }
    }
#endif
    return std::nullopt;
}

/// The weights as [vector of the depth][column of the product], and after them the biases. Of each 8 columns a lane
/// holds two, so the filters are permuted to give it `run_filters` adjacent ones.
std::vector<WeightMap> tile_maps(Descs inputs, const Conv2dOperands& operands, std::span<const WeightVector> depth,
                                 std::int32_t columns) {
    const DType dtype = inputs[0].dtype;
    const TensorDesc& weight = inputs[operands.weight_index()];
    const std::int64_t filters = weight.shape[0], values = vector_bytes / size_of(dtype);
    const std::int64_t run = run_filters(columns, static_cast<int>(size_of(dtype)));
    WeightMap weights{
        .input = operands.weight_index(),
        .format = {.dtype = dtype, .rounds_to_tf32 = dtype == DType::float32},
        .rows = scattered_axis(
            filters, weight.strides[0],
            {{2, values}, {run / 2, 8 * values}, {4, 2 * values}, {columns / (4 * run), 4 * run * values}})};
    const WeightOrder order = filters_as_given(weight);
    for (std::int64_t index = 0; index < std::ssize(depth); ++index) {
        append_vector(weights.columns, order, depth[index], dtype, index * columns * values);
    }
    // A lane reads four of its biases at once.
    MapAxis biases = scattered_axis(filters, 1, {{4, 1}, {run / 4, 16}, {4, 4}, {columns / (4 * run), 4 * run}});
    return {std::move(weights),
            bias_map(inputs, bias_index_of(operands), std::ssize(depth) * columns * vector_bytes, std::move(biases))};
}

class TileConvPlan final : public CudaPlan {
public:
    TileConvPlan(Device& device, const Problem& problem, std::vector<ChannelVector> vectors, const HaloLayout& halo,
                 const Block& block)
        : CudaPlan(device, problem), layout_(problem), work_(*this, problem), vectors_(std::move(vectors)),
          tables_(upload_table(device, halo.tables)), block_(block) {
        const Conv2dOperands& operands = layout_.operands;
        for (std::size_t image = 0; image < operands.images; ++image) {
            keep_constant(problem, image);
            images_.emplace_back(*this, problem.inputs[image]);
        }
        if (operands.residual) {
            keep_constant(problem, operands.residual_index());
        }
        params_.weight_bytes = weight_bytes(halo, block.filters);
        weights_ = {*this, problem, params_.weight_bytes,
                    tile_maps(problem.inputs, operands, halo.depth, block.filters)};

        params_.window = layout_.window;
        params_.halo = halo.params;
        params_.halo.tables = tables_.data<std::int32_t>();
        params_.blocks = Divisor(std::min(work_.tile_count(), hardware_of(device).multiprocessors));
        params_.stages = block.stages;
        params_.weights_are_constant = weights_.are_constant();
        params_.steps = static_cast<std::int32_t>(halo.low_descriptors.size());
        params_.high_descriptor = halo.high_descriptor;
        std::ranges::copy(halo.low_descriptors, params_.low_descriptors);
    }

private:
    void run(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const override {
        TileConvParams params = params_;
        const auto element_bytes = static_cast<std::int32_t>(size_of(inputs[0].dtype()));
        PixelRows rows{};
        for (std::size_t index = 0; index < vectors_.size(); ++index) {
            const ChannelVector& vector = vectors_[index];
            if (vector.image_channel == 0) {
                rows = images_[vector.image].get(launch, inputs[vector.image], arguments).rows;
            }
            HaloVector& bound = params.halo.vectors[index];
            bound.first = rows.data + std::ptrdiff_t{vector.image_channel} * element_bytes;
            bound.pixel_bytes = rows.pixel_bytes;
            bound.bytes = vector.count * element_bytes;
        }
        params.weights = reinterpret_cast<const char*>(weights_.get(launch, inputs, arguments));
        params.epilogue = layout_.epilogue(inputs);
        const auto [stacks, list] = work_.begin(launch, arguments);
        params.target = {list, view_of(arguments.outputs[0]), stacks.changes.output};
        params.has_whole_pixels = params.target.view.aligned && layout_.group_filters == block_.filters;
        start_kernel(launch, block_.kernel, params.blocks.value(), block_.warpgroups * warpgroup_threads,
                     block_.shared_bytes, &params);
    }

    ConvLayout layout_;
    TileListing<tile_side> work_;
    std::vector<ChannelVector> vectors_;
    std::vector<AlignedImage> images_;
    Tensor tables_;
    Block block_;
    PackedWeights weights_;
    TileConvParams params_{};
};

std::optional<std::string> why_no_tiles(const Hardware& hardware, const Problem& problem, const ConvLayout& layout) {
    const DType dtype = problem.inputs[0].dtype;
    if (!hardware.hopper || problem.options.mode == Mode::exact || dtype == DType::float64 ||
        (dtype == DType::float32 && !problem.options.allow_tf32)) {
        return "needs Hopper, fast mode, and a 16-bit type or TF32";
    }
    if (layout.groups > 1 || layout.group_filters > max_filters) {
        return text("has groups, or more than ", max_filters, " filters");
    }
    if (layout.window.rows.taps * std::int64_t{layout.window.columns.taps} == 1 || !has_compact_halo(layout.window)) {
        return "its windows share no pixels, or are too large";
    }
    if (problem.outputs[0].elements() == 0 || problem.inputs[0].elements() == 0) {
        return "an image is empty";
    }
    const auto reason = too_many_pixels(problem.inputs[0]);
    return reason ? reason : too_many_pixels(problem.outputs[0]);
}

} // namespace

Offer offer_tile_conv(Device& device, const Problem& problem) {
    const ConvLayout layout(problem);
    const DType dtype = problem.inputs[0].dtype;
    if (const auto reason = why_no_tiles(hardware_of(device), problem, layout)) {
        return Offer::decline(*reason);
    }
    std::vector<std::int32_t> image_channels;
    for (std::size_t image = 0; image < layout.operands.images; ++image) {
        image_channels.push_back(size_of_image(problem.inputs[image].shape).channels);
    }
    std::vector<ChannelVector> vectors = channel_vectors(image_channels, dtype);
    if (std::ssize(vectors) > HaloParams::max_vectors ||
        std::ssize(vectors) * layout.window.rows.taps * layout.window.columns.taps > 2 * TileConvParams::max_steps) {
        return Offer::decline("too many taps and channels");
    }
    const HaloLayout halo(layout.window, vectors);
    const std::optional<Block> block = fit_block(hardware_of(device), dtype, layout.group_filters, halo);
    if (!block) {
        return Offer::decline("its weights and halos do not fit in shared memory");
    }
    return std::make_shared<TileConvPlan>(device, problem, std::move(vectors), halo, *block);
}

} // namespace convoy::cuda
