// Resizing and padding, as tables of the indices that each output reads.

#include "import/onnx/lower/lowering.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net::onnx {
namespace {

struct ResizeMethod {
    std::string_view mode;
    std::string_view coordinates = "asymmetric";
    /// Empty before opset 11, when it was down for enlarging and up for shrinking.
    std::string_view rounding;
    double cubic_coefficient = -0.75;
    bool antialias = false;
    bool exclude_outside = false;
};

struct ResizedAxis {
    double input = 1, output = 1, scale = 1;
    double crop_start = 0, crop_end = 1;
};

double source_position(const ResizeMethod& method, const ResizedAxis& axis, double index) {
    const std::string_view mode = method.coordinates;
    const double last = axis.input - 1;
    if (mode == "asymmetric" || mode == "tf_half_pixel_for_nn") {
        return (index + (mode == "asymmetric" ? 0 : 0.5)) / axis.scale;
    }
    if (mode == "tf_crop_and_resize") {
        const double share = axis.output > 1 ? index / (axis.output - 1) : 0.5;
        return std::lerp(axis.crop_start, axis.crop_end, share) * last;
    }
    if (mode == "align_corners" || (mode == "pytorch_half_pixel" && axis.output == 1)) {
        return axis.output > 1 ? index * last / (axis.output - 1) : 0;
    }
    const double offset = mode == "half_pixel_symmetric" ? (axis.input - axis.output / axis.scale) / 2 : 0;
    return offset + (index + 0.5) / axis.scale - 0.5;
}

double nearest_index(const ResizeMethod& method, const ResizedAxis& axis, double exact_position) {
    // Scales are float32, so a position that should be a tie or whole is only so to that precision.
    const double position = static_cast<float>(exact_position);
    if (method.rounding.starts_with("round")) {
        return method.rounding == "round_prefer_ceil" ? std::floor(position + 0.5) : std::ceil(position - 0.5);
    }
    const bool up = method.rounding.empty() ? axis.scale < 1 : method.rounding == "ceil";
    return up ? std::ceil(position) : std::floor(position);
}

double filter_weight(const ResizeMethod& method, double distance) {
    if (method.mode == "linear") {
        return std::max(1 - distance, 0.0);
    }
    const double a = method.cubic_coefficient;
    return distance <= 1  ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
           : distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4)
                          : 0;
}

AxisSampling resize_table(Builder& b, const ResizeMethod& method, const ResizedAxis& axis) {
    const auto count = static_cast<std::int64_t>(axis.output);
    if (count == 0) {
        return {};
    }
    const bool nearest = method.mode == "nearest";
    const double shrink = method.antialias ? std::clamp(axis.scale, 1.0 / max_extent, 1.0) : 1;
    const auto radius = static_cast<std::int32_t>(std::ceil((method.mode == "cubic" ? 2 : 1) / shrink));
    AxisSampling table{.taps = nearest ? 1 : 2 * radius};
    b.spend(count * table.taps);
    const auto clamped = [&](double index) {
        return static_cast<std::int32_t>(std::clamp(index, 0.0, axis.input - 1));
    };
    std::vector<double> weights(table.taps);
    for (std::int64_t output = 0; output < count; ++output) {
        const double position = source_position(method, axis, static_cast<double>(output));
        const bool outside =
            method.coordinates == "tf_crop_and_resize" && !(position >= 0 && position <= axis.input - 1);
        if (nearest) {
            table.indices.push_back(outside ? AxisSampling::outside : clamped(nearest_index(method, axis, position)));
            continue;
        }
        double total = 0;
        for (std::int32_t tap = 0; tap < table.taps; ++tap) {
            const double index = std::floor(position) - radius + 1 + tap;
            const bool excluded = method.exclude_outside && (index < 0 || index >= axis.input);
            weights[tap] = outside    ? (tap == 0 ? 1 : 0)
                           : excluded ? 0
                                      : filter_weight(method, std::abs(index - position) * shrink);
            total += weights[tap];
            table.indices.push_back(outside ? AxisSampling::outside : clamped(index));
        }
        for (const double weight : weights) {
            table.weights.push_back(static_cast<float>(weight / total));
        }
    }
    return table;
}

/// Empty when the input is left out.
std::vector<double> known_reals(NodeReader& node, std::size_t index, std::string_view role) {
    std::vector<double> values;
    if (node.optional(index)) {
        const Term& list = node.known(index, role);
        require(list.elements() <= std::int64_t{2 * max_rank}, "its ", role, " has ", list.elements(), " numbers");
        for (std::int64_t at = 0; at < list.elements(); ++at) {
            values.push_back(list.constant.get(at));
        }
    }
    return values;
}

Order named_axes(const std::optional<Shape>& axes, const Term& x) {
    return axes ? axes_of(*axes, x.rank()) : axes_from(0, x.rank());
}

/// From the scales, or else from the sizes.
std::vector<ResizedAxis> resized_axes(NodeReader& node, const Order& axes, const std::vector<double>& scales,
                                      const std::vector<double>& sizes) {
    require((sizes.empty() ? scales : sizes).size() == axes.size() && (scales.empty() || sizes.empty()),
            "it needs either scales or sizes, one for each of ", axes.size(), " axes");
    std::vector<ResizedAxis> result;
    for (const std::size_t axis : axes) {
        const auto input = static_cast<double>(node.input(0).shape[axis]);
        const std::size_t at = result.size();
        result.push_back(sizes.empty() ? ResizedAxis{input, std::floor(float(input) * float(scales[at])), scales[at]}
                                       : ResizedAxis{input, sizes[at], sizes[at] / input});
    }
    const std::string_view policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (!sizes.empty() && policy != "stretch") {
        const auto [least, most] = std::ranges::minmax(result, {}, &ResizedAxis::scale);
        for (ResizedAxis& axis : result) {
            axis.scale = (policy == "not_larger" ? least : most).scale;
            axis.output = std::round(axis.input * axis.scale);
        }
    }
    return result;
}

Term resized(Builder& b, const Term& x, const ResizeMethod& method, const Order& axes,
             const std::vector<ResizedAxis>& geometry, float fill = 0) {
    std::map<std::size_t, AxisSampling> tables;
    for (std::size_t index = 0; index < axes.size(); ++index) {
        const ResizedAxis& axis = geometry[index];
        require(axis.input >= 1 && axis.input <= max_extent && axis.output >= 0 && axis.output <= max_extent,
                "cannot resize axis ", axes[index], " of ", to_string(x.shape), " to ", axis.output);
        if (axis.scale != 1 || axis.crop_start != 0 || axis.crop_end != 1) {
            tables[axes[index]] = resize_table(b, method, axis);
        }
    }
    if (!x.is_integer() || method.mode == "nearest" || tables.empty()) {
        return b.resample(x, std::move(tables), scalar(fill));
    }
    const Term blended = b.resample(b.as_real(x), std::move(tables), scalar(fill));
    const Term whole = b.activate(b.plus(blended, scalar(0.5)), ActivationKind::floor);
    // A cubic overshoots at an edge.
    const auto [least, most] = integer_limits(x.type);
    const Term raised = b.binary(BinaryKind::maximum, whole, scalar(double(least), whole.type));
    return b.cast(b.binary(BinaryKind::minimum, raised, scalar(double(most), whole.type)), x.type);
}

/// Also Resize in opset 10.
Term upsample(Builder& b, NodeReader& node) {
    const std::vector<float> listed = node.reals("scales");
    const auto scales =
        listed.empty() ? known_reals(node, 1, "scales") : std::vector<double>(listed.begin(), listed.end());
    const Order axes = axes_from(0, node.input(0).rank());
    const bool nearest = node.choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
    return resized(b, node.input(0), {nearest ? "nearest" : "linear"}, axes, resized_axes(node, axes, scales, {}));
}

Term resize(Builder& b, NodeReader& node) {
    if (node.opset() < 11) {
        return upsample(b, node);
    }
    const ResizeMethod method{node.choice("mode", {"nearest", "linear", "cubic"}),
                              node.choice("coordinate_transformation_mode",
                                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
                              node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
                              node.real("cubic_coeff_a", -0.75F),
                              node.integer("antialias", 0) != 0,
                              node.integer("exclude_outside", 0) != 0};
    const Term& x = node.input(0);
    const Order axes = named_axes(node.has("axes") ? std::optional(node.integers("axes")) : std::nullopt, x);
    auto geometry = resized_axes(node, axes, known_reals(node, 2, "scales"), known_reals(node, 3, "sizes"));
    if (node.optional(1) && method.coordinates == "tf_crop_and_resize") {
        const std::vector<double> roi = known_reals(node, 1, "roi");
        require(roi.size() == 2 * axes.size(), "its roi has ", roi.size(), " numbers for ", axes.size(), " axes");
        for (std::size_t index = 0; index < axes.size(); ++index) {
            geometry[index].crop_start = roi[index];
            geometry[index].crop_end = roi[axes.size() + index];
        }
    }
    return resized(b, x, method, axes, geometry, node.real("extrapolation_value", 0));
}

std::int64_t padded_source(std::string_view mode, std::int64_t index, std::int64_t size) {
    if (index >= 0 && index < size) {
        return index;
    }
    if (mode == "constant") {
        return AxisSampling::outside;
    }
    require(size > 0, "it cannot repeat an empty axis");
    if (mode == "edge" || size == 1) {
        return index < 0 ? 0 : size - 1;
    }
    const std::int64_t period = mode == "wrap" ? size : 2 * (size - 1);
    const std::int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase;
}

Term pad(Builder& b, NodeReader& node) {
    const Term& x = node.input(0);
    const std::string_view mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
    const Shape pads = node.integers_from(1, "pads").value_or(Shape());
    const Order axes = named_axes(node.integers_from(3, "axes"), x);
    require(pads.size() == 2 * axes.size(), "it has ", pads.size(), " pads for ", axes.size(), " axes");
    const bool has_fill = node.optional(2) && node.input(2).elements() > 0;
    const Term fill = has_fill ? b.reshape(node.known(2, "constant_value"), {}) : scalar(node.real("value", 0));
    std::map<std::size_t, AxisSampling> tables;
    for (std::size_t index = 0; index < axes.size(); ++index) {
        const std::int64_t before = pads[index], after = pads[axes.size() + index], size = x.shape[axes[index]];
        if (before == 0 && after == 0) {
            continue;
        }
        require(std::min(before, after) >= -max_extent && std::max({before, after, size}) <= max_extent &&
                    size + before + after >= 0,
                "cannot pad axis ", axes[index], " of ", to_string(x.shape), " by ", before, " and ", after);
        b.spend(size + before + after);
        // Negative pads crop first, and what is left is repeated.
        const std::int64_t cut = std::max<std::int64_t>(-before, 0);
        const std::int64_t kept = size - cut + std::min<std::int64_t>(after, 0);
        std::vector<std::int32_t>& indices = tables[axes[index]].indices;
        for (std::int64_t position = -before; position < size + after; ++position) {
            const std::int64_t source = padded_source(mode, position - cut, kept);
            indices.push_back(static_cast<std::int32_t>(source == AxisSampling::outside ? source : source + cut));
        }
    }
    return b.resample(x, std::move(tables), fill);
}

} // namespace

std::vector<Lowering> sampling_lowerings() { return {{"Resize", resize}, {"Upsample", upsample}, {"Pad", pad}}; }

} // namespace convoy::net::onnx
