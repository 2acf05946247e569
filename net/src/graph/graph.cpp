#include <convoy/net/graph.hpp>

#include "graph/program.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/resample2d.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy {

const Graph::Entry& Graph::entry(Value value) const {
    require(value.index < values_.size(), "the value is unset or belongs to another graph");
    return values_[value.index];
}

Shape Graph::shape(Value value) const { return entry(value).shape; }

HostTensor Graph::constant_of(Value value) const { return entry(value).constant; }

Value Graph::add_value(Shape shape, HostTensor constant) {
    element_count(shape);
    values_.push_back({std::move(shape), std::move(constant)});
    return {values_.size() - 1};
}

std::vector<Value> Graph::append(const std::string& name, Node::Action action, std::vector<Value> inputs,
                                 const std::vector<Shape>& outputs) {
    Node node{net::claim_name(names_, name), std::move(action), std::move(inputs)};
    for (const Shape& shape : outputs) {
        node.outputs.push_back(add_value(shape));
    }
    return nodes_.emplace_back(std::move(node)).outputs;
}

Value Graph::input(const std::string& name, Shape shape) {
    const Value value = add_value(std::move(shape));
    inputs_.push_back({net::claim_name(names_, name), value});
    return value;
}

Value Graph::constant(HostTensor values) {
    require(values && is_floating(values.dtype()), "a graph's constant must hold floating values");
    Shape shape = values.shape();
    return add_value(std::move(shape), std::move(values));
}

void Graph::output(const std::string& name, Value value) {
    entry(value);
    outputs_.push_back({name, value});
}

std::vector<Value> Graph::add_node(const std::string& name, std::shared_ptr<const Op> op, std::vector<Value> inputs) {
    require(op != nullptr, name, ": the node has no op");
    std::vector<Shape> shapes;
    try {
        std::vector<TensorDesc> descs;
        for (const Value input : inputs) {
            descs.push_back(TensorDesc::contiguous(DType::float32, shape(input)));
        }
        for (const TensorDesc& output : op->outputs(descs)) {
            shapes.push_back(output.shape);
        }
        require(!shapes.empty(), op->name(), " has no output");
    } catch (const Error& error) {
        fail(error.kind(), name, name.empty() ? "" : ": ", error.what());
    }
    return append(name, std::move(op), std::move(inputs), shapes);
}

Value Graph::conv2d(const std::string& name, Value image, HostTensor weight, HostTensor bias,
                    const Conv2dOptions& options) {
    const Conv2dOperands operands{.bias = bool(bias)};
    std::vector<Value> inputs = {image, constant(std::move(weight))};
    if (operands.bias) {
        inputs.push_back(constant(std::move(bias)));
    }
    return apply(name, Conv2d(options, operands), std::move(inputs));
}

Value Graph::batch_norm(const std::string& name, Value x, const BatchNorm& norm) {
    const Shape whole = shape(x);
    require(whole.size() >= 2, name, ": batch norm needs channels, which ", to_string(whole), " lacks");
    for (const HostTensor* part : {&norm.scale, &norm.bias, &norm.mean, &norm.variance}) {
        require(*part && part->elements() == whole[1], name, ": batch norm of ", to_string(whole), " needs ", whole[1],
                " numbers each of scale, bias, mean and variance");
    }
    Shape per_channel(whole.size(), 1);
    per_channel[1] = whole[1];
    const net::ChannelAffine affine = net::affine_of(norm);
    const Value scaled = binary(name, BinaryKind::multiply, x, constant(HostTensor(per_channel, affine.gains)));
    return binary(name + "/shift", BinaryKind::add, scaled, constant(HostTensor(per_channel, affine.shifts)));
}

Value Graph::pool2d(const std::string& name, Value image, const Pool2dOptions& options) {
    return apply(name, Pool2d(options), {image});
}

Value Graph::upsample2d(const std::string& name, Value image, Size2d factor) {
    return apply(name, Resample2d::upsample(shape(image), factor), {image});
}

Value Graph::activate(const std::string& name, Value x, Activation activation) {
    entry(x);
    return activation.is_identity() ? x : apply(name, Activate(activation), {x});
}

Value Graph::binary(const std::string& name, BinaryKind kind, Value a, Value b) {
    return apply(name, Binary(kind), {a, b});
}

Value Graph::concat(const std::string& name, std::vector<Value> parts, std::size_t axis) {
    require(!parts.empty(), name, ": there is nothing to concatenate");
    const Shape first = shape(parts[0]);
    require(axis < first.size(), name, ": ", to_string(first), " has no axis ", axis);
    Shape whole = first;
    whole[axis] = 0;
    for (const Value part : parts) {
        Shape other = shape(part);
        if (other.size() == first.size()) {
            whole[axis] += std::exchange(other[axis], first[axis]);
        }
        require(other == first, name, ": cannot join ", to_string(first), " and ", to_string(shape(part)),
                " along axis ", axis);
        element_count(whole);
    }
    if (whole[axis] > 0) {
        std::erase_if(parts, [&](Value part) { return entry(part).shape[axis] == 0; });
    }
    return parts.size() == 1 ? parts[0] : append(name, Concatenation{axis}, std::move(parts), {whole})[0];
}

Value Graph::slice(const std::string& name, Value x, std::size_t axis, std::int64_t first, std::int64_t count,
                   std::int64_t step) {
    Shape sliced = shape(x);
    const std::int64_t size = axis < sliced.size() ? sliced[axis] : -1;
    require(first >= 0 && first <= size && count >= 0 && step >= 1 &&
                (count == 0 || (first < size && count - 1 <= (size - 1 - first) / step)),
            name, ": cannot take ", count, " indices from ", first, " in steps of ", step, " on axis ", axis, " of ",
            to_string(sliced));
    sliced[axis] = count;
    return count == size ? x : append(name, SliceView{axis, first, count, count > 1 ? step : 1}, {x}, {sliced})[0];
}

Value Graph::reshape(const std::string& name, Value x, Shape shape) {
    const Entry source = entry(x);
    require(element_count(shape) == element_count(source.shape), name, ": cannot reshape ", to_string(source.shape),
            " to ", to_string(shape));
    if (shape == source.shape) {
        return x;
    }
    return source.constant ? constant(source.constant.reshaped(std::move(shape)))
                           : append(name, ReshapeView{}, {x}, {shape})[0];
}

Value Graph::transpose(const std::string& name, Value x, std::vector<std::size_t> order) {
    const Shape source = shape(x);
    std::vector<std::size_t> axes(source.size());
    std::iota(axes.begin(), axes.end(), 0);
    require(std::ranges::is_permutation(order, axes), name, ": ", to_string(Shape(order.begin(), order.end())),
            " is no order of the axes of ", to_string(source));
    if (order == axes) {
        return x;
    }
    const Shape result = net::permuted(source, order);
    return append(name, TransposeView{std::move(order)}, {x}, {result})[0];
}

} // namespace convoy
