#include <convoy/ops/picture_conv2d.hpp>

#include "samples.hpp"

namespace convoy::detail {

std::vector<TensorDesc> PictureConv2d::normalised(Descs inputs, DType dtype) {
    std::vector<TensorDesc> descs(inputs.begin(), inputs.end());
    descs[0] = floats_for_samples(op_name, inputs[0]);
    descs[0].dtype = dtype;
    return descs;
}

std::vector<TensorDesc> PictureConv2d::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, inputs.size() == 3 ? 3 : 2);
    require(options().conv.groups == 1, op_name, ": takes one group, not ", options().conv.groups);
    return conv(inputs).outputs(normalised(inputs));
}

std::optional<Reach> PictureConv2d::reach(Descs inputs, std::size_t input) const {
    return conv(inputs).reach(normalised(inputs), input);
}

std::int64_t PictureConv2d::flops(Descs inputs) const { return conv(inputs).flops(normalised(inputs)); }

} // namespace convoy::detail
