// Convolutions, pools and matrix products.

#include "import/onnx/lower/lowering.hpp"

#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/involution2d.hpp>

#include <algorithm>
#include <array>

namespace convoy::net::onnx {
namespace {

const Order to_nchw = {0, 3, 1, 2};
const Order to_nhwc = {0, 2, 3, 1};

/// A signal, [N, C, L], is an image of one row.
Term as_image(Builder& b, const Term& x) {
    if (x.rank() > 4) {
        unsupported(x.rank() - 2, " spatial axes");
    }
    require(x.rank() >= 3, to_string(x.shape), " has no spatial axis");
    require(std::ranges::max(x.shape) <= max_extent, to_string(x.shape), " is too large: a size is over ", max_extent);
    return x.rank() == 3 ? b.reshape(x, {x.shape[0], x.shape[1], 1, x.shape[2]}) : x;
}

Term with_rank_of(Builder& b, const Term& x, const Term& image) {
    return x.rank() == 3 ? b.reshape(image, {image.shape[0], image.shape[1], image.shape[3]}) : image;
}

/// The attributes of a sliding window, for rows and columns.
class Sliding {
public:
    /// `weight` is an image whose last two axes are the window's, or is unset.
    Sliding(NodeReader& node, const Term& weight = {}) : node_(node), axes_(node.input(0).rank() - 2) {
        require(weight || node.has("kernel_shape"), "its attribute kernel_shape is missing");
        kernel = node.has("kernel_shape") ? pair("kernel_shape", 1) : Pair{weight.shape[2], weight.shape[3]};
        require(!weight || kernel == Pair{weight.shape[2], weight.shape[3]},
                "its kernel_shape is not that of its weight ", to_string(weight.shape));
        stride = pair("strides", 1);
        dilation = pair("dilations", 1);
        const Shape pads = node.sizes("pads", 2 * axes_, 0);
        before = {axes_ == 2 ? pads[0] : 0, pads[axes_ - 1]};
        after = {axes_ == 2 ? pads[2] : 0, pads.back()};
        auto_pad = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
        require(auto_pad != "VALID" || std::ranges::max(pads) == 0, "it has pads, though its auto_pad is VALID");
    }

    using Pair = std::array<std::int64_t, 2>;
    Pair pair(std::string_view name, std::int64_t least) {
        const Shape values = node_.sizes(name, axes_, least);
        return {axes_ == 2 ? values[0] : least, values.back()};
    }

    bool is_same() const { return auto_pad.starts_with("SAME"); }
    std::int64_t extent(std::size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }

    void share_padding(std::size_t axis, std::int64_t total) {
        total = std::max<std::int64_t>(total, 0);
        before[axis] = auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
        after[axis] = total - before[axis];
    }

    Padding2d padding(const Term& image) {
        for (std::size_t axis = 0; is_same() && axis < 2; ++axis) {
            const std::int64_t size = image.shape[2 + axis];
            share_padding(axis, (size - 1) / stride[axis] * stride[axis] + extent(axis) - size);
        }
        return {before[0], before[1], after[0], after[1]};
    }

    Pair kernel{}, stride{}, dilation{}, before{}, after{};
    std::string_view auto_pad;

private:
    NodeReader& node_;
    std::size_t axes_;
};

Size2d size2d(const Sliding::Pair& pair) { return {pair[0], pair[1]}; }

/// The rows or columns that a sampling adds before and after all `size` of them, if that is all that it does.
std::optional<Sliding::Pair> added_border(const AxisSampling& sampling, std::int64_t size) {
    const std::int64_t before = std::ranges::find(sampling.indices, 0) - sampling.indices.begin();
    const std::int64_t after = sampling.size() - size - before;
    const bool pads = sampling.weights.empty() && after >= 0 &&
                      sampling.indices == AxisSampling::range(size, -before, sampling.size()).indices;
    return pads ? std::optional(Sliding::Pair{before, after}) : std::nullopt;
}

/// A border of zeros that a Pad has just added becomes the convolution's own.
Term convolve(Builder& b, Term image, const Term& weight, const Term& bias, Conv2dOptions options) {
    const Node* before = image.value ? b.producer(image.value) : nullptr;
    if (const auto* pad = before ? before->op<Resample2d>() : nullptr; pad && pad->options().fill == 0) {
        const Shape shape = b.graph().shape(before->inputs[0]);
        b.spend(pad->options().rows.size() + pad->options().columns.size());
        const auto rows = added_border(pad->options().rows, shape[2]);
        const auto columns = added_border(pad->options().columns, shape[3]);
        if (rows && columns) {
            const Padding2d own = options.padding;
            options.padding = {own.top + (*rows)[0], own.left + (*columns)[0], own.bottom + (*rows)[1],
                               own.right + (*columns)[1]};
            image = {.shape = shape, .type = image.type, .value = before->inputs[0]};
        }
    }
    return b.apply(Conv2d(options, {.bias = bool(bias)}), {image, weight, bias});
}

Term weight_of(Builder& b, NodeReader& node) {
    require(node.input(1).rank() == node.input(0).rank() && node.input(1).elements() > 0, "the weight ",
            to_string(node.input(1).shape), " does not suit the input ", to_string(node.input(0).shape));
    return as_image(b, node.input(1));
}

Term conv(Builder& b, NodeReader& node) {
    const Term image = as_image(b, node.input(0));
    const Term weight = weight_of(b, node);
    Sliding window(node, weight);
    const Conv2dOptions options{size2d(window.stride), window.padding(image), size2d(window.dilation),
                                node.integer("group", 1)};
    return with_rank_of(b, node.input(0), convolve(b, image, weight, node.optional(2), options));
}

/// Output `q * stride + p` along an axis is output q of an ordinary convolution with the taps of phase p.
struct Phases {
    Phases(Builder& b, const Sliding& window, std::size_t axis)
        : count(window.stride[axis]), dilation(count == 1 ? window.dilation[axis] : 1),
          taps((window.extent(axis) - 1) / count / dilation + 1) {
        b.spend(count * taps);
        for (std::int64_t phase = 0; phase < count; ++phase) {
            for (std::int64_t back = taps - 1; back >= 0; --back) {
                const std::int64_t position = back * count * dilation + phase;
                const bool hits = position % window.dilation[axis] == 0 && position < window.extent(axis);
                sources.push_back(hits ? position / window.dilation[axis] : AxisSampling::outside);
            }
        }
    }

    std::int64_t count, dilation, taps;
    Shape sources; ///< [phase][tap]: which of the transposed convolution's taps it is.
};

Term conv_transpose(Builder& b, NodeReader& node) {
    const Term image = as_image(b, node.input(0));
    Term weight = weight_of(b, node);
    Sliding window(node, weight);
    const std::int64_t groups = node.integer("group", 1), channels = image.shape[1];
    require(groups >= 1 && channels % groups == 0 && weight.shape[0] == channels, "the weight ",
            to_string(weight.shape), " and ", groups, " groups do not suit the input ", to_string(image.shape));
    const std::int64_t filters = weight.shape[1] * groups;

    const Sliding::Pair extra = window.pair("output_padding", 0);
    Shape wanted = node.integers("output_shape");
    const std::size_t rank = node.input(0).rank();
    if (wanted.size() == rank) { // Older exporters list the batch and the channels too.
        wanted.erase(wanted.begin(), wanted.begin() + 2);
    }
    require(wanted.empty() || wanted.size() == rank - 2, "its output_shape has ", wanted.size(), " numbers, not ",
            rank - 2);
    const std::array phases = {Phases(b, window, 0), Phases(b, window, 1)};
    Sliding::Pair size{}, lead{}, trail{};
    for (std::size_t axis = 0; axis < 2; ++axis) {
        const std::int64_t input = image.shape[2 + axis], stride = window.stride[axis];
        const std::int64_t whole = (input - 1) * stride + window.extent(axis) + extra[axis];
        size[axis] = whole - window.before[axis] - window.after[axis];
        if (const bool stated = wanted.size() + axis >= 2; stated || window.is_same()) {
            size[axis] = stated ? wanted[wanted.size() + axis - 2] : input * stride;
            window.share_padding(axis, whole - std::clamp<std::int64_t>(size[axis], 0, max_extent));
        }
        require(size[axis] >= 1 && size[axis] <= max_extent, "its output would have a size of ", size[axis]);
        lead[axis] = (phases[axis].taps - 1) * phases[axis].dilation;
        trail[axis] = std::max<std::int64_t>((window.before[axis] + size[axis] + stride - 1) / stride - input, 0);
    }

    const auto& [rows, columns] = phases;
    weight = b.take(b.take(weight, 2, rows.sources), 3, columns.sources);
    weight = b.reshape(
        weight, {groups, channels / groups, filters / groups, rows.count, rows.taps, columns.count, columns.taps});
    weight = b.reshape(b.transpose(weight, {0, 2, 3, 5, 1, 4, 6}),
                       {filters * rows.count * columns.count, channels / groups, rows.taps, columns.taps});
    Term bias = node.optional(2);
    if (bias) {
        bias = b.reshape(b.expand(b.reshape(bias, {filters, 1}), {rows.count * columns.count}), {weight.shape[0]});
    }
    Term y = convolve(b, image, weight, bias,
                      {1, {lead[0], lead[1], trail[0], trail[1]}, {rows.dilation, columns.dilation}, groups});
    const std::int64_t batch = y.shape[0], height = y.shape[2], width = y.shape[3];
    y = b.transpose(b.reshape(y, {batch, filters, rows.count, columns.count, height, width}), {0, 1, 4, 2, 5, 3});
    y = b.reshape(y, {batch, filters, height * rows.count, width * columns.count});
    y = b.slice(b.slice(y, {2, window.before[0], size[0]}), {3, window.before[1], size[1]});
    return with_rank_of(b, node.input(0), y);
}

Term pool(Builder& b, NodeReader& node, PoolKind kind) {
    const Term image = as_image(b, node.input(0));
    Sliding window(node);
    const bool ceil_mode = node.integer("ceil_mode", 0) != 0 && window.auto_pad == "NOTSET";
    const Pool2d op({kind, size2d(window.kernel), size2d(window.stride), window.padding(image), size2d(window.dilation),
                     ceil_mode});
    return with_rank_of(b, node.input(0), b.apply(op, {image}));
}

Term max_pool(Builder& b, NodeReader& node) {
    node.ignore({"storage_order"});
    return pool(b, node, PoolKind::max);
}

Term average_pool(Builder& b, NodeReader& node) {
    return pool(b, node,
                node.integer("count_include_pad", 0) != 0 ? PoolKind::average_with_padding : PoolKind::average);
}

template <ReduceKind Kind> Term global_pool(Builder& b, NodeReader& node) {
    return b.reduce(node.input(0), {Kind, axes_from(2, node.input(0).rank())});
}

Term deform_conv(Builder& b, NodeReader& node) {
    const Term image = as_image(b, node.input(0));
    const Term weight = weight_of(b, node);
    if (node.input(0).rank() != 4) {
        unsupported("one spatial axis");
    }
    Sliding window(node, weight);
    const Term &offset = node.input(2), &bias = node.optional(3), &mask = node.optional(4);
    const DeformConv2d op({size2d(window.stride), window.padding(image), size2d(window.dilation)},
                          {bool(mask), bool(bias)});
    Term y = b.apply(op, {image, offset, weight, mask, bias});
    require(node.integer("group", 1) == image.shape[1] / weight.shape[1] &&
                node.integer("offset_group", 1) == offset.shape[1] / (2 * window.kernel[0] * window.kernel[1]),
            "its group and offset_group do not suit the weight ", to_string(weight.shape), " and the offset ",
            to_string(offset.shape));
    return y;
}

Sliding image_window(NodeReader& node) {
    require(node.input(0).rank() == 4, "it needs an image of four axes, not ", to_string(node.input(0).shape));
    return {node};
}

Term involution(Builder& b, NodeReader& node) {
    Sliding window = image_window(node);
    const Term& image = node.input(0);
    Term kernel = node.input(1);
    if (const Shape shape = kernel.shape; shape.size() == 6) {
        require(Sliding::Pair{shape[2], shape[3]} == window.kernel, "its kernel_shape is not that of ",
                to_string(shape));
        kernel = b.reshape(kernel, {shape[0], product(shape, 1, 4), shape[4], shape[5]}); // So that it takes a mask.
    }
    const Involution2dOptions options{size2d(window.stride), window.padding(image), size2d(window.dilation),
                                      size2d(window.kernel)};
    return b.apply(Involution2d(options, bool(node.optional(2))), {image, kernel, node.optional(2)});
}

/// Its tensors are NHWC, as in DCNv3 and DCNv4.
Term deform_aggregate(Builder& b, NodeReader& node) {
    Sliding window = image_window(node);
    const Term image = b.transpose(node.input(0), to_nchw);
    const Term mask = node.optional(2) ? b.transpose(node.input(2), to_nchw) : Term();
    const DeformAggregate op({size2d(window.kernel), size2d(window.stride), window.padding(image),
                              size2d(window.dilation), node.integer("group", 1), node.real("offset_scale", 1),
                              node.integer("remove_center", 0) != 0},
                             {.packed = !mask});
    return b.transpose(b.apply(op, {image, b.transpose(node.input(1), to_nchw), mask}), to_nhwc);
}

/// Each vector along the last axis of `x` times the rows of `weight`, which is [outputs, length / groups].
Term linear(Builder& b, const Term& x, const Term& weight, const Term& bias = {}, std::int64_t groups = 1) {
    const std::size_t rank = x.rank();
    require(rank >= 1 && weight.rank() == 2 && x.shape.back() == weight.shape[1] * groups, "cannot multiply ",
            to_string(x.shape), " by the rows of ", to_string(weight.shape));
    Shape shape = x.shape;
    shape.back() = weight.shape[0];
    if (x.elements() == 0 || weight.elements() == 0) {
        return bias ? b.expand(bias, shape) : b.zeros(shape, x.type);
    }
    const std::int64_t width = rank >= 3 ? x.shape[rank - 2] : 1, height = rank >= 4 ? x.shape[rank - 3] : 1;
    const Term pixels = b.reshape(x, {product(x.shape, 0, rank - 1) / height / width, height, width, x.shape.back()});
    const Term filters = b.reshape(weight, {weight.shape[0], weight.shape[1], 1, 1});
    const Term y = convolve(b, b.transpose(pixels, to_nchw), filters, bias, {.groups = groups});
    return b.reshape(b.transpose(y, to_nhwc), shape);
}

Term with_last_axes_swapped(Builder& b, const Term& x) {
    Order order = axes_from(0, x.rank());
    if (x.rank() >= 2) {
        std::swap(order[x.rank() - 2], order[x.rank() - 1]);
    }
    return b.transpose(x, order);
}

Term gemm(Builder& b, NodeReader& node) {
    const Term x = node.integer("transA", 0) != 0 ? with_last_axes_swapped(b, node.input(0)) : node.input(0);
    Term weight = node.integer("transB", 0) != 0 ? node.input(1) : with_last_axes_swapped(b, node.input(1));
    const float alpha = node.real("alpha", 1), beta = node.real("beta", 1);
    weight = alpha != 1 ? b.times(b.as_real(weight), alpha) : weight;
    const Term term = node.optional(2) && beta != 0 ? b.times(b.as_real(node.input(2)), beta) : Term();
    const bool is_bias = !term || (term.rank() == 1 && weight.rank() == 2 && term.shape[0] == weight.shape[0]);
    const Term rows = b.as_real(x);
    return b.cast(is_bias ? linear(b, rows, weight, term) : b.plus(linear(b, rows, weight), term), x.type);
}

/// A product of [..., M, K] and [..., K, N] is a convolution with a group for each pair of matrices.
Term batched_product(Builder& b, const Term& left, const Term& right) {
    const std::int64_t rows = left.shape[left.rank() - 2], length = left.shape.back(), columns = right.shape.back();
    require(length == right.shape[right.rank() - 2], "cannot multiply ", to_string(left.shape), " by ",
            to_string(right.shape));
    const Shape batch =
        broadcast_shape({left.shape.begin(), left.shape.end() - 2}, {right.shape.begin(), right.shape.end() - 2});
    const auto of_matrices = [&](std::int64_t height, std::int64_t width) {
        Shape shape = batch;
        shape.insert(shape.end(), {height, width});
        return shape;
    };
    if (left.elements() == 0 || right.elements() == 0) {
        return b.zeros(of_matrices(rows, columns), left.type);
    }
    const std::int64_t count = element_count(batch);
    const Term x = b.transpose(b.reshape(b.expand(left, of_matrices(rows, length)), {count, rows, length}), {1, 0, 2});
    const Term weight = with_last_axes_swapped(b, b.expand(right, of_matrices(length, columns)));
    const Term y =
        linear(b, b.reshape(x, {1, rows, count * length}), b.reshape(weight, {count * columns, length}), {}, count);
    return b.reshape(b.transpose(b.reshape(y, {rows, count, columns}), {1, 0, 2}), of_matrices(rows, columns));
}

} // namespace

Term matrix_product(Builder& b, const Term& left, const Term& right) {
    require(left.rank() >= 1 && right.rank() >= 1, "cannot multiply a scalar as a matrix");
    const Term matrix = right.rank() == 1 ? b.reshape(right, {right.shape[0], 1}) : right;
    const Term y = matrix.rank() == 2
                       ? linear(b, left, with_last_axes_swapped(b, matrix))
                       : batched_product(b, left.rank() == 1 ? b.reshape(left, {1, left.shape[0]}) : left, matrix);
    Shape shape = y.shape;
    if (right.rank() == 1 || (left.rank() == 1 && right.rank() > 2)) {
        shape.erase(shape.end() - (right.rank() == 1 ? 1 : 2));
    }
    return b.reshape(y, shape);
}

std::vector<Lowering> layer_lowerings() {
    return {
        {"Conv", conv},
        {"ConvTranspose", conv_transpose},
        {"DeformConv", deform_conv},
        {"MaxPool", max_pool},
        {"AveragePool", average_pool},
        {"GlobalMaxPool", global_pool<ReduceKind::maximum>},
        {"GlobalAveragePool", global_pool<ReduceKind::mean>},
        {"Gemm", gemm},
        {"MatMul", [](Builder& b, NodeReader& node) { return matrix_product(b, node.input(0), node.input(1)); }},
        {"Einsum", einsum},
        {"Attention", attention},
        {"Trilu", triangle},
        {"Involution", involution, own_domain},
        {"DeformAggregate", deform_aggregate, own_domain},
    };
}

} // namespace convoy::net::onnx
