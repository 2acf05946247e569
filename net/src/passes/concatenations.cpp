#include "graph/schedule.hpp"

#include <convoy/ops/concat.hpp>
#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

class ConcatenationPlanner {
public:
    ConcatenationPlanner(Program& program, const Target& target)
        : program_(program), target_(target), homes_(program.shapes.size()), movable_(program.shapes.size()),
          readers_(program.shapes.size()), uses_(program.use_counts()) {
        for (const Port& input : program.inputs) {
            movable_[input.value.index] = true;
        }
        for (Node& node : program.nodes) {
            for (const Value output : node.outputs) {
                movable_[output.index] = node.op() != nullptr || std::holds_alternative<Concatenation>(node.action);
            }
            for (const Value input : node.inputs) {
                readers_[input.index].push_back(&node);
            }
        }
    }

    std::vector<std::optional<Home>> run() {
        for (Node& node : program_.nodes) {
            if (const auto* concatenation = std::get_if<Concatenation>(&node.action)) {
                plan(node, concatenation->axis);
            }
        }
        program_.remove_dead_nodes();
        return std::move(homes_);
    }

private:
    void plan(Node& node, std::size_t axis) {
        const Shape& shape = program_.shape(node.outputs[0]);
        const bool is_image = shape.size() == 4;
        if ((is_image && axis != 1) || element_count(shape) == 0) {
            return; // A producer would lose its layout and its mask in such a slice, so the parts are copied.
        }
        const std::vector<Value> placed = place_parts(node, axis, is_image ? target_.pixel_alignment : 1);
        if (placed.size() == node.inputs.size() || !is_image || node.inputs.size() > max_concatenated_inputs ||
            std::ranges::max(shape) > max_extent) {
            return;
        }
        for (const Value part : placed) {
            homes_[part.index].reset();
        }
        if (!pass_parts_to_readers(node)) {
            node.action = std::make_shared<const Concat>();
        }
    }

    std::vector<Value> place_parts(const Node& node, std::size_t axis, std::int64_t alignment) {
        std::vector<Value> placed;
        std::int64_t first = 0;
        for (const Value part : node.inputs) {
            const std::int64_t count = program_.shape(part)[axis];
            if (movable_[part.index] && !homes_[part.index] && first * size_of(target_.dtype) % alignment == 0) {
                homes_[part.index] = Home{node.outputs[0], {axis, first, count}};
                placed.push_back(part);
            }
            first += count;
        }
        return placed;
    }

    /// Succeeds when only plain convolutions read the whole, which then need not exist.
    bool pass_parts_to_readers(const Node& node) {
        const Value whole = node.outputs[0];
        const std::vector<Node*>& readers = readers_[whole.index];
        const auto takes_parts = [&](const Node* reader) {
            const auto* conv = reader->op<Conv2d>();
            return conv && conv->options().groups == 1 && conv->operands().images == 1 && reader->inputs[0] == whole &&
                   std::ranges::count(reader->inputs, whole) == 1;
        };
        if (readers.size() != uses_[whole.index] || !std::ranges::all_of(readers, takes_parts) ||
            std::ranges::any_of(node.inputs, [&](Value part) { return bool(program_.constant(part)); })) {
            return false;
        }
        for (Node* reader : readers) {
            Conv2dOperands operands = reader->op<Conv2d>()->operands();
            operands.images = node.inputs.size();
            reader->action = std::make_shared<const Conv2d>(reader->op<Conv2d>()->options(), operands);
            reader->inputs.insert(reader->inputs.erase(reader->inputs.begin()), node.inputs.begin(), node.inputs.end());
        }
        return true;
    }

    Program& program_;
    const Target& target_;
    std::vector<std::optional<Home>> homes_;
    std::vector<bool> movable_; ///< Views and constants have their place already.
    std::vector<std::vector<Node*>> readers_;
    std::vector<std::size_t> uses_;
};

} // namespace

std::vector<std::optional<Home>> plan_concatenations(Program& program, const Target& target) {
    return ConcatenationPlanner(program, target).run();
}

} // namespace convoy::net
