#include "passes/token_views.hpp"

#include "graph/budget.hpp"

#include <convoy/ops/norms.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>

#include <algorithm>

namespace convoy::net {
namespace {

/// More than a padding, a roll and a partition into windows take.
constexpr int most_moves = 24;
/// In all the tables that gather tokens. Beyond that, they are copied as the graph says.
constexpr std::int64_t most_gathered_tokens = budget(max_extent);

bool is_zero(const HostTensor& constant) {
    bool zero = bool(constant);
    for (std::int64_t index = 0, count = zero ? constant.elements() : 0; zero && index < count; ++index) {
        zero = constant.get(index) == 0;
    }
    return zero;
}

/// The axis of `to` that the reshape makes of that one, if it leaves it whole.
std::optional<std::size_t> axis_after_reshape(const Shape& from, std::size_t axis, const Shape& to) {
    for (std::size_t found = 0; found < to.size(); ++found) {
        if (to[found] == from[axis] && product(to, 0, found) == product(from, 0, axis)) {
            return found;
        }
    }
    return std::nullopt;
}

bool keeps_token_order(const Shape& shape, std::size_t axis, std::vector<std::size_t> order) {
    std::erase_if(order, [&](std::size_t other) { return other == axis || shape[other] == 1; });
    return std::ranges::is_sorted(order);
}

/// Whether it picks indices along the other axes, and leaves that one as it is.
bool picks_tokens(const Resample2dOptions& options, const Shape& input, std::size_t axis) {
    const auto picks = [&](const AxisSampling& sampling, std::size_t own) {
        return sampling.weights.empty() &&
               (own != axis || sampling.indices == AxisSampling::repeat(input[own], 1).indices);
    };
    return options.fill == 0 && picks(options.rows, 2) && picks(options.columns, 3);
}

} // namespace

bool maps_pixels(const Program& program, const Node& node) {
    const auto* conv = node.op<Conv2d>();
    if (!(conv || node.op<LayerNorm>()) || element_count(program.shape(node.outputs[0])) == 0) {
        return false;
    }
    const auto plane = [&](Value image) { return product(program.shape(image), 2, 4); };
    return conv == nullptr ||
           (conv->operands().images == 1 && !conv->operands().residual && plane(node.inputs[1]) == 1 &&
            conv->options().stride.height * conv->options().stride.width == 1 &&
            plane(node.inputs[0]) == plane(node.outputs[0]));
}

TokenViews::TokenViews(const Program& program, const std::vector<Node>& nodes)
    : program_(program), producers_(program.shapes.size()) {
    for (const Node& node : nodes) {
        producers_[node.outputs[0].index] = &node;
    }
}

std::optional<Tokens> TokenViews::of(Value value) const {
    return value.index < tokens_.size() ? tokens_[value.index] : std::nullopt;
}

void TokenViews::set(Value value, const std::optional<Tokens>& tokens) {
    tokens_.resize(program_.shapes.size());
    tokens_[value.index] = tokens;
}

std::optional<Tokens> TokenViews::after(const Node& node) const {
    if (node.inputs.empty() || element_count(program_.shape(node.outputs[0])) == 0) {
        return std::nullopt;
    }
    const auto* concatenation = std::get_if<Concatenation>(&node.action);
    const std::optional<Tokens> first = of(node.inputs[0]);
    const std::optional<Tokens> result = concatenation ? after_joining(node, concatenation->axis)
                                         : first       ? after_move(node, *first)
                                                       : std::nullopt;
    return result && result->moves <= most_moves ? result : std::nullopt;
}

std::optional<Tokens> TokenViews::after_move(const Node& node, Tokens tokens) const {
    const Shape& input = program_.shape(node.inputs[0]);
    bool keeps_all = false;
    if (std::holds_alternative<ReshapeView>(node.action)) {
        const auto axis = axis_after_reshape(input, tokens.axis, program_.shape(node.outputs[0]));
        if (!axis) {
            return std::nullopt;
        }
        tokens.axis = *axis;
        keeps_all = true;
    } else if (const auto* transpose = std::get_if<TransposeView>(&node.action)) {
        keeps_all = keeps_token_order(input, tokens.axis, transpose->order);
        tokens.is_reordered |= !keeps_all;
        tokens.axis = std::ranges::find(transpose->order, tokens.axis) - transpose->order.begin();
    } else if (const auto* slice = std::get_if<SliceView>(&node.action)) {
        if (slice->axis == tokens.axis) {
            return std::nullopt;
        }
    } else {
        const auto* resample = node.op<Resample2d>();
        const auto* shuffle = node.op<Shuffle2d>();
        if (!(resample && picks_tokens(resample->options(), input, tokens.axis)) &&
            !(shuffle && tokens.axis != 1 && shuffle->options().input_block * shuffle->options().output_block == 1)) {
            return std::nullopt;
        }
        tokens.is_reordered = true;
    }
    tokens.image = keeps_all ? tokens.image : Value();
    tokens.moves += keeps_all && tokens.moves == 0 ? 0 : 1;
    return tokens;
}

std::optional<Tokens> TokenViews::after_joining(const Node& node, std::size_t axis) const {
    std::optional<Tokens> whole;
    for (const Value part : node.inputs) {
        if (const std::optional<Tokens> own = of(part)) {
            if (own->axis == axis || (whole && (own->axis != whole->axis || own->root != whole->root))) {
                return std::nullopt;
            }
            const int moves = std::max(own->moves + 1, whole ? whole->moves : 0);
            whole = {.axis = own->axis, .root = own->root, .moves = moves, .is_reordered = true};
        } else if (!is_zero(program_.constant(part))) {
            return std::nullopt;
        }
    }
    return node.inputs.size() <= most_moves ? whole : std::nullopt;
}

bool TokenViews::can_gather(std::int64_t count) {
    const bool fits = gathered_ + count <= most_gathered_tokens;
    gathered_ += fits ? count : 0;
    return fits;
}

std::vector<std::int32_t> TokenViews::pixels_of(Value value) const {
    const Shape& shape = program_.shape(value);
    const std::size_t axis = of(value).value().axis;
    const std::int64_t inner = product(shape, axis + 1, shape.size());
    std::vector<std::int32_t> pixels(element_count(shape) / shape[axis]);
    for (std::int64_t token = 0; token < std::ssize(pixels); ++token) {
        pixels[token] = pixel_at(value, token / inner * inner * shape[axis] + token % inner);
    }
    return pixels;
}

/// Follows a token's first channel back, by its place in each value's row-major order.
std::int32_t TokenViews::pixel_at(Value value, std::int64_t element) const {
    Shape index;
    for (std::optional<Tokens> tokens = of(value); tokens; tokens = of(value)) {
        const Shape& shape = program_.shape(value);
        if (tokens->moves == 0) {
            const std::int64_t inner = product(shape, tokens->axis + 1, shape.size());
            return static_cast<std::int32_t>(element / inner / shape[tokens->axis] * inner + element % inner);
        }
        const Node& node = producer(value);
        const auto* transpose = std::get_if<TransposeView>(&node.action);
        value = node.inputs[0];
        if (std::holds_alternative<ReshapeView>(node.action)) {
            continue;
        }
        index.resize(shape.size());
        for (std::size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) {
            index[transpose ? transpose->order[axis] : axis] = element % shape[axis];
        }
        if (const auto* slice = std::get_if<SliceView>(&node.action)) {
            index[slice->axis] = slice->first + index[slice->axis] * slice->step;
        } else if (const auto* joined = std::get_if<Concatenation>(&node.action)) {
            for (auto part = node.inputs.begin(); index[joined->axis] >= program_.shape(value)[joined->axis];) {
                index[joined->axis] -= program_.shape(value)[joined->axis];
                value = *++part;
            }
        } else if (const auto* shuffle = node.op<Shuffle2d>()) {
            index[1] = shuffle->options().sources[index[1]].channel;
        } else if (const auto* resample = node.op<Resample2d>()) {
            index[2] = resample->options().rows.indices[index[2]];
            index[3] = resample->options().columns.indices[index[3]];
            if (index[2] == AxisSampling::outside || index[3] == AxisSampling::outside) {
                break;
            }
        }
        for (std::size_t axis = 0; axis < index.size(); ++axis) {
            element = element * program_.shape(value)[axis] + index[axis];
        }
    }
    return AxisSampling::outside;
}

} // namespace convoy::net
