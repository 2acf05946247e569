// Plans for shaders/conv/tiles.comp.

#include "reference/images/builders.hpp"
#include "vulkan/ops/packed_weight.hpp"
#include "vulkan/ops/pixel_work.hpp"
#include "vulkan/ops/plans.hpp"

namespace convoy::vulkan {
namespace {

enum class MmaPolicy { matrices, small_tiles, tiles };

/// A plain or a deformable convolution, in the terms that the tiled kernels need.
struct Convolution {
    explicit Convolution(const Problem& problem) : output(size_of_image(problem.outputs[0].shape)) {
        if (problem.op.name() == Conv2d::op_name) {
            take_from(plain.emplace(problem));
            window = plain->window;
            images = plain->operands.images;
            weight_index = plain->operands.weight_index();
            bias_index = plain->operands.bias ? std::optional(plain->operands.bias_index()) : std::nullopt;
        } else {
            take_from(deformable.emplace(problem));
            window = deformable->samples.window;
            weight_index = DeformConv2dOperands::weight_index;
            bias_index = deformable->bias_index;
        }
    }

    template <class Layout> void take_from(const Layout& layout) {
        groups = layout.groups;
        group_inputs = layout.group_inputs;
        group_filters = layout.group_filters;
    }

    std::optional<ConvLayout> plain;
    std::optional<DeformLayout> deformable;
    ImageSize output;
    Window window;
    std::int32_t groups = 1, group_inputs = 0, group_filters = 0;
    std::size_t images = 1, weight_index = 0;
    std::optional<std::size_t> bias_index;
};

struct Tile {
    std::int32_t pixels, quads; ///< A quad is four filters.
    std::int32_t thread_quads;  ///< Zero for cooperative matrices.

    std::int32_t step_quads() const { return thread_quads == 0 ? 8 : 4; }
    std::int32_t group_blocks(const Convolution& conv) const { return divide_up(conv.group_filters, 4 * quads); }

    /// An upper bound on the shared memory of the MMA policy and of the tile's own arrays.
    std::int64_t shared_bytes() const {
        const std::int64_t policy_bytes =
            thread_quads == 0 ? 64 * quads * 16 + pixels * 80 + 32 * (quads + 2) * 8
                              : 16 * std::max(4 * (pixels + 2) + 16 * quads, pixels / thread_quads * quads);
        return policy_bytes + pixels * 20 + 64;
    }
};

/// Chooses the widest tile that wastes few filters on padding.
Tile choose_tile(MmaPolicy policy, const Convolution& conv) {
    const std::int32_t filters = conv.group_filters;
    const std::int32_t quads = filters <= 16 ? 4 : round_up(filters, 64) * 7 <= round_up(filters, 32) * 8 ? 16 : 8;
    switch (policy) {
    case MmaPolicy::matrices: return {128, quads, 0};
    case MmaPolicy::small_tiles: return {64, 8, 1};
    case MmaPolicy::tiles: break;
    }
    return {quads == 16 ? 128 : 256, quads, quads == 4 ? 1 : 2};
}

/// The `Term` of the shader: up to four channels of one image at one tap.
struct Term {
    std::int32_t part = 0, channel = 0, count = 0, tap = 0;
};

/// The terms of the sum, padded to whole steps, and the layout of their weights.
struct Depth {
    Depth(const Problem& problem, const Convolution& conv, const Tile& tile)
        : layout{problem.inputs[0].dtype, DType::float32, conv.groups, 4 * tile.quads} {
        for (std::int32_t tap = 0; tap < conv.window.rows.taps * conv.window.columns.taps; ++tap) {
            for (std::int32_t part = 0, first = 0; part < static_cast<std::int32_t>(conv.images); ++part) {
                const std::int32_t channels = size_of_image(problem.inputs[part].shape).channels / conv.groups;
                for (std::int32_t channel = 0; channel < round_up(channels, 4); ++channel) {
                    if (channel % 4 == 0) {
                        terms.push_back({part, channel, std::min(channels - channel, 4), tap});
                    }
                    layout.terms.push_back(channel < channels ? WeightTerm{first + channel, tap} : WeightTerm());
                }
                first += channels;
            }
        }
        terms.resize(round_up<std::size_t>(terms.size(), tile.step_quads()));
        layout.terms.resize(4 * terms.size());
    }

    std::vector<Term> terms;
    WeightLayout layout;
};

Shader shader_for(const Problem& problem, const Convolution& conv, const Tile& tile) {
    const bool matrices = tile.thread_quads == 0;
    return {matrices ? "matrix_tiles" : "tiles",
            {conv.deformable ? 1 : 0, tile.pixels, tile.quads, static_cast<std::int32_t>(problem.inputs[0].dtype),
             tile.thread_quads},
            matrices ? 32U : 0U};
}

class TilePlan final : public VulkanPlan {
public:
    TilePlan(Device& device, const Problem& problem, const Convolution& conv, const Tile& tile, const Depth& depth)
        : VulkanPlan(device, problem), conv_(conv), tile_(tile), work_(*this, problem),
          terms_(upload_table(device, depth.terms)), steps_(std::ssize(depth.terms) / tile.step_quads()),
          pipeline_(pipeline(shader_for(problem, conv, tile))),
          weight_(*this, problem, conv.weight_index, depth.layout) {}

private:
    std::int32_t blocks() const { return conv_.groups * tile_.group_blocks(conv_); }

    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const void* packed = weight_.address(commands, arguments);
        const Target target = work_.begin(commands, inputs, arguments, {tile_.pixels, blocks()});
        commands.dispatch(pipeline_, target.grid)
            << target << conv_.window << terms_.data() << packed << steps_ << conv_.group_inputs << conv_.group_filters
            << tile_.group_blocks(conv_)
            << (conv_.bias_index ? channel_view_of(inputs[*conv_.bias_index]) : ImageView());
        if (conv_.plain) {
            commands << conv_.plain->epilogue(inputs) << SampleField();
        } else if (conv_.deformable) {
            commands << ConvEpilogue{conv_.deformable->activation} << conv_.deformable->field(inputs);
        }
        commands << joined_view_of(inputs, conv_.images);
    }

    Convolution conv_;
    Tile tile_;
    PixelWork work_;
    Tensor terms_;
    std::int64_t steps_;
    Pipeline pipeline_;
    PackedWeight weight_;
};

/// Whether large tiles would leave much of a GPU idle. A sparse call is assumed to compute a quarter of its pixels.
bool is_small(const Problem& problem, const Convolution& conv) {
    const Tile large = choose_tile(MmaPolicy::tiles, conv);
    const std::int64_t pixels = conv.output.pixels() / (problem.options.sparse ? 4 : 1);
    return pixels / large.pixels * conv.groups * large.group_blocks(conv) < 256;
}

template <MmaPolicy Chosen> Offer offer(Device& device, const Problem& problem) {
    const Hardware& hardware = gpu_of(device).hardware;
    const Convolution conv(problem);
    const Tile tile = choose_tile(Chosen, conv);
    const auto fits = [&](const Tile& each) {
        return each.shared_bytes() <= hardware.properties.limits.maxComputeSharedMemorySize;
    };
    if (Chosen == MmaPolicy::matrices &&
        (hardware.matrices != MatrixShape{16, 16, 32} || problem.inputs[0].dtype != DType::float16)) {
        return Offer::decline("needs float16, and cooperative matrices of 16x16 in subgroups of 32");
    }
    if (conv.groups > 1 && (conv.images > 1 || conv.group_inputs % 4 != 0 || conv.group_filters % 4 != 0)) {
        return Offer::decline("groups need one image, and multiples of 4 inputs and filters");
    }
    if (conv.deformable && conv.deformable->samples.groups > 1 && conv.deformable->samples.group_channels % 4 != 0) {
        return Offer::decline("offset groups need multiples of 4 channels");
    }
    if (Chosen == MmaPolicy::small_tiles && !is_small(problem, conv) && fits(choose_tile(MmaPolicy::tiles, conv))) {
        return Offer::decline("there is enough work for large tiles");
    }
    const std::int64_t blocks = std::int64_t{conv.groups} * tile.group_blocks(conv);
    const std::int64_t most_depth =
        std::int64_t{conv.window.rows.taps} * conv.window.columns.taps * (conv.group_inputs + 3 * conv.images) + 32;
    if (!fits(tile) || blocks > most_groups || most_depth * blocks * tile.quads * 16 > INT32_MAX) {
        return Offer::decline("too large for the device's limits");
    }
    // The batch decides between these two, and no other batch of this layer should have to wait for a compiler.
    for (const MmaPolicy policy : {MmaPolicy::small_tiles, MmaPolicy::tiles}) {
        if (const Tile other = choose_tile(policy, conv); Chosen != MmaPolicy::matrices && fits(other)) {
            gpu_of(device).pipelines.get(shader_for(problem, conv, other));
        }
    }
    return std::make_shared<TilePlan>(device, problem, conv, tile, Depth(problem, conv, tile));
}

} // namespace

std::vector<Kernel> tile_kernels() {
    std::vector<Kernel> kernels;
    for (const char* op : {Conv2d::op_name, DeformConv2d::op_name}) {
        kernels.push_back({op, "matrices", offer<MmaPolicy::matrices>});
        kernels.push_back({op, "small_tiles", offer<MmaPolicy::small_tiles>});
        kernels.push_back({op, "tiles", offer<MmaPolicy::tiles>});
    }
    return kernels;
}

} // namespace convoy::vulkan
