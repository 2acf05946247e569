#include "ops.hpp"

#include "boundary.hpp"

#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/involution2d.hpp>

namespace convoy::capi {
namespace {

template <class T> T or_default(T value, int standard) { return value != 0 ? value : static_cast<T>(standard); }

Size2d pair_of(const std::int64_t* values, int standard = 1) {
    return {or_default(values[0], standard), or_default(values[1], standard)};
}

Padding2d padding_of(const convoy_op& op) { return {op.padding[0], op.padding[1], op.padding[2], op.padding[3]}; }
bool has_kernel_size(const convoy_op& op) { return op.kernel_size[0] != 0 || op.kernel_size[1] != 0; }
bool wants(const convoy_op& op, std::size_t input) { return (op.gradients >> input & 1U) != 0; }

Activation activation_of(const convoy_op& op) {
    using enum ActivationKind;
    return {chosen(op.activation, {identity, relu, leaky_relu, sigmoid, swish, mish}, "activation"), op.slope};
}

void check_fields(const convoy_op& op) {
    const auto only_for = [&](bool is_set, const char* field, std::initializer_list<convoy_op_kind> kinds) {
        require(!is_set || std::ranges::count(kinds, op.kind) > 0, "convoy_op: kind ", op.kind, " has no `", field,
                '`');
    };
    only_for(has_kernel_size(op), "kernel_size",
             {CONVOY_OP_DEFORM_AGGREGATE, CONVOY_OP_INVOLUTION2D, CONVOY_OP_FUSED_INVOLUTION2D});
    only_for(op.groups != 0, "groups", {CONVOY_OP_CONV2D, CONVOY_OP_DEFORM_AGGREGATE});
    only_for(op.images != 0, "images", {CONVOY_OP_CONV2D});
    only_for(op.has_mask != 0, "has_mask", {CONVOY_OP_DEFORM_CONV2D, CONVOY_OP_DEFORM_AGGREGATE});
    only_for(op.has_bias != 0, "has_bias",
             {CONVOY_OP_CONV2D, CONVOY_OP_DEFORM_CONV2D, CONVOY_OP_INVOLUTION2D, CONVOY_OP_FUSED_INVOLUTION2D});
    only_for(op.activation != 0, "activation", {CONVOY_OP_CONV2D, CONVOY_OP_DEFORM_CONV2D});
    only_for(op.offset_scale != 0, "offset_scale", {CONVOY_OP_DEFORM_AGGREGATE});
    only_for(op.remove_center != 0, "remove_center", {CONVOY_OP_DEFORM_AGGREGATE});
    only_for(op.gradients != 0, "gradients",
             {CONVOY_OP_CONV2D, CONVOY_OP_DEFORM_CONV2D, CONVOY_OP_DEFORM_AGGREGATE, CONVOY_OP_INVOLUTION2D});
    require(op.slope == 0 || op.activation == CONVOY_ACTIVATION_LEAKY_RELU,
            "convoy_op: only a leaky ReLU has a `slope`");
}

/// Also refuses the gradient of an input that the op lacks.
bool is_forward(const convoy_op& op, std::size_t inputs) {
    require(op.gradients >> inputs == 0, "convoy_op: `gradients` has a bit beyond the op's ", inputs, " inputs");
    return op.gradients == 0;
}

std::unique_ptr<Op> make_conv2d(const convoy_op& op) {
    constexpr int most_images = 61; // So that each input has a bit.
    require(op.images >= 0 && op.images <= most_images, "convoy_op: `images` is up to ", most_images, ", not ",
            op.images);
    const Conv2dOptions options{pair_of(op.stride), padding_of(op), pair_of(op.dilation), or_default(op.groups, 1),
                                activation_of(op)};
    const Conv2dOperands operands{or_default<std::size_t>(op.images, 1), op.has_bias != 0};
    if (is_forward(op, operands.count())) {
        return std::make_unique<Conv2d>(options, operands);
    }
    const Conv2dGradients wanted{op.gradients & ((std::uint64_t{1} << operands.images) - 1),
                                 wants(op, operands.weight_index()), wants(op, operands.bias_index())};
    return std::make_unique<Conv2dBackward>(options, operands, wanted);
}

std::unique_ptr<Op> make_deform_conv2d(const convoy_op& op) {
    const DeformConv2dOptions options{pair_of(op.stride), padding_of(op), pair_of(op.dilation), activation_of(op)};
    const DeformConv2dOperands operands{op.has_mask != 0, op.has_bias != 0};
    if (is_forward(op, operands.count())) {
        return std::make_unique<DeformConv2d>(options, operands);
    }
    const DeformConv2dGradients wanted{wants(op, 0), wants(op, 1), wants(op, 2), wants(op, 3),
                                       wants(op, operands.bias_index())};
    return std::make_unique<DeformConv2dBackward>(options, operands, wanted);
}

std::unique_ptr<Op> make_aggregate(const convoy_op& op) {
    const DeformAggregateOptions options{.kernel_size = pair_of(op.kernel_size, 3),
                                         .stride = pair_of(op.stride),
                                         .padding = padding_of(op),
                                         .dilation = pair_of(op.dilation),
                                         .groups = or_default(op.groups, 1),
                                         .offset_scale = or_default(op.offset_scale, 1),
                                         .remove_center = op.remove_center != 0};
    const DeformAggregateOperands operands{.packed = op.has_mask == 0};
    if (is_forward(op, operands.count())) {
        return std::make_unique<DeformAggregate>(options, operands);
    }
    return std::make_unique<DeformAggregateBackward>(
        options, operands, DeformAggregateGradients{wants(op, 0), wants(op, 1), wants(op, 2)});
}

std::unique_ptr<Op> make_involution(const convoy_op& op) {
    const Involution2dOptions options{pair_of(op.stride), padding_of(op), pair_of(op.dilation),
                                      has_kernel_size(op) ? std::optional(pair_of(op.kernel_size, 0)) : std::nullopt};
    const bool bias = op.has_bias != 0;
    if (op.kind == CONVOY_OP_FUSED_INVOLUTION2D) {
        return std::make_unique<FusedInvolution2d>(options, bias);
    }
    if (is_forward(op, bias ? 3 : 2)) {
        return std::make_unique<Involution2d>(options, bias);
    }
    return std::make_unique<Involution2dBackward>(options, bias,
                                                  Involution2dGradients{wants(op, 0), wants(op, 1), wants(op, 2)});
}

} // namespace

std::unique_ptr<Op> make_op(const convoy_op* description) {
    const convoy_op op = read_options(&required(description, "op"), "convoy_op", &convoy_op::gradients);
    require(op.kind >= CONVOY_OP_CONV2D && op.kind <= CONVOY_OP_FUSED_INVOLUTION2D, "convoy_op: there is no kind ",
            op.kind);
    check_fields(op);
    switch (op.kind) {
    case CONVOY_OP_CONV2D: return make_conv2d(op);
    case CONVOY_OP_DEFORM_CONV2D: return make_deform_conv2d(op);
    case CONVOY_OP_DEFORM_AGGREGATE: return make_aggregate(op);
    default: return make_involution(op);
    }
}

} // namespace convoy::capi
