#include <convoy/ops/mark_changes.hpp>

#include "samples.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

#include <cmath>

namespace convoy::detail {

std::int64_t MarkChanges::cell_count(const Shape& image) {
    return (image[2] + cell_side - 1) / cell_side * ((image[3] + cell_side - 1) / cell_side);
}

std::vector<TensorDesc> MarkChanges::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 3);
    for (const TensorDesc& frame : inputs.first(2)) {
        require_image(op_name, options().of_samples ? floats_for_samples(name(), frame) : frame);
    }
    const Shape& shape = inputs[0].shape;
    require(inputs[1].shape == shape, op_name, ": the frame is ", inputs[0], " but the published one is ", inputs[1]);
    require(inputs[2].dtype == DType::float32 && inputs[2].shape == Shape{shape[0], fields}, op_name,
            ": the settings are ", inputs[2], " but must be float32 ", to_string(Shape{shape[0], fields}));
    // The settings number the cells in float32.
    require(cell_count(shape) <= 1 << 24, op_name, ": ", inputs[0], " has more than 2^24 cells");
    require(std::isfinite(options().black) && options().range > 0 && std::isfinite(255 / options().range), op_name,
            ": black is ", options().black, " and the range ", options().range,
            ", but both must be finite and the range above zero");
    return {mask_desc(shape)};
}

} // namespace convoy::detail
