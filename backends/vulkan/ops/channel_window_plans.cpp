// Plans for shaders/images/channel_windows.comp.

#include "reference/images/builders.hpp"
#include "vulkan/ops/packed_weight.hpp"
#include "vulkan/ops/plans.hpp"
#include "vulkan/ops/tile_work.hpp"

#include <convoy/ops/pool2d.hpp>

namespace convoy::vulkan {
namespace {

/// A thread takes more pixels of a larger image, for which it loads the weights once. The batch plays no part.
TileShape tile_for(const Problem& problem, const Window& window) {
    const ImageSize size = size_of_image(problem.outputs[0].shape);
    const std::int32_t octets = divide_up(size.channels, 8), lanes = divide_up(octets, divide_up(octets, 16));
    const std::int64_t area = std::int64_t{size.height} * size.width;
    const std::int32_t passes = area < 1024 || window.columns.taps > 7 ? 1 : 2;
    return {problem, window, passes * (group_threads / lanes), 0, lanes};
}

class ChannelWindowPlan final : public VulkanPlan {
public:
    /// Without a convolution it pools.
    ChannelWindowPlan(Device& device, const Problem& problem, const TiledOp& op, const std::optional<ConvLayout>& conv)
        : VulkanPlan(device, problem), conv_(conv),
          work_(*this, problem, op, tile_for(problem, op.window), {"channel_windows", {!conv}}) {
        if (!conv) {
            keep_constants(problem);
            return;
        }
        const DType type = problem.outputs[0].dtype;
        WeightLayout layout{type, type, 1, round_up(conv->groups, 8)};
        for (std::int32_t tap = 0; tap < op.window.rows.taps * op.window.columns.taps; ++tap) {
            layout.terms.push_back({0, tap});
        }
        weight_.emplace(*this, problem, conv->operands.weight_index(), layout);
    }

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const void* weights = weight_ ? weight_->address(commands, arguments) : nullptr;
        const bool has_bias = conv_ && conv_->operands.bias;
        work_.begin(commands, arguments, conv_ ? conv_->epilogue(inputs) : ConvEpilogue(),
                    has_bias ? channel_view_of(inputs[conv_->operands.bias_index()]) : ImageView())
            << view_of(inputs[0]) << weights;
        work_.end(commands, arguments);
    }

    std::optional<ConvLayout> conv_;
    TileWork work_;
    std::optional<PackedWeight> weight_;
};

Offer offer(Device& device, const Problem& problem, const TiledOp& op, const std::optional<ConvLayout>& conv) {
    if (std::string reason = why_not_tiled(problem, op.window); !reason.empty()) {
        return Offer::decline(std::move(reason));
    }
    if (!has_octets(problem.inputs[0]) || (conv && conv->operands.residual && !has_octets(problem.inputs.back()))) {
        return Offer::decline("needs images whose pixels are aligned");
    }
    if (op.window.columns.taps > 15 || problem.outputs[0].shape[1] > 8 * most_groups) {
        return Offer::decline("its windows are too wide, or it has too many channels");
    }
    return std::make_shared<ChannelWindowPlan>(device, problem, op, conv);
}

Offer offer_depthwise(Device& device, const Problem& problem) {
    const ConvLayout conv(problem);
    if (conv.group_inputs != 1 || conv.group_filters != 1 || conv.operands.images != 1) {
        return Offer::decline("needs one image, and one filter for each channel");
    }
    return offer(device, problem, tiled_op_of(conv, {{}}), conv);
}

Offer offer_pool(Device& device, const Problem& problem) {
    const Pool2d& pool = problem.as<Pool2d>();
    if (pool.options().kind != PoolKind::max || problem.outputs[0].dtype != DType::float16) {
        return Offer::decline("takes the maxima of float16");
    }
    return offer(device, problem, {pool.window(problem.inputs)}, std::nullopt);
}

} // namespace

std::vector<Kernel> channel_window_kernels() {
    return {{Conv2d::op_name, "octets", offer_depthwise}, {Pool2d::op_name, "octets", offer_pool}};
}

} // namespace convoy::vulkan
