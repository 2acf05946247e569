#include "passes/separable_blocks.hpp"

#include "passes/own_kernels.hpp"

#include <convoy/ops/separable_conv2d.hpp>

namespace convoy::net {
namespace {

class BlockFuser {
public:
    BlockFuser(Program& program, Device& device, const Target& target, const PlanOptions& options)
        : program_(program), device_(device), target_(target), options_(options), uses_(program.use_counts()),
          producers_(uses_.size()) {}

    void run() {
        for (const Node& node : program_.nodes) {
            producers_[node.outputs[0].index] = &node;
        }
        // A projection that is taken is no longer a convolution, so it cannot be the next block's expansion as well.
        for (Node& node : program_.nodes) {
            const Node* depthwise = is_pointwise(node) ? sole_feeder(node) : nullptr;
            if (depthwise != nullptr && is_depthwise(*depthwise)) {
                const Node* expansion = sole_feeder(*depthwise);
                if (expansion == nullptr || !is_pointwise(*expansion) || !replace(node, *depthwise, expansion)) {
                    replace(node, *depthwise, nullptr);
                }
            }
        }
        program_.remove_dead_nodes();
    }

private:
    /// Of one image, with constant weights.
    const Conv2d* plain_conv(const Node& node) const {
        const auto* conv = node.op<Conv2d>();
        const bool is_plain = conv != nullptr && conv->operands().images == 1 && program_.constant(node.inputs[1]) &&
                              (!conv->operands().bias || program_.constant(node.inputs[2]));
        return is_plain ? conv : nullptr;
    }

    bool is_pointwise(const Node& node) const {
        const Conv2d* conv = plain_conv(node);
        if (conv == nullptr) {
            return false;
        }
        const Conv2dOptions& options = conv->options();
        const Shape& weight = program_.shape(node.inputs[1]);
        const auto [top, left, bottom, right] = options.padding;
        return weight[2] * weight[3] * options.groups * options.stride.height * options.stride.width == 1 &&
               (top | left | bottom | right) == 0;
    }

    bool is_depthwise(const Node& node) const {
        const Shape& weight = program_.shape(node.inputs[1]);
        return weight[1] == 1 && weight[0] == node.op<Conv2d>()->options().groups;
    }

    /// The plain convolution, without a residual, whose output only this node reads, as its image.
    const Node* sole_feeder(const Node& node) const {
        const std::size_t image = node.inputs[0].index;
        const Node* producer = uses_[image] == 1 ? producers_[image] : nullptr;
        const Conv2d* conv = producer != nullptr ? plain_conv(*producer) : nullptr;
        return conv != nullptr && !conv->operands().residual ? producer : nullptr;
    }

    void add_weights(std::vector<Value>& inputs, const Node& conv) {
        const std::int64_t filters = program_.shape(conv.inputs[1])[0];
        inputs.push_back(conv.inputs[1]);
        inputs.push_back(conv.op<Conv2d>()->operands().bias
                             ? conv.inputs[2]
                             : program_.add_constant(HostTensor(DType::float32, {filters})));
    }

    bool replace(Node& projection, const Node& depthwise, const Node* expansion) {
        const Conv2d& last = *projection.op<Conv2d>();
        const Conv2dOptions& window = depthwise.op<Conv2d>()->options();
        SeparableConv2dOptions options{.stride = window.stride,
                                       .padding = window.padding,
                                       .dilation = window.dilation,
                                       .depthwise_activation = window.activation,
                                       .activation = last.options().activation,
                                       .residual_activation = last.options().residual_activation};
        std::vector<Value> inputs = {(expansion != nullptr ? *expansion : depthwise).inputs[0]};
        if (expansion != nullptr) {
            options.expansion_activation = expansion->op<Conv2d>()->options().activation;
            add_weights(inputs, *expansion);
        }
        add_weights(inputs, depthwise);
        add_weights(inputs, projection);
        if (last.operands().residual) {
            inputs.push_back(projection.inputs.back());
        }
        const SeparableConv2dOperands operands{expansion != nullptr, last.operands().residual};
        Node block{projection.name, std::make_shared<const SeparableConv2d>(options, operands), std::move(inputs),
                   projection.outputs};
        if (!has_own_kernel(program_, block, device_, target_, options_)) {
            return false;
        }
        projection = std::move(block);
        return true;
    }

    Program& program_;
    Device& device_;
    const Target& target_;
    const PlanOptions& options_;
    std::vector<std::size_t> uses_;
    std::vector<const Node*> producers_;
};

} // namespace

void fuse_separable_blocks(Program& program, Device& device, const Target& target, const PlanOptions& options) {
    if (offers_own_kernel(device, SeparableConv2d::op_name, options)) {
        BlockFuser(program, device, target, options).run();
    }
}

} // namespace convoy::net
