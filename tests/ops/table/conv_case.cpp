#include "ops/table/conv_case.hpp"

#include <convoy/core/error.hpp>

#include <cmath>
#include <numeric>

namespace convoy::cases {
namespace {

Padding2d padding_of(const ConvLayer& layer) {
    return layer.padding.value_or(
        Padding2d(layer.kernel.height / 2 * layer.dilation.height, layer.kernel.width / 2 * layer.dilation.width));
}

Conv2dOperands operands_of(const ConvLayer& layer) { return {layer.channels.size(), layer.bias, layer.residual}; }

Shape output_shape(const ConvLayer& layer) {
    return {layer.batch, layer.filters, layer.rows().outputs(layer.size.height),
            layer.columns().outputs(layer.size.width)};
}

struct Plane {
    const Array* image;
    std::int64_t channel;
};

/// A row for each output pixel: what its window holds of these planes, and a last 1 for the bias.
Array patches_of(const ConvLayer& layer, std::span<const Plane> planes) {
    const Sliding rows = layer.rows();
    const Sliding columns = layer.columns();
    const Shape output = output_shape(layer);
    const std::int64_t area = output[2] * output[3];
    Array patches{{layer.batch * area, std::ssize(planes) * rows.taps * columns.taps + 1}};
    for (std::int64_t pixel = 0; pixel < patches.shape[0]; ++pixel) {
        const std::vector<std::int64_t> ys = rows.positions(pixel % area / output[3]);
        const std::vector<std::int64_t> xs = columns.positions(pixel % output[3]);
        for (const auto& [image, channel] : planes) {
            for (const std::int64_t y : ys) {
                for (const std::int64_t x : xs) {
                    const bool inside = y >= 0 && y < layer.size.height && x >= 0 && x < layer.size.width;
                    patches.values.push_back(inside ? image->at(pixel / area, channel, y, x) : 0);
                }
            }
        }
        patches.values.push_back(1);
    }
    return patches;
}

Expected convolve(const ConvLayer& layer, const std::vector<Array>& inputs, bool whole) {
    const std::size_t images = layer.channels.size();
    std::vector<Plane> planes;
    for (std::size_t image = 0; image < images; ++image) {
        for (std::int64_t channel = 0; channel < layer.channels[image]; ++channel) {
            planes.push_back({&inputs[image], channel});
        }
    }
    const Array& weight = inputs[images];
    const std::int64_t terms = std::ssize(weight.values) / layer.filters;
    const std::int64_t group_filters = layer.filters / layer.groups;
    std::vector<Expected> sums;
    for (std::int64_t group = 0; group < layer.groups; ++group) {
        Array filters{{group_filters, terms + 1}};
        for (std::int64_t filter = group * group_filters; filter < (group + 1) * group_filters; ++filter) {
            const auto first = weight.values.begin() + filter * terms;
            filters.values.insert(filters.values.end(), first, first + terms);
            filters.values.push_back(layer.bias ? inputs[images + 1].values[filter] : 0);
        }
        const auto group_planes = std::span(planes).subspan(group * weight.shape[1], weight.shape[1]);
        sums.push_back(dot_products(patches_of(layer, group_planes), filters, whole));
    }
    const Shape output = output_shape(layer);
    return tabulate(output, [&](std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x) {
        const std::int64_t pixel = (n * output[2] + y) * output[3] + x;
        const Estimate sum = sums[c / group_filters].elements[pixel * group_filters + c % group_filters];
        const Estimate result = activated(sum, layer.activation);
        return layer.residual ? activated(added(result, inputs.back().at(n, c, y, x)), layer.residual_activation)
                              : result;
    });
}

std::string layer_name(const ConvLayer& layer) {
    std::string name = "conv ";
    for (const std::int64_t channels : layer.channels) {
        name += text(channels, '+');
    }
    name.back() = '>';
    name += text(layer.filters, " on ", shape_name({layer.batch, layer.size.height, layer.size.width}));
    const auto mention = [&](const char* letter, Size2d size, bool always = false) {
        if (always || size.height != 1 || size.width != 1) {
            name += text(letter, size.height, 'x', size.width);
        }
    };
    mention(" k", layer.kernel, true);
    mention(" s", layer.stride);
    mention(" d", layer.dilation);
    if (const auto& padding = layer.padding) {
        name += text(" p", padding->top, ',', padding->left, ',', padding->bottom, ',', padding->right);
    }
    const auto word = [](const Activation& activation) {
        return activation.is_identity() ? "" : text(' ', name_of(activation.kind));
    };
    return text(name, layer.groups > 1 ? text(" g", layer.groups) : "", layer.bias ? "" : " unbiased",
                word(layer.activation), layer.residual ? " residual" : "", word(layer.residual_activation));
}

} // namespace

Sliding ConvLayer::rows() const {
    return {kernel.height, stride.height, padding_of(*this).top, padding_of(*this).bottom, dilation.height};
}

Sliding ConvLayer::columns() const {
    return {kernel.width, stride.width, padding_of(*this).left, padding_of(*this).right, dilation.width};
}

Case conv_case(const ConvLayer& layer) {
    const Conv2dOptions options{layer.stride, padding_of(layer), layer.dilation,
                                layer.groups, layer.activation,  layer.residual_activation};
    Case made{.name = layer_name(layer), .op = std::make_shared<Conv2d>(options, operands_of(layer))};
    for (const std::int64_t channels : layer.channels) {
        made.inputs.push_back({{layer.batch, channels, layer.size.height, layer.size.width}});
    }
    const std::int64_t depth = std::reduce(layer.channels.begin(), layer.channels.end()) / layer.groups;
    const double scale = 2 / std::sqrt(static_cast<double>(depth * layer.kernel.height * layer.kernel.width));
    made.inputs.push_back(
        {{layer.filters, depth, layer.kernel.height, layer.kernel.width}, Role::weight, uniform(scale, 2), {}});
    if (layer.bias) {
        made.inputs.push_back({{layer.filters}, Role::bias, uniform(1, 8), {}});
    }
    if (layer.residual) {
        made.inputs.push_back({output_shape(layer)});
    }
    made.oracle = [=](const std::vector<Array>& inputs, bool whole) {
        return std::vector{convolve(layer, inputs, whole)};
    };
    made.reads = [=](std::size_t input, std::size_t axis, std::int64_t output) {
        return input < layer.channels.size() ? (axis == 0 ? layer.rows() : layer.columns()).positions(output)
                                             : std::vector{output};
    };
    if (!has_bounded_slope(layer.activation) || !has_bounded_slope(layer.residual_activation)) {
        made.data = {Data::integers, Data::specials};
    }
    return made;
}

} // namespace convoy::cases
