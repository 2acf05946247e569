#include "graph/program.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {

NameCounts Program::names() const {
    NameCounts taken;
    for (const Port& input : inputs) {
        taken.emplace(input.name, 1);
    }
    for (const Node& node : nodes) {
        taken.emplace(node.name, 1);
    }
    return taken;
}

Value Program::add_value(Shape shape) {
    shapes.push_back(std::move(shape));
    dtypes.push_back(network_dtype);
    constants.emplace_back();
    return {shapes.size() - 1};
}

Value Program::add_constant(HostTensor values) {
    const Value value = add_value(values.shape());
    constants.back() = std::move(values);
    return value;
}

Value Program::add_node(const std::string& name, Node::Action action, std::vector<Value> operands, Shape output) {
    const Value value = add_value(std::move(output));
    nodes.push_back({name, std::move(action), std::move(operands), {value}});
    return value;
}

Value Program::add_transposed(const std::string& name, Value value, const std::vector<std::size_t>& order) {
    return add_node(name, TransposeView{order}, {value}, permuted(shape(value), order));
}

std::vector<std::size_t> Program::use_counts() const {
    std::vector<std::size_t> counts(shapes.size());
    for (const Node& node : nodes) {
        for (const Value input : node.inputs) {
            ++counts[input.index];
        }
    }
    for (const Port& output : outputs) {
        ++counts[output.value.index];
    }
    for (const Value tap : taps) {
        ++counts[tap.index];
    }
    return counts;
}

void Program::remove_dead_nodes() {
    std::vector<std::size_t> uses = use_counts();
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
        if (std::ranges::all_of(node->outputs, [&](Value output) { return uses[output.index] == 0; })) {
            for (const Value input : node->inputs) {
                --uses[input.index];
            }
            node->outputs.clear();
        }
    }
    std::erase_if(nodes, [](const Node& node) { return node.outputs.empty(); });
}

ChannelAffine affine_of(const BatchNorm& norm) {
    ChannelAffine affine;
    for (std::int64_t channel = 0; channel < norm.scale.elements(); ++channel) {
        const double gain = norm.scale.get(channel) / std::sqrt(norm.variance.get(channel) + norm.epsilon);
        affine.gains.push_back(static_cast<float>(gain));
        affine.shifts.push_back(static_cast<float>(norm.bias.get(channel) - gain * norm.mean.get(channel)));
    }
    return affine;
}

void scale_filters(const HostTensor& weight, std::span<const float> gains) {
    const std::span<float> values = weight.floats();
    const std::size_t length = values.size() / gains.size();
    for (std::size_t filter = 0; filter < gains.size(); ++filter) {
        const float gain = gains[filter];
        for (float& value : values.subspan(filter * length, length)) {
            value *= gain;
        }
    }
}

std::string claim_name(NameCounts& taken, const std::string& name) {
    std::size_t& count = taken[name];
    if (++count == 1 && !name.empty()) {
        return name;
    }
    for (;; ++count) {
        if (std::string numbered = name + '#' + std::to_string(count); taken.try_emplace(numbered, 1).second) {
            return numbered;
        }
    }
}

Shape permuted(const Shape& sizes, const std::vector<std::size_t>& order) {
    Shape result(order.size());
    std::ranges::transform(order, result.begin(), [&](std::size_t axis) { return sizes[axis]; });
    return result;
}

std::int64_t product(const Shape& shape, std::size_t first, std::size_t end) {
    return element_count(
        {shape.begin() + static_cast<std::ptrdiff_t>(first), shape.begin() + static_cast<std::ptrdiff_t>(end)});
}

} // namespace convoy::net
