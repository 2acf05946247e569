#pragma once

#include "reference/softmax/softmax_task.hpp"
#include "reference/views/views.hpp"

#include <convoy/ops/softmax.hpp>

namespace convoy::portable {

class SoftmaxBuilder {
public:
    SoftmaxBuilder(Device& /*device*/, const Problem& problem) {
        const TensorDesc& input = problem.inputs[0];
        const TensorDesc& output = problem.outputs[0];
        const std::size_t along = problem.as<Softmax>().options().axis;
        task_.length = input.shape[along];
        task_.output_step = output.strides[along];
        task_.input_step = input.strides[along];
        for (std::size_t axis = input.rank(); axis-- > 0;) {
            if (axis != along) {
                task_.lines.add_outer(input.shape[axis], {{output.strides[axis], input.strides[axis]}});
            }
        }
    }

    std::int64_t count() const { return task_.lines.count(); }

    SoftmaxTask bind(const Inputs& inputs, const Arguments& arguments) const {
        SoftmaxTask task = task_;
        task.output = data_of(arguments.outputs[0]);
        task.input = data_of(inputs[0]);
        return task;
    }

private:
    SoftmaxTask task_{};
};

} // namespace convoy::portable
