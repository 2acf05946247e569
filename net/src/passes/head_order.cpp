// The attention blocks of YOLO's detectors make queries, keys and values with one convolution, a head after another,
// and then gather the values for a second convolution. With the first one's filters in another order, the values are a
// range of its channels, and nothing is gathered.

#include "graph/schedule.hpp"

#include <convoy/ops/attention.hpp>
#include <convoy/ops/shuffle2d.hpp>

#include <algorithm>
#include <array>

namespace convoy::net {
namespace {

bool is_view(const Node& node) { return node.op() == nullptr && !std::holds_alternative<Concatenation>(node.action); }

/// Channels that each head of an image has.
struct HeadPart {
    std::int64_t first = 0, count = 0;
};

class HeadSorter {
public:
    explicit HeadSorter(Program& program)
        : program_(program), uses_(program.use_counts()), producers_(uses_.size()), readers_(uses_.size()) {
        for (Node& node : program.nodes) {
            producers_[node.outputs[0].index] = &node;
            for (const Value input : node.inputs) {
                readers_[input.index].push_back(&node);
            }
        }
    }

    /// Gives the views that must stand before the attention, if it has sorted the filters for it.
    std::vector<Node> sort_for(Node& attention) {
        const Value image = views_to(attention.inputs[0]).first;
        Node* conv = producers_[image.index];
        Node* gather = conv != nullptr && has_movable_filters(*conv) ? other_reader(image, attention) : nullptr;
        if (gather == nullptr || gather->inputs[0] != image) {
            return {};
        }
        const Shape shape = program_.shape(image);
        const std::int64_t heads = program_.shape(attention.outputs[0]).end()[-2];
        std::array<HeadPart, Attention::first_bias> parts;
        std::vector<std::int64_t> order;
        for (std::size_t input = 0; input < parts.size(); ++input) {
            parts[input] = part_of(attention.inputs[input], image, heads);
            for (std::int64_t index = 0, count = parts[input].count; index < heads * count; ++index) {
                order.push_back(index / count * (shape[1] / heads) + parts[input].first + index % count);
            }
        }
        const std::int64_t values = heads * parts.back().count;
        const Shuffle2dOptions& shuffle = gather->op<Shuffle2d>()->options();
        if (std::ranges::count(parts, 0, &HeadPart::count) > 0 || std::ssize(order) != shape[1] ||
            shuffle.input_block != 1 || shuffle.output_block != 1 ||
            !std::ranges::equal(shuffle.sources, std::span(order).last(values), {}, &ShuffleSource::channel)) {
            return {};
        }

        for (Value& constant : std::span(conv->inputs).subspan(conv->op<Conv2d>()->operands().weight_index())) {
            constant = program_.add_constant(with_filters(program_.constant(constant), order));
        }
        gather->action = SliceView{1, shape[1] - values, values};
        std::vector<Node> views;
        const auto view = [&](Node::Action action, Value from, const Shape& to) {
            views.push_back({attention.name, std::move(action), {from}, {program_.add_value(to)}});
            return views.back().outputs[0];
        };
        std::int64_t first = 0;
        for (std::size_t input = 0; input < parts.size(); ++input) {
            const std::int64_t count = heads * parts[input].count;
            const Value range = view(SliceView{1, first, count}, image, {shape[0], count, shape[2], shape[3]});
            const Value pixels = view(TransposeView{{0, 2, 3, 1}}, range, {shape[0], shape[2], shape[3], count});
            attention.inputs[input] = view(ReshapeView{}, pixels, Shape(program_.shape(attention.inputs[input])));
            first += count;
        }
        return views;
    }

private:
    /// What the value is a view of, and the views from there on.
    std::pair<Value, std::vector<const Node*>> views_to(Value value) const {
        std::vector<const Node*> views;
        for (const Node* node; (node = producers_[value.index]) != nullptr && is_view(*node); value = node->inputs[0]) {
            views.push_back(node);
        }
        return {value, {views.rbegin(), views.rend()}};
    }

    bool has_movable_filters(const Node& node) const {
        const auto* conv = node.op<Conv2d>();
        return conv != nullptr && conv->options().groups == 1 && !conv->operands().residual &&
               std::ranges::all_of(std::span(node.inputs).subspan(conv->operands().weight_index()),
                                   [&](Value input) { return bool(program_.constant(input)); });
    }

    /// Null unless a single shuffle is all that reads the image and its views, besides the attention's three inputs.
    Node* other_reader(Value image, const Node& attention) const {
        std::vector<Node*> others;
        std::size_t attended = 0;
        for (std::vector<Value> pending = {image}; !pending.empty() && others.size() <= 1;) {
            const std::size_t index = pending.back().index;
            pending.pop_back();
            if (readers_[index].size() != uses_[index]) {
                return nullptr;
            }
            for (Node* reader : readers_[index]) {
                if (is_view(*reader)) {
                    pending.push_back(reader->outputs[0]);
                } else if (reader == &attention) {
                    ++attended;
                } else {
                    others.push_back(reader);
                }
            }
        }
        const bool is_alone = attended == Attention::first_bias && others.size() == 1;
        return is_alone && others[0]->op<Shuffle2d>() != nullptr ? others[0] : nullptr;
    }

    /// It is empty unless the operand's tokens are the image's pixels in order, and its heads divide the channels.
    HeadPart part_of(Value operand, Value image, std::int64_t heads) const {
        const auto [source, views] = views_to(operand);
        if (source != image) {
            return {};
        }
        const Shape& shape = program_.shape(image);
        std::optional<View> view = View{.desc = TensorDesc::channels_last(DType::float32, shape)};
        for (auto node = views.begin(); view && node != views.end(); ++node) {
            view = view_after(**node, *view, program_.shape((*node)->outputs[0]));
        }
        const std::int64_t count = program_.shape(operand).back(), pixels = element_count(shape) / shape[1];
        if (!view || shape[1] % heads != 0 || view->desc.shape.end()[-2] != heads ||
            view->desc.elements() != pixels * heads * count) {
            return {};
        }
        const std::optional<Shape> strides = reshaped_strides(view->desc, {pixels, heads, count});
        const std::int64_t first = view->byte_offset / size_of(DType::float32);
        return strides == Shape{shape[1], shape[1] / heads, 1} && first + count <= shape[1] / heads
                   ? HeadPart{first, count}
                   : HeadPart{};
    }

    static HostTensor with_filters(const HostTensor& constant, const std::vector<std::int64_t>& order) {
        const HostTensor source = constant.converted(DType::float32);
        const HostTensor sorted(DType::float32, source.shape());
        const std::int64_t length = source.elements() / std::ssize(order);
        for (std::int64_t filter = 0; filter < std::ssize(order); ++filter) {
            std::copy_n(source.floats().begin() + order[filter] * length, length,
                        sorted.floats().begin() + filter * length);
        }
        return sorted;
    }

    Program& program_;
    std::vector<std::size_t> uses_;
    std::vector<Node*> producers_;
    std::vector<std::vector<Node*>> readers_;
};

} // namespace

void sort_attention_heads(Program& program) {
    HeadSorter sorter(program);
    std::vector<std::vector<Node>> views;
    for (Node& node : program.nodes) {
        views.push_back(node.op<Attention>() != nullptr ? sorter.sort_for(node) : std::vector<Node>());
    }
    auto before = views.begin();
    for (Node& node : std::exchange(program.nodes, {})) {
        std::ranges::move(*before++, std::back_inserter(program.nodes));
        program.nodes.push_back(std::move(node));
    }
    program.remove_dead_nodes();
}

} // namespace convoy::net
