#include <convoy/ops/softmax.hpp>

#include "activation_checks.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>

namespace convoy {

std::vector<TensorDesc> Softmax::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 1);
    require_floating(op_name, inputs[0]);
    require(options().axis < inputs[0].rank(), op_name, ": ", inputs[0], " has no axis ", options().axis);
    return {laid_out_like(inputs[0], inputs[0].shape)};
}

void Softmax::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, ActivationKind::exp, inputs[0].dtype, options);
}

} // namespace convoy
