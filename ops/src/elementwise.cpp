#include <convoy/ops/elementwise.hpp>

#include "activation_checks.hpp"
#include "broadcast_batches.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/geometry.hpp>
#include <convoy/ops/pointwise.hpp>

#include <algorithm>

namespace convoy {
namespace {

std::vector<TensorDesc> same_as_only_input(std::string_view op, Descs inputs) {
    require_input_count(op, inputs, 1);
    require_floating(op, inputs[0]);
    return {laid_out_like(inputs[0], inputs[0].shape)};
}

std::vector<TensorDesc> broadcast_together(std::string_view op, Descs inputs) {
    require_floating(op, inputs[0]);
    Shape shape;
    for (const TensorDesc& input : inputs) {
        require_same_dtype(op, inputs[0], input);
        shape.insert(shape.begin(), std::max(input.rank(), shape.size()) - shape.size(), 1);
        auto size = shape.end() - std::ssize(input.shape);
        for (const std::int64_t own : input.shape) {
            require(own == 1 || *size == 1 || own == *size, op, ": ", inputs[0], " and ", input, " do not broadcast");
            *size = own == 1 ? *size : own;
            ++size;
        }
    }
    const auto whole = std::ranges::find(inputs, shape, &TensorDesc::shape);
    return {laid_out_like(whole == inputs.end() ? inputs.back() : *whole, shape)};
}

} // namespace

bool ElementwiseOp::runs_sparse(Descs inputs) const {
    const Shape output = outputs(inputs)[0].shape;
    return output.size() == 4 && std::ranges::max(output) <= max_extent;
}

std::optional<Reach> ElementwiseOp::reach(Descs inputs, std::size_t input) const {
    const Shape output = outputs(inputs)[0].shape;
    const Shape& shape = inputs[input].shape;
    // A mask has a plane for each image, so an input that is shared by the batch takes none.
    if (!runs_sparse(inputs) || shape.size() != 4 || shape[0] != output[0]) {
        return std::nullopt;
    }
    return pointwise_reach(shape, output);
}

bool ElementwiseOp::batches(Descs inputs, const std::vector<bool>& is_shared) const {
    return batches_by_broadcasting(*this, inputs, is_shared);
}

std::int64_t ElementwiseOp::flops(Descs inputs) const { return outputs(inputs)[0].elements(); }

std::vector<TensorDesc> Binary::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, 2);
    return broadcast_together(op_name, inputs);
}

void Binary::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, activation_, inputs[0].dtype, options);
}

std::vector<TensorDesc> Pointwise::outputs(Descs inputs) const {
    require_input_count(op_name, inputs, kind_ == PointwiseKind::select ? 3 : 2);
    return broadcast_together(op_name, inputs);
}

void Pointwise::check_options(Descs inputs, const PlanOptions& options) const {
    if (kind_ == PointwiseKind::power) {
        require_reproducible(op_name, ActivationKind::exp, inputs[0].dtype, options);
    }
}

std::vector<TensorDesc> Activate::outputs(Descs inputs) const { return same_as_only_input(op_name, inputs); }

void Activate::check_options(Descs inputs, const PlanOptions& options) const {
    require_reproducible(op_name, activation_, inputs[0].dtype, options);
}

std::vector<TensorDesc> Copy::outputs(Descs inputs) const { return same_as_only_input(op_name, inputs); }

} // namespace convoy
