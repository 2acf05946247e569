#include "graph/program.hpp"

namespace convoy::net {
namespace {

constexpr std::int64_t most_cells = 25;

/// The largest small window that tiles this one, or else a whole side of it.
Size2d first_stage(const Size2d& window) {
    Size2d best = 1;
    for (std::int64_t rows = 1; rows <= most_cells; ++rows) {
        for (std::int64_t columns = 1; rows * columns <= most_cells; ++columns) {
            if (window.height % rows == 0 && window.width % columns == 0 && rows * columns > best.height * best.width) {
                best = {rows, columns};
            }
        }
    }
    if (best.height * best.width > 1) {
        return best;
    }
    return window.height > 1 ? Size2d(window.height, 1) : window;
}

/// Its windows lie side by side within the image.
bool is_tiled(const Pool2dOptions& pool, const Shape& output) {
    const Padding2d& padding = pool.padding;
    return (pool.stride.height == pool.kernel_size.height || output[2] == 1) &&
           (pool.stride.width == pool.kernel_size.width || output[3] == 1) && pool.dilation.height == 1 &&
           pool.dilation.width == 1 && !pool.ceil_mode && padding.top == 0 && padding.left == 0 &&
           padding.bottom == 0 && padding.right == 0;
}

} // namespace

void stage_large_pools(Program& program) {
    NameCounts names = program.names();
    for (Node& node : std::exchange(program.nodes, {})) {
        if (const auto* pool = node.op<Pool2d>(); pool && is_tiled(pool->options(), program.shape(node.outputs[0]))) {
            const PoolKind kind = pool->options().kind;
            const auto pool_of = [&](Size2d size) {
                return std::make_shared<const Pool2d>(Pool2dOptions{kind, size, size});
            };
            Size2d rest = pool->options().kernel_size;
            for (Size2d stage = first_stage(rest); stage.height < rest.height || stage.width < rest.width;
                 stage = first_stage(rest)) {
                const Shape input = program.shape(node.inputs[0]);
                const Value partial =
                    program.add_value({input[0], input[1], input[2] / stage.height, input[3] / stage.width});
                program.nodes.push_back(
                    {claim_name(names, node.name + "/part"), pool_of(stage), node.inputs, {partial}});
                rest = {rest.height / stage.height, rest.width / stage.width};
                node.inputs = {partial};
                node.action = pool_of(rest);
            }
        }
        program.nodes.push_back(std::move(node));
    }
}

} // namespace convoy::net
