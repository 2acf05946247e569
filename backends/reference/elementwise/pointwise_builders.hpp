#pragma once

#include "reference/elementwise/pointwise_formulas.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/pointwise.hpp>

namespace convoy::portable {

class PointwiseBuilder {
public:
    PointwiseBuilder(Device& /*device*/, const Problem& problem)
        : kind_(problem.as<Pointwise>().kind()), last_(problem.inputs.size() - 1) {}

    PointwiseFormula bind(const Inputs& inputs) const {
        return {view_of(inputs[0]), view_of(inputs[1]), view_of(inputs[last_]), kind_};
    }

private:
    PointwiseKind kind_;
    std::size_t last_;
};

class PointwiseTaskBuilder {
public:
    PointwiseTaskBuilder(Device& /*device*/, const Problem& problem)
        : kind_(problem.as<Pointwise>().kind()), last_(problem.inputs.size() - 1) {
        const TensorDesc& output = problem.outputs[0];
        for (std::size_t axis = output.rank(); axis-- > 0;) {
            const auto stride = [&](std::size_t input) {
                return broadcast(problem.inputs[input], output.shape).strides[axis];
            };
            index_.add_outer(output.shape[axis], {{output.strides[axis], stride(0), stride(1), stride(last_)}});
        }
    }

    std::int64_t count() const { return index_.count(); }

    PointwiseTask bind(const Inputs& inputs, const Arguments& arguments) const {
        return {index_, data_of(arguments.outputs[0]), data_of(inputs[0]), data_of(inputs[1]), data_of(inputs[last_]),
                kind_};
    }

private:
    PointwiseKind kind_;
    std::size_t last_;
    StridedIndex<4> index_;
};

} // namespace convoy::portable
