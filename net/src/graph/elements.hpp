#pragma once

#include <convoy/net/graph.hpp>

#include <functional>
#include <optional>

/// For following single numbers back through a graph.
namespace convoy::net {

/// A value's index in the graph, and a place in it in row-major order.
using Element = std::pair<std::size_t, std::int64_t>;

std::int64_t place_of(const Shape& index, const Shape& shape);
Shape index_of(std::int64_t place, Shape shape);
/// The index in an operand of that shape, which is broadcast.
Shape index_in_operand(const Shape& index, Shape shape);

/// Where a number was before a node moved it. With no value, it is `fill`.
struct Moved {
    Value value;
    Shape index;
    float fill = 0;
};

/// For the number at `index` of the node's output. Nothing if the node does more than move numbers.
std::optional<Moved> moved_from(const Node& node, Shape index, const std::function<Shape(Value)>& shape_of);

} // namespace convoy::net
