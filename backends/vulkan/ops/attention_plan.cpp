#include "reference/attention/attention_builder.hpp"
#include "vulkan/ops/plans.hpp"
#include "vulkan/runtime/vulkan_device.hpp"

namespace convoy::vulkan {
namespace {

/// How many quads of a head's channels a thread holds.
std::int32_t quads_for(std::int32_t channels) { return channels <= 32 ? 8 : 16; }

class AttentionPlan final : public VulkanPlan {
public:
    AttentionPlan(Device& device, const Problem& problem)
        : VulkanPlan(device, problem), builder_(device, problem), width_(quads_for(builder_.geometry().value_channels)),
          pipeline_(pipeline({"attention", {quads_for(builder_.geometry().key_channels), width_}})) {
        keep_constants(problem);
    }

private:
    void write(Commands& commands, const Inputs& inputs, const Arguments& arguments) const override {
        const AttentionTask task = builder_.bind(inputs, arguments);
        const std::int64_t tiles =
            task.all_heads() * divide_up(task.queries, group_threads) * divide_up(task.value_channels, 4 * width_);
        commands.dispatch(pipeline_, {tiles}) << tiles;
        for (const HeadMatrices& matrices :
             {task.output, task.query, task.key, task.value, task.biases[0], task.biases[1]}) {
            commands << matrices.values << matrices.outer_stride << matrices.inner_stride << matrices.head_stride
                     << matrices.row_stride << matrices.column_stride << matrices.sharing_heads;
        }
        commands << task.inner << task.heads << task.queries << task.keys << task.key_channels << task.value_channels
                 << task.bias_count << task.scale << task.zeroes_masked_rows;
    }

    AttentionBuilder builder_;
    std::int32_t width_;
    VkPipeline pipeline_;
};

} // namespace

Offer offer_attention(Device& device, const Problem& problem) {
    return std::make_shared<AttentionPlan>(device, problem);
}

} // namespace convoy::vulkan
