#pragma once

#include "graph/budget.hpp"
#include "import/onnx/tensor_source.hpp"

#include <convoy/ops/pointwise_kind.hpp>
#include <convoy/ops/reduce.hpp>

#include <map>

namespace convoy::net::onnx {

/// Of one tensor at run time.
inline constexpr std::int64_t max_tensor_elements = std::int64_t{1} << 34;
/// Of the constants and tables that loading computes, in all, beyond a few for each stored value.
inline constexpr std::int64_t max_folded_elements = budget(1 << 28);

/// Rising, without repeats.
using Axes = std::vector<std::size_t>;

/// The few operations that every ONNX op is written in. On constants they compute at once, and otherwise they add to
/// the graph, on the underlying image wherever there is one, so that layers stay fused and keep their change masks.
class Builder {
public:
    Builder(Graph& graph, TensorSource& source) : graph_(graph), source_(source) {}

    /// Names the nodes that follow.
    void set_name(std::string name) { name_ = std::move(name); }
    const Graph& graph() const { return graph_; }
    /// Null for an input or a constant.
    const Node* producer(Value value) const;

    /// Throws once the model asks for too much work at load. Call it before making a table of that many entries.
    void spend(std::int64_t elements);
    Term zeros(Shape shape, ElementType type);
    Term stored(const TensorProto& tensor) { return source_.read(tensor); }
    Term input(Shape shape, ElementType type);
    Value value_of(const Term& x);
    /// Adds an op even when its inputs are constants. Unset inputs are left out.
    template <class OpType> Term apply(OpType op, const std::vector<Term>& inputs) {
        return add(std::make_shared<const OpType>(std::move(op)), inputs);
    }

    // Moving values.
    Term reshape(const Term& x, const Shape& shape);
    Term transpose(const Term& x, const Order& order);
    /// The step may be negative.
    Term slice(const Term& x, SliceView part);
    /// `AxisSampling::outside` as an index gives zero.
    Term take(const Term& x, std::size_t axis, const Shape& indices);
    Term resample(const Term& x, std::map<std::size_t, AxisSampling> axes, const Term& fill);
    Term concat(std::vector<Term> parts, std::size_t axis);
    Term expand(const Term& x, const Shape& shape);

    // Arithmetic. Integers that are known at load are exact.
    Term binary(BinaryKind kind, const Term& a, const Term& b);
    Term pointwise(PointwiseKind kind, const std::vector<Term>& operands);
    Term activate(const Term& x, Activation activation);
    Term reduce(const Term& x, const ReduceOptions& options);
    Term cast(const Term& x, ElementType type);
    /// For a formula whose steps have fractions, even when its operands are integers.
    Term as_real(const Term& x) { return x.is_integer() ? cast(x, ElementType::float64) : x; }

    Term plus(const Term& a, const Term& b) { return binary(BinaryKind::add, a, b); }
    Term minus(const Term& a, const Term& b) { return binary(BinaryKind::subtract, a, b); }
    Term times(const Term& a, const Term& b) { return binary(BinaryKind::multiply, a, b); }
    Term over(const Term& a, const Term& b) { return binary(BinaryKind::divide, a, b); }
    Term times(const Term& x, double factor) { return times(x, scalar(factor, x.type)); }
    Term select(const Term& condition, const Term& yes, const Term& no) {
        return pointwise(PointwiseKind::select, {condition, yes, no});
    }
    Term less(const Term& a, const Term& b) { return pointwise(PointwiseKind::less, {a, b}); }

    /// Computes on constants that broadcast together. `function` takes a span of int64 if all are integers, and
    /// otherwise of double.
    template <class Function> Term fold(ElementType type, const std::vector<Term>& operands, const Function& function);

private:
    /// How a view of a whole image, such as its NHWC form, relates to that image.
    struct Frame {
        std::size_t rank; ///< The view's. Axes of size 1 follow its own, up to four.
        Order order;      ///< From those to the image's.

        std::size_t image_axis(std::size_t axis) const;
    };

    static std::optional<Frame> frame_of(const Term& x);
    Term into(const Frame& frame, const Term& x);
    Term out_of(const Frame& frame, const Term& image);
    /// Adds an elementwise op.
    Term add_in_frame(const std::shared_ptr<const Op>& op, std::vector<Term> operands);

    Term add(std::shared_ptr<const Op> op, const std::vector<Term>& inputs);
    void check_steps() const;
    Term term_of(Value value, ElementType type) const;
    template <class Step, class View> Term rearranged(const Term& x, const Shape& shape, Step step, View view);
    Value as_one_op(const Arrangement& arrangement, const Shape& shape);
    std::vector<Term> with_splits_undone(const std::vector<Term>& parts, std::size_t axis) const;
    Term gathered(const Term& constant, const Shape& shape, Walk walk, std::int64_t start = 0);
    Term resample_axis(const Term& x, std::size_t axis, const AxisSampling& sampling, const Term& fill);
    Term resample_constant(const Term& x, std::size_t axis, const AxisSampling& sampling, const Term& fill);
    Term reduce_constant(const Term& x, const ReduceOptions& options, const Shape& shape);
    Term integer_quotient(const Term& dividend, const Term& divisor);
    Term power(const Term& base, const Term& exponent);

    Graph& graph_;
    TensorSource& source_;
    std::string name_;
    std::int64_t spent_ = 0;
};

template <class Function>
Term Builder::fold(ElementType type, const std::vector<Term>& operands, const Function& function) {
    Shape shape;
    bool integers = true;
    for (const Term& operand : operands) {
        shape = broadcast_shape(shape, operand.shape);
        integers = integers && operand.is_integer();
    }
    Term result = zeros(shape, type);
    std::vector<Walk> walks;
    for (const Term& operand : operands) {
        walks.push_back(Walk::broadcasting(operand.shape, shape));
    }
    const auto run = [&](auto read) {
        std::vector<decltype(read(operands[0].constant, 0))> values(operands.size());
        for (std::int64_t index = 0, count = result.elements(); index < count; ++index) {
            for (std::size_t operand = 0; operand < values.size(); ++operand) {
                values[operand] = read(operands[operand].constant, walks[operand].next());
            }
            store(result, index, function(std::span(values)));
        }
    };
    if (integers) {
        run([](const HostTensor& values, std::int64_t at) { return static_cast<std::int64_t*>(values.data())[at]; });
    } else {
        run([](const HostTensor& values, std::int64_t at) { return values.get(at); });
    }
    return result;
}

/// If `product` is an activation of an earlier value, written out as exporters do, this gives the two.
std::optional<std::pair<Value, ActivationKind>> as_gated_activation(const Builder& builder, const Term& product);

} // namespace convoy::net::onnx
