// Normalisation by batch, group, instance, layer or neighbouring channels.

#include "import/onnx/lower/lowering.hpp"

#include <convoy/ops/norms.hpp>

#include <algorithm>

namespace convoy::net::onnx {
namespace {

using Kind = ActivationKind;

Term mean(Builder& b, const Term& x, const Axes& axes) { return b.reduce(x, {ReduceKind::mean, axes}); }

std::int64_t channels_of(const Term& x) {
    require(x.rank() >= 2 && x.elements() > 0, to_string(x.shape), " has no channels");
    return x.shape[1];
}

/// A list of a number for each channel, shaped to broadcast over `x`.
Term by_channel(Builder& b, const Term& list, const Term& x) {
    Shape shape(x.rank() - 1, 1);
    shape[0] = x.shape[1];
    require(list.elements() == shape[0], to_string(list.shape), " does not hold a number for each channel of ",
            to_string(x.shape));
    return b.reshape(b.cast(list, ElementType::float32), shape);
}

Term batch_norm(Builder& b, NodeReader& node) {
    node.ignore({"momentum"});
    if (node.integer("spatial", 1) == 0) {
        unsupported("statistics for each pixel");
    }
    const Term& x = node.input(0);
    channels_of(x);
    const auto list = [&](std::size_t index) { return by_channel(b, node.input(index), x); };
    Term centre = list(3), variance = list(4);
    // Weight standardisation is exported as training mode, which earlier opsets show by further outputs.
    if (node.integer("training_mode", node.opset() < 14 && node.names_more_outputs() ? 1 : 0) != 0) {
        Axes others = axes_from(0, x.rank());
        others.erase(others.begin() + 1);
        centre = mean(b, x, others);
        const Term centred = b.minus(x, centre);
        variance = mean(b, b.times(centred, centred), others);
    }
    const Term gain = b.over(list(1), b.activate(b.plus(variance, scalar(node.real("epsilon", 1e-5F))), Kind::sqrt));
    return b.plus(b.times(x, gain), b.minus(list(2), b.times(centre, gain)));
}

/// An image with the same batch and channels. A signal has one row, and a volume its planes above each other.
Shape image_shape(const Shape& shape) {
    const std::size_t last = std::max<std::size_t>(shape.size() - 1, 2);
    return {shape[0], shape[1], product(shape, 2, last), product(shape, last, shape.size())};
}

Term normalise_groups(Builder& b, NodeReader& node, const Term& x, std::int64_t groups) {
    const std::int64_t channels = channels_of(x);
    require(groups >= 1 && channels % groups == 0, groups, " groups do not divide the channels of ",
            to_string(x.shape));
    // Opset 18 has a scale and a bias for each group.
    const auto list = [&](std::size_t index) {
        const Term& given = node.input(index);
        const Term each =
            given.elements() == groups ? b.expand(b.reshape(given, {groups, 1}), {channels / groups}) : given;
        return b.reshape(by_channel(b, each, x), {channels});
    };
    node.ignore({"stash_type"});
    const GroupNorm op({groups, node.real("epsilon", 1e-5F)});
    return b.reshape(b.apply(op, {b.reshape(x, image_shape(x.shape)), list(1), list(2)}), x.shape);
}

/// PyTorch exports a group norm as an instance norm of the image, reshaped to [N, groups, -1].
Term instance_norm(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::int64_t groups = channels_of(x);
    require(node.input(1).elements() == groups && node.input(2).elements() == groups,
            "its scale and bias do not hold a number for each channel of ", to_string(x.shape));
    Term whole = x;
    const Node* before = x.value ? b.producer(x.value) : nullptr;
    if (before && std::holds_alternative<ReshapeView>(before->action)) {
        const Shape shape = b.graph().shape(before->inputs[0]);
        if (shape.size() >= 3 && shape[0] == x.shape[0] && shape[1] % groups == 0) {
            whole = {.shape = shape, .type = x.type, .value = before->inputs[0]};
        }
    }
    return b.reshape(normalise_groups(b, node, whole, groups), x.shape);
}

/// Written out, since its axes, scale and outputs take many forms. Fusion makes one op of the usual ones.
template <bool Centres> Term layer_norm(Builder& b, NodeReader& node) {
    node.ignore({"stash_type"});
    const Term& x = node.input(0);
    const Axes axes = axes_from(axis_of(node.integer("axis", -1), x.rank()), x.rank());
    const Term centre = Centres ? mean(b, x, axes) : Term();
    const Term centred = Centres ? b.minus(x, centre) : x;
    const Term deviation = b.reduce(centred, {ReduceKind::root_mean_square, axes, node.real("epsilon", 1e-5F)});
    if (Centres && node.output_count() > 1) {
        node.more_outputs = {centre, b.activate(deviation, Kind::reciprocal)};
    }
    const Term scaled = b.times(b.over(centred, deviation), node.input(1));
    return Centres && node.optional(2) ? b.plus(scaled, node.input(2)) : scaled;
}

Term local_response_norm(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::int64_t size = std::clamp<std::int64_t>(node.integer("size"), 0, max_extent + 1);
    const std::int64_t channels = channels_of(x);
    const Term lines = b.reshape(b.times(x, x), {x.shape[0], 1, channels, product(x.shape, 2, x.rank())});
    const Pool2d across({PoolKind::average_with_padding, {size, 1}, 1, {(size - 1) / 2, 0, size / 2, 0}});
    const Term mean_square = b.reshape(b.apply(across, {lines}), x.shape);
    const Term base = b.activate(mean_square, {Kind::affine, node.real("alpha", 1e-4F), node.real("bias", 1)});
    return b.over(x, b.pointwise(PointwiseKind::power, {base, scalar(node.real("beta", 0.75F))}));
}

} // namespace

std::vector<Lowering> normalisation_lowerings() {
    return {
        {"BatchNormalization", batch_norm},
        {"InstanceNormalization", instance_norm},
        {"GroupNormalization",
         [](Builder& b, NodeReader& n) { return normalise_groups(b, n, n.input(0), n.integer("num_groups")); }},
        {"LayerNormalization", layer_norm<true>},
        {"RMSNormalization", layer_norm<false>},
        {"LRN", local_response_norm},
    };
}

} // namespace convoy::net::onnx
