#include "vision/head/grid_head.hpp"

#include "vision/head/recognition.hpp"

#include <algorithm>

namespace convoy::net {
namespace {

class BranchFinder {
public:
    explicit BranchFinder(Program& program) : program_(program), uses_(program.use_counts()), convs_(uses_.size()) {
        for (const Node& node : program.nodes) {
            convs_[node.outputs[0].index] = node.op<Conv2d>() != nullptr ? &node : nullptr;
        }
    }

    std::size_t tap(Value value) {
        if (std::ranges::count(program_.taps, value) == 0) {
            program_.taps.push_back(value);
        }
        return std::ranges::find(program_.taps, value) - program_.taps.begin();
    }

    /// Goes back through the convolutions that serve these channels alone.
    GridHead::Branch branch_of(const ChannelSpan& span) {
        GridHead::Branch branch{.first_channel = span.first, .channels = span.count};
        Value value = span.value;
        // Each layer computes as far around a cell as its own window reaches, and the later ones must need no more.
        for (std::int64_t needed = 0; std::ranges::count(program_.taps, value) == 0;) {
            const std::optional<std::int64_t> radius = radius_of(*convs_[value.index]);
            if (!radius || *radius < needed || (!branch.layers.empty() && uses_[value.index] > 1)) {
                break;
            }
            const Node& node = *convs_[value.index];
            const Conv2d& conv = *node.op<Conv2d>();
            branch.layers.insert(branch.layers.begin(),
                                 {conv.options(), program_.constant(node.inputs[1]),
                                  conv.operands().bias ? program_.constant(node.inputs[2]) : HostTensor()});
            needed += *radius;
            value = node.inputs[0];
        }
        branch.tap = tap(value);
        return branch;
    }

private:
    /// Of a square window, centred on its pixel, with constant weights, over another convolution's output.
    std::optional<std::int64_t> radius_of(const Node& node) const {
        const Conv2d& conv = *node.op<Conv2d>();
        const auto is_constant = [&](Value input) { return bool(program_.constant(input)); };
        if (conv.operands().images != 1 || conv.operands().residual || convs_[node.inputs[0].index] == nullptr ||
            !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) {
            return std::nullopt;
        }
        const Conv2dOptions& options = conv.options();
        const Shape& weight = program_.shape(node.inputs[1]);
        const auto [top, left, bottom, right] = options.padding;
        const bool is_centred =
            weight[2] == 2 * top + 1 && weight[3] == weight[2] && left == top && bottom == top && right == top;
        const bool is_plain =
            options.stride.height * options.stride.width == 1 && options.dilation.height * options.dilation.width == 1;
        return is_centred && is_plain ? std::optional(top) : std::nullopt;
    }

    Program& program_;
    std::vector<std::size_t> uses_;
    std::vector<const Node*> convs_;
};

/// A tap must be a layer's output. Constants and inputs, and views of them, may have no place in a frame's memory.
bool computes_every_output(const Program& program) {
    std::vector<bool> is_computed(program.shapes.size());
    const auto computed = [&](Value value) { return bool(is_computed[value.index]); };
    for (const Node& node : program.nodes) {
        for (const Value output : node.outputs) {
            is_computed[output.index] = node.op() != nullptr || std::ranges::all_of(node.inputs, computed);
        }
    }
    return std::ranges::all_of(program.outputs, computed, &Port::value);
}

} // namespace

std::optional<GridHead> find_grid_head(Program& program, const Model& model) {
    const std::optional<RecognisedHead> recognised = recognise_head(program, model);
    if (!recognised || !computes_every_output(program)) {
        return std::nullopt;
    }
    BranchFinder finder(program);
    GridHead head{.decoding = recognised->decoding};
    for (const Port& output : program.outputs) {
        const bool is_list = head.output_taps.size() == model.heads[0].output;
        head.output_taps.push_back(is_list ? std::nullopt : std::optional(finder.tap(output.value)));
    }
    for (const auto& [classes, distances, extras] : recognised->levels) {
        GridHead::Level& level = head.levels.emplace_back();
        level.classes = {.tap = finder.tap(classes.value), .first_channel = classes.first, .channels = classes.count};
        level.fields.push_back(finder.branch_of(distances));
        if (extras.value) {
            level.fields.push_back(finder.branch_of(extras));
        }
    }
    return head;
}

} // namespace convoy::net
