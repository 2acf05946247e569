#include <convoy/ops/pool2d.hpp>

#include <convoy/ops/geometry.hpp>

#include <algorithm>

namespace convoy {

Window Pool2d::window(Descs inputs) const {
    const Pool2dOptions& pool = options();
    return make_window(op_name, inputs[0], pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode);
}

std::vector<TensorDesc> Pool2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 1);
    const Window geometry = window(inputs);
    const Shape& shape = inputs[0].shape;
    return {laid_out_like(inputs[0], {shape[0], shape[1], geometry.rows.output, geometry.columns.output})};
}

std::optional<Reach> Pool2d::reach(Descs inputs, std::size_t /*input*/) const { return window_reach(window(inputs)); }

std::int64_t Pool2d::flops(Descs inputs) const {
    const double count = static_cast<double>(outputs(inputs)[0].elements()) *
                         static_cast<double>(options().kernel_size.height * options().kernel_size.width);
    return static_cast<std::int64_t>(std::min(count, 0x1p62));
}

} // namespace convoy
