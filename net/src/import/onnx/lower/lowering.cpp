#include "import/onnx/lower/lowering.hpp"

#include "io/file.hpp"

#include <algorithm>
#include <numeric>

namespace convoy::net::onnx {

using Type = AttributeProto::Type;

NodeReader::NodeReader(const NodeProto& node, std::vector<Term> inputs, std::int64_t opset)
    : node_(node), inputs_(std::move(inputs)), opset_(opset), read_inputs_(inputs_.size()),
      read_attributes_(node.attributes.size()) {}

bool NodeReader::names_more_outputs() const {
    return output_count() > 1 && std::any_of(node_.outputs.begin() + 1, node_.outputs.end(),
                                             [](std::string_view name) { return !name.empty(); });
}

const Term& NodeReader::optional(std::size_t index) {
    if (index >= inputs_.size()) {
        return none_;
    }
    read_inputs_[index] = true;
    return inputs_[index];
}

const Term& NodeReader::input(std::size_t index) {
    require(bool(optional(index)), "input ", index, " is missing");
    return inputs_[index];
}

const Term& NodeReader::known(std::size_t index, std::string_view role) {
    if (!input(index).constant) {
        unsupported("its ", role, " must be known at load, not computed at run time");
    }
    return inputs_[index];
}

Shape NodeReader::known_integers(std::size_t index, std::string_view role) {
    require(known(index, role).is_integer(), "its ", role, " must hold integers");
    const std::span<const std::int64_t> values = inputs_[index].integers();
    return {values.begin(), values.end()};
}

std::optional<Shape> NodeReader::integers_from(std::size_t index, std::string_view name) {
    if (optional(index)) {
        // A node that is refused does not end the reading, so each must be quick.
        const auto most = static_cast<std::int64_t>(std::max(2 * max_rank, output_count()));
        require(known(index, name).elements() <= most, "its ", name, " has ", input(index).elements(), " numbers");
        return known_integers(index, name);
    }
    return has(name) ? std::optional(integers(name)) : std::nullopt;
}

bool NodeReader::has(std::string_view name) const {
    return std::ranges::count(node_.attributes, name, &AttributeProto::name) > 0;
}

const AttributeProto* NodeReader::find(std::string_view name, Type type) {
    const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
    if (found == node_.attributes.end()) {
        return nullptr;
    }
    require(found->type == type, "its attribute ", name, " has the wrong type");
    read_attributes_[found - node_.attributes.begin()] = true;
    return &*found;
}

// Some writers leave out a value of zero.

std::int64_t NodeReader::integer(std::string_view name, std::optional<std::int64_t> fallback) {
    const AttributeProto* attribute = find(name, Type::integer);
    require(attribute != nullptr || fallback, "its attribute ", name, " is missing");
    return attribute == nullptr ? fallback.value_or(0) : attribute->integers.empty() ? 0 : attribute->integers.back();
}

float NodeReader::real(std::string_view name, float fallback) {
    const AttributeProto* attribute = find(name, Type::real);
    return attribute == nullptr ? fallback : attribute->reals.empty() ? 0 : attribute->reals.back();
}

Shape NodeReader::integers(std::string_view name, const Shape& fallback) {
    const AttributeProto* attribute = find(name, Type::integers);
    return attribute != nullptr ? attribute->integers : fallback;
}

std::vector<float> NodeReader::reals(std::string_view name) {
    const AttributeProto* attribute = find(name, Type::reals);
    return attribute != nullptr ? attribute->reals : std::vector<float>();
}

TensorProto NodeReader::tensor(std::string_view name) {
    const AttributeProto* attribute = find(name, Type::tensor);
    require(attribute != nullptr, "its attribute ", name, " is missing");
    return parse_tensor(attribute->bytes);
}

std::string_view NodeReader::word(std::string_view name) {
    const AttributeProto* attribute = find(name, Type::word);
    return attribute != nullptr ? attribute->bytes : std::string_view();
}

std::string_view NodeReader::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
    const std::string_view given = word(name);
    if (!given.empty() && std::ranges::count(choices, given) == 0) {
        unsupported(name, ' ', net::quoted(given));
    }
    return given.empty() ? *choices.begin() : given;
}

Shape NodeReader::sizes(std::string_view name, std::size_t count, std::int64_t least) {
    Shape values = integers(name, Shape(count, least));
    require(values.size() == count, "its ", name, " has ", values.size(), " numbers, not ", count);
    for (const std::int64_t value : values) {
        require(value >= least && value <= max_extent, "its ", name, " holds ", value, ", which is not from ", least,
                " to ", max_extent);
    }
    return values;
}

void NodeReader::ignore(std::initializer_list<std::string_view> names) {
    for (std::size_t index = 0; index < node_.attributes.size(); ++index) {
        if (std::ranges::count(names, node_.attributes[index].name) > 0) {
            read_attributes_[index] = true;
        }
    }
}

void NodeReader::refuse_unread() const {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
        if (inputs_[index] && !read_inputs_[index]) {
            unsupported("input ", index);
        }
    }
    for (std::size_t index = 0; index < node_.attributes.size(); ++index) {
        if (!read_attributes_[index]) {
            unsupported("the attribute ", net::quoted(node_.attributes[index].name));
        }
    }
}

std::size_t axis_of(std::int64_t axis, std::size_t rank) {
    const auto count = static_cast<std::int64_t>(rank);
    require(axis >= -count && axis < count, "a tensor of rank ", rank, " has no axis ", axis);
    return axis < 0 ? axis + count : axis;
}

Order axes_of(const Shape& axes, std::size_t rank) {
    Order result;
    for (const std::int64_t axis : axes) {
        require(std::ranges::count(result, axis_of(axis, rank)) == 0, "axis ", axis, " is named twice");
        result.push_back(axis_of(axis, rank));
    }
    return result;
}

Axes axes_from(std::size_t first, std::size_t rank) {
    Axes axes(rank - std::min(first, rank));
    std::iota(axes.begin(), axes.end(), first);
    return axes;
}

Axes softmax_axes(NodeReader& node) {
    const std::size_t rank = node.input(0).rank();
    const std::size_t axis = axis_of(node.integer("axis", node.opset() < 13 ? 1 : -1), rank);
    return axes_from(axis, node.opset() < 13 ? rank : axis + 1);
}

} // namespace convoy::net::onnx
