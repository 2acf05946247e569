#pragma once

#include "import/onnx/builder.hpp"

namespace convoy::net::onnx {

/// A node, as its lowering sees it. What the lowering never asks for is refused afterwards, so that an attribute or an
/// input that it does not know cannot be silently ignored.
class NodeReader {
public:
    NodeReader(const NodeProto& node, std::vector<Term> inputs, std::int64_t opset);

    std::int64_t opset() const { return opset_; }
    std::size_t input_count() const { return inputs_.size(); }
    /// With those that an empty name leaves out.
    std::size_t output_count() const { return node_.outputs.size(); }
    bool names_more_outputs() const;

    const Term& input(std::size_t index);
    /// Unset when it is left out.
    const Term& optional(std::size_t index);
    /// An input that must be known at load. `role` names it in the error.
    const Term& known(std::size_t index, std::string_view role);
    Shape known_integers(std::size_t index, std::string_view role);
    /// What later opsets take as an input and earlier ones as the attribute `name`: up to two numbers for each axis,
    /// or one for each output.
    std::optional<Shape> integers_from(std::size_t index, std::string_view name);

    bool has(std::string_view name) const;
    /// Without a fallback, the attribute is required.
    std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {});
    float real(std::string_view name, float fallback);
    Shape integers(std::string_view name, const Shape& fallback = {});
    std::vector<float> reals(std::string_view name);
    TensorProto tensor(std::string_view name);
    /// Empty when it is left out.
    std::string_view word(std::string_view name);
    /// One of `choices`, of which the first is the default.
    std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
    /// `count` numbers from `least` to `max_extent`. Each defaults to `least`.
    Shape sizes(std::string_view name, std::size_t count, std::int64_t least);
    /// For attributes that do not change the result.
    void ignore(std::initializer_list<std::string_view> names);

    void refuse_unread() const;

    /// Those after the first, which the lowering returns.
    std::vector<Term> more_outputs;

private:
    const AttributeProto* find(std::string_view name, AttributeProto::Type type);

    const NodeProto& node_;
    std::vector<Term> inputs_;
    std::int64_t opset_;
    std::vector<bool> read_inputs_, read_attributes_;
    Term none_;
};

/// A negative axis counts from the end.
std::size_t axis_of(std::int64_t axis, std::size_t rank);
/// In the given order. Repeats are an error.
Order axes_of(const Shape& axes, std::size_t rank);
/// Those from `first` on.
Axes axes_from(std::size_t first, std::size_t rank);

/// As MatMul.
Term matrix_product(Builder& b, const Term& left, const Term& right);
Term einsum(Builder& b, NodeReader& node);
Term attention(Builder& b, NodeReader& node);
Term triangle(Builder& b, NodeReader& node);

/// A letter for each axis. Those of an ellipsis are digits, which line up as in broadcasting.
struct EinsumLabels {
    std::vector<std::string> operands;
    std::string result;
};

EinsumLabels einsum_labels(NodeReader& node);
/// Before opset 13 the axis and all that follow it count as one.
Axes softmax_axes(NodeReader& node);

struct Lowering {
    std::string_view op;
    Term (*lower)(Builder&, NodeReader&);
    std::string_view domain = "";
};

std::vector<Lowering> layer_lowerings();
std::vector<Lowering> arithmetic_lowerings();
std::vector<Lowering> normalisation_lowerings();
std::vector<Lowering> movement_lowerings();
std::vector<Lowering> sampling_lowerings();

} // namespace convoy::net::onnx
