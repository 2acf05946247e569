#include "reference/pictures/picture_conv_builder.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/picture_conv2d.hpp>

#include <algorithm>

namespace convoy::portable {

using detail::PictureConv2d;

PictureConvBuilder::PictureConvBuilder(Device& /*device*/, const Problem& problem)
    : has_bias_(problem.inputs.size() == 3) {
    const auto& op = problem.as<PictureConv2d>();
    formula_.window = op.conv(problem.inputs).window(PictureConv2d::normalised(problem.inputs));
    formula_.channels = size_of_image(problem.inputs[0].shape).channels;
    formula_.dtype = problem.outputs[0].dtype;
    formula_.activation = op.options().conv.activation;
    std::ranges::copy(op.options().gains, formula_.gains);
    std::ranges::copy(op.options().offsets, formula_.offsets);
    require(formula_.dtype != DType::float64, op.name(), ": the output cannot be float64");
}

PictureConvFormula PictureConvBuilder::bind(const Inputs& inputs) const {
    PictureConvFormula formula = formula_;
    formula.picture = view_of(inputs[0]);
    formula.weight = view_of(inputs[1]);
    formula.bias = has_bias_ ? channel_view_of(inputs[2]) : ImageView();
    return formula;
}

} // namespace convoy::portable
