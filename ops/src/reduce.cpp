#include <convoy/ops/reduce.hpp>

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {

std::vector<TensorDesc> Reduce::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 1);
    require_floating(op_name, inputs[0]);
    Shape shape = inputs[0].shape;
    std::size_t least = 0;
    for (const std::size_t axis : options().axes) {
        require(axis < shape.size(), op_name, ": ", inputs[0], " has no axis ", axis);
        require(axis >= least, op_name, ": the axes must rise, and ", axis, " follows ", least - 1);
        shape[axis] = 1;
        least = axis + 1;
    }
    return {laid_out_like(inputs[0], shape)};
}

} // namespace convoy
