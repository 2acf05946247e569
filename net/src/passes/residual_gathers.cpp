// Swin projects each window's tokens, puts them back in their places, and adds the residual. With the first two steps
// swapped, the addition is the projection's own.

#include "passes/token_views.hpp"

#include <convoy/ops/resample2d.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

class GatherMover {
public:
    explicit GatherMover(Program& program)
        : program_(program), names_(program.names()), uses_(program.use_counts()),
          nodes_(std::exchange(program.nodes, {})), tokens_(program, nodes_) {}

    bool run() {
        bool moved = false;
        for (Node node : nodes_) {
            const Value output = node.outputs[0];
            const auto* sum = node.op<Binary>();
            if (sum && sum->kind() == BinaryKind::add && is_image_of(node.inputs[0], output) &&
                is_image_of(node.inputs[1], output) && (project_last(node.inputs[1]) || project_last(node.inputs[0]))) {
                moved = true;
            }
            const bool projects = node.op<Conv2d>() && maps_pixels(program_, node);
            tokens_.set(output, projects ? Tokens{.root = output} : tokens_.after(node));
            program_.nodes.push_back(std::move(node));
        }
        program_.remove_dead_nodes();
        return moved;
    }

private:
    bool is_image_of(Value operand, Value sum) const {
        const Shape& shape = program_.shape(operand);
        return !program_.constant(operand) && shape == program_.shape(sum) && shape.size() == 4 &&
               std::ranges::max(shape) <= max_extent;
    }

    /// Whether nothing else reads the value, or any between it and the root.
    bool is_only_use(Value value, Value root) const {
        while (value != root && uses_[value.index] == 1 && tokens_.producer(value).inputs.size() == 1) {
            value = tokens_.producer(value).inputs[0];
        }
        return value == root && uses_[root.index] == 1;
    }

    /// Replaces a sum's operand, if it is a projection's output in another order.
    bool project_last(Value& operand) {
        const std::optional<Tokens> tokens = tokens_.of(operand);
        if (!tokens || tokens->axis != 1 || !tokens->is_reordered || !is_only_use(operand, tokens->root)) {
            return false;
        }
        const Node& conv = tokens_.producer(tokens->root);
        const Shape from = program_.shape(conv.inputs[0]), to = program_.shape(operand);
        const std::int64_t sources = element_count(from) / from[1], count = element_count(to) / to[1];
        if (count > sources || sources > max_extent || from[1] > to[1] || !tokens_.can_gather(count)) {
            return false;
        }
        const Resample2dOptions table{AxisSampling::repeat(1, 1), {.indices = tokens_.pixels_of(operand)}};
        if (std::ranges::count(table.columns.indices, AxisSampling::outside) > 0) {
            return false;
        }
        const std::string name = claim_name(names_, conv.name + "/copy");
        const Value row = regridded(name, conv.inputs[0], {1, 1, sources, from[1]});
        const Value gathered =
            program_.add_node(name, std::make_shared<const Resample2d>(table), {row}, {1, from[1], 1, count});
        std::vector<Value> inputs = conv.inputs;
        inputs[0] = regridded(name, gathered, {to[0], to[2], to[3], from[1]});
        operand = program_.add_node(conv.name, conv.action, std::move(inputs), to);
        return true;
    }

    Value regridded(const std::string& name, Value image, const Shape& nhwc) {
        const Value pixels = program_.add_transposed(name, image, {0, 2, 3, 1});
        return program_.add_transposed(name, program_.add_node(name, ReshapeView{}, {pixels}, nhwc), {0, 3, 1, 2});
    }

    Program& program_;
    NameCounts names_;
    std::vector<std::size_t> uses_;
    const std::vector<Node> nodes_;
    TokenViews tokens_;
};

} // namespace

bool gather_before_projections(Program& program) { return GatherMover(program).run(); }

} // namespace convoy::net
