#include "graph/program.hpp"

#include <unordered_map>

namespace convoy::net {
namespace {

/// How far the node looks to each side, if it takes the maximum of a square around each pixel. Otherwise zero.
std::int64_t radius_of(const Node& node) {
    const auto* pool = node.op<Pool2d>();
    if (pool == nullptr) {
        return 0;
    }
    const auto& [kind, kernel, stride, padding, dilation, ceil_mode] = pool->options();
    const std::int64_t radius = padding.top;
    const bool is_centred = kernel.height == 2 * radius + 1 && kernel.width == kernel.height &&
                            padding.left == radius && padding.bottom == radius && padding.right == radius;
    const bool is_dense = stride.height * stride.width * dilation.height * dilation.width == 1;
    return kind == PoolKind::max && is_centred && is_dense ? radius : 0;
}

} // namespace

void chain_pools(Program& program) {
    struct Pooled {
        Value value;
        std::int64_t radius = 0;
    };
    std::unordered_map<std::size_t, Pooled> widest; // So far, of each image.
    for (Node& node : program.nodes) {
        const std::int64_t radius = radius_of(node);
        if (radius == 0) {
            continue;
        }
        Pooled& earlier = widest[node.inputs[0].index];
        if (earlier.radius >= radius) {
            continue;
        }
        if (const std::int64_t rest = radius - earlier.radius; earlier.value) {
            node.action = std::make_shared<const Pool2d>(
                Pool2dOptions{.kernel_size = 2 * rest + 1, .stride = 1, .padding = rest});
            node.inputs[0] = earlier.value;
        }
        earlier = {node.outputs[0], radius};
    }
}

} // namespace convoy::net
