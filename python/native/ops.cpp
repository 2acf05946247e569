#include "bindings.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/involution2d.hpp>

#include <nanobind/stl/array.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

namespace convoy::python {
namespace {

using Pair = std::array<std::int64_t, 2>;
/// A flag for each input that the forward has. Empty stands for the forward itself.
using Wanted = std::vector<bool>;
using OwnedOp = std::unique_ptr<Op>;

Size2d size_of_pair(Pair pair) { return {pair[0], pair[1]}; }
Padding2d padding_of(Pair pair) { return {pair[0], pair[1]}; }
bool wants(const Wanted& wanted, std::size_t input) { return input < wanted.size() && wanted[input]; }

OwnedOp make_cat_conv2d(const Wanted& wanted, Pair stride, Pair padding, Pair dilation, std::size_t images, bool bias,
                        bool relu) {
    const Conv2dOptions options{.stride = size_of_pair(stride),
                                .padding = padding_of(padding),
                                .dilation = size_of_pair(dilation),
                                .activation = relu ? Activation(ActivationKind::relu) : Activation()};
    const Conv2dOperands operands{.images = images, .bias = bias};
    if (wanted.empty()) {
        return std::make_unique<Conv2d>(options, operands);
    }
    Conv2dGradients gradients{0, wants(wanted, operands.weight_index()), wants(wanted, operands.bias_index())};
    for (std::size_t image = 0; image < std::min<std::size_t>(images, 64); ++image) {
        gradients.images |= wants(wanted, image) ? std::uint64_t{1} << image : 0;
    }
    return std::make_unique<Conv2dBackward>(options, operands, gradients);
}

OwnedOp make_deform_conv2d(const Wanted& wanted, Pair stride, Pair padding, Pair dilation, bool mask, bool bias) {
    const DeformConv2dOptions options{size_of_pair(stride), padding_of(padding), size_of_pair(dilation)};
    const DeformConv2dOperands operands{.mask = mask, .bias = bias};
    if (wanted.empty()) {
        return std::make_unique<DeformConv2d>(options, operands);
    }
    const DeformConv2dGradients gradients{wants(wanted, 0), wants(wanted, 1), wants(wanted, 2), wants(wanted, 3),
                                          wants(wanted, operands.bias_index())};
    return std::make_unique<DeformConv2dBackward>(options, operands, gradients);
}

OwnedOp make_deform_aggregate(const Wanted& wanted, Pair stride, Pair padding, Pair dilation, Pair kernel_size,
                              std::int64_t groups, float offset_scale, bool remove_center, bool packed) {
    const DeformAggregateOptions options{.kernel_size = size_of_pair(kernel_size),
                                         .stride = size_of_pair(stride),
                                         .padding = padding_of(padding),
                                         .dilation = size_of_pair(dilation),
                                         .groups = groups,
                                         .offset_scale = offset_scale,
                                         .remove_center = remove_center};
    const DeformAggregateOperands operands{.packed = packed};
    if (wanted.empty()) {
        return std::make_unique<DeformAggregate>(options, operands);
    }
    const DeformAggregateGradients gradients{wants(wanted, 0), wants(wanted, 1), wants(wanted, 2)};
    return std::make_unique<DeformAggregateBackward>(options, operands, gradients);
}

OwnedOp make_involution2d(const Wanted& wanted, Pair stride, Pair padding, Pair dilation, Pair kernel_size, bool bias) {
    const Involution2dOptions options{size_of_pair(stride), padding_of(padding), size_of_pair(dilation),
                                      size_of_pair(kernel_size)};
    if (wanted.empty()) {
        return std::make_unique<Involution2d>(options, bias);
    }
    const Involution2dGradients gradients{wants(wanted, 0), wants(wanted, 1), wants(wanted, 2)};
    return std::make_unique<Involution2dBackward>(options, bias, gradients);
}

OwnedOp make_fused_involution2d(const Wanted& wanted, Pair stride, Pair padding, Pair dilation, Pair kernel_size,
                                bool bias) {
    require(wanted.empty(), FusedInvolution2d::op_name, ": has no gradients");
    const Involution2dOptions options{size_of_pair(stride), padding_of(padding), size_of_pair(dilation),
                                      size_of_pair(kernel_size)};
    return std::make_unique<FusedInvolution2d>(options, bias);
}

} // namespace

void bind_ops(nb::module_& module) {
    nb::enum_<DType>(module, "DType")
        .value("float16", DType::float16)
        .value("bfloat16", DType::bfloat16)
        .value("float32", DType::float32)
        .value("float64", DType::float64);
    nb::class_<TensorDesc>(module, "TensorDesc").def(nb::init<DType, Shape, Shape>());
    nb::class_<Op>(module, "Op").def("check", [](const Op& op, const std::vector<TensorDesc>& inputs) {
        op.outputs(inputs);
    });
    module.def("copy", [](const Wanted& /*wanted*/) -> OwnedOp { return std::make_unique<Copy>(); });
    module.def("cat_conv2d", make_cat_conv2d);
    module.def("deform_conv2d", make_deform_conv2d);
    module.def("deform_aggregate", make_deform_aggregate);
    module.def("involution2d", make_involution2d);
    module.def("fused_involution2d", make_fused_involution2d);
}

} // namespace convoy::python
