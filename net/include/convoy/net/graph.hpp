#pragma once

#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/pool2d.hpp>

#include <concepts>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace convoy {

/// A tensor of one graph, by its place in it.
struct Value {
    std::size_t index = static_cast<std::size_t>(-1);

    explicit operator bool() const { return *this != Value{}; }
    bool operator==(const Value&) const = default;
};

struct SliceView {
    std::size_t axis = 0;
    std::int64_t first = 0;
    std::int64_t count = 0;
    std::int64_t step = 1;
};
struct ReshapeView {};
struct TransposeView {
    std::vector<std::size_t> order;
};
struct Concatenation {
    std::size_t axis = 1;
};

struct Node {
    using Action = std::variant<std::shared_ptr<const Op>, SliceView, ReshapeView, TransposeView, Concatenation>;

    std::string name;
    Action action;
    std::vector<Value> inputs;
    std::vector<Value> outputs;

    /// Null unless the node holds an op of that type.
    template <class OpType = Op> const OpType* op() const {
        const auto* held = std::get_if<std::shared_ptr<const Op>>(&action);
        return held ? dynamic_cast<const OpType*>(held->get()) : nullptr;
    }
    /// None for a view or a concatenation.
    OpTraits traits() const { return op() != nullptr ? op()->traits() : OpTraits{}; }
};

/// An input or an output of a graph.
struct Port {
    std::string name;
    Value value;
};

/// `scale * (x - mean) / sqrt(variance + epsilon) + bias`, with one number of each for each channel.
struct BatchNorm {
    HostTensor scale, bias, mean, variance;
    double epsilon = 1e-5;
};

/// What to compute, on tensors of fixed shapes. It knows no device, layout or precision. A value of rank 4 is an image,
/// [N, C, H, W], and can carry a change mask.
///
/// Each method that adds a node checks it at once. A name that is empty or taken gets a number: "a", "a#2", "a#3".
class Graph {
public:
    Value input(const std::string& name, Shape shape);
    /// Floating values, which the graph shares and never changes.
    Value constant(HostTensor values);
    void output(const std::string& name, Value value);

    /// Any op, with its inputs in the op's own order.
    std::vector<Value> add_node(const std::string& name, std::shared_ptr<const Op> op, std::vector<Value> inputs);
    /// The op's first output.
    template <std::derived_from<Op> OpType> Value apply(const std::string& name, OpType op, std::vector<Value> inputs) {
        std::shared_ptr<const Op> held = std::make_shared<const OpType>(std::move(op));
        return add_node(name, std::move(held), std::move(inputs)).front();
    }

    /// `bias` may be unset.
    Value conv2d(const std::string& name, Value image, HostTensor weight, HostTensor bias = {},
                 const Conv2dOptions& options = {});
    /// Along axis 1. It costs nothing after a convolution.
    Value batch_norm(const std::string& name, Value x, const BatchNorm& norm);
    Value pool2d(const std::string& name, Value image, const Pool2dOptions& options = {});
    Value upsample2d(const std::string& name, Value image, Size2d factor);
    Value activate(const std::string& name, Value x, Activation activation);
    Value binary(const std::string& name, BinaryKind kind, Value a, Value b);

    // These cost no copy where the layout allows.
    Value concat(const std::string& name, std::vector<Value> parts, std::size_t axis = 1);
    Value slice(const std::string& name, Value x, std::size_t axis, std::int64_t first, std::int64_t count,
                std::int64_t step = 1);
    Value reshape(const std::string& name, Value x, Shape shape);
    /// Axis i of the result is axis `order[i]` of `x`.
    Value transpose(const std::string& name, Value x, std::vector<std::size_t> order);

    Shape shape(Value value) const;
    /// Unset unless the value is a constant.
    HostTensor constant_of(Value value) const;
    std::size_t value_count() const { return values_.size(); }

    /// Each node follows those whose outputs it reads.
    const std::vector<Node>& nodes() const { return nodes_; }
    const std::vector<Port>& inputs() const { return inputs_; }
    const std::vector<Port>& outputs() const { return outputs_; }

private:
    struct Entry {
        Shape shape;
        HostTensor constant;
    };

    const Entry& entry(Value value) const;
    Value add_value(Shape shape, HostTensor constant = {});
    std::vector<Value> append(const std::string& name, Node::Action action, std::vector<Value> inputs,
                              const std::vector<Shape>& outputs);

    std::vector<Entry> values_;
    std::vector<Node> nodes_;
    std::vector<Port> inputs_;
    std::vector<Port> outputs_;
    std::unordered_map<std::string, std::size_t> names_;
};

} // namespace convoy
