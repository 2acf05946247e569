#include <convoy/ops/norms.hpp>

#include "activation_checks.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {
namespace {

std::vector<TensorDesc> normalised(std::string_view op, Descs inputs, float epsilon) {
    require_input_count(op, inputs, 3);
    require_image(op, inputs[0]);
    for (const TensorDesc& list : inputs.subspan(1)) {
        require_floating(op, list);
        require(list.shape == Shape{inputs[0].shape[1]}, op,
                ": the gain and the bias need a number for each channel of ", inputs[0], ", unlike ", list);
    }
    require(epsilon >= 0, op, ": the epsilon is ", epsilon, " but must be zero or more");
    return {laid_out_like(inputs[0], inputs[0].shape)};
}

} // namespace

std::vector<TensorDesc> LayerNorm::outputs(Descs inputs) const {
    return normalised(op_name, inputs, options().epsilon);
}

void LayerNorm::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, this->options().activation, inputs[0].dtype, options);
}

std::optional<Reach> LayerNorm::reach(Descs inputs, std::size_t input) const {
    return input == 0 ? std::optional(pointwise_reach(inputs[0].shape, inputs[0].shape)) : std::nullopt;
}

std::vector<TensorDesc> GroupNorm::outputs(Descs inputs) const {
    std::vector<TensorDesc> result = normalised(op_name, inputs, options().epsilon);
    const std::int64_t groups = options().groups;
    require(groups >= 1 && inputs[0].shape[1] % groups == 0, op_name, ": ", groups,
            " groups do not divide the channels of ", inputs[0]);
    return result;
}

void GroupNorm::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, this->options().activation, inputs[0].dtype, options);
}

} // namespace convoy
