#include "tuning/starting_rules.hpp"

#include "control/rule_scale.hpp"

#include <algorithm>
#include <cmath>

namespace convoy {
namespace net {
namespace {

/// Layers that run as one share a threshold. Errors add up as squares, so fewer thresholds can each be larger.
double gain_from_fusion(const Network& network) {
    const auto convolutions = std::ranges::count_if(network.model().graph.nodes(),
                                                    [](const Node& node) { return node.op<Conv2d>() != nullptr; });
    const auto fused = std::ranges::count_if(network.layers(), [](const Layer& layer) { return layer.flops > 0; });
    return std::sqrt(std::clamp(double(convolutions) / double(std::max<std::int64_t>(fused, 1)), 1.0, 3.0));
}

/// For each layer, the share of the arithmetic that comes before its middle.
std::vector<double> depths_of(const Network& network) {
    std::vector<double> depths;
    double before = 0;
    for (const Layer& layer : network.layers()) {
        const double flops = layer.is_replaced_by_detector ? 0 : double(layer.flops);
        depths.push_back(before + flops / 2);
        before += flops;
    }
    std::ranges::transform(depths, depths.begin(), [&](double depth) { return depth / (before + 1); });
    return depths;
}

/// Later layers average a layer's errors out, while those of the last ones go straight to the boxes, and little work is
/// left to save after them.
double factor_at(double depth) {
    constexpr double backbone_end = 0.4, head_start = 0.7;
    return std::lerp(1.6, 0.65, std::clamp((depth - backbone_end) / (head_start - backbone_end), 0.0, 1.0));
}

/// Unset unless the layer is a smaller image of the picture. A gate has one pixel, and a list of boxes other sides.
std::optional<double> stride_of(const Layer& layer, const InputFormat& input) {
    if (layer.shape.size() != 4 || std::min(layer.shape[2], layer.shape[3]) <= 1) {
        return std::nullopt;
    }
    const double down = double(input.height) / double(layer.shape[2]),
                 across = double(input.width) / double(layer.shape[3]);
    const bool is_like_picture = std::max(down, across) < 1.5 * std::min(down, across);
    return is_like_picture ? std::optional<double>(rounded(std::sqrt(down * across))) : std::nullopt;
}

} // namespace

ChangeRule graded(ChangeRule rule, const Network& network) {
    const std::vector<double> depths = depths_of(network);
    for (std::size_t index = 0; index < depths.size(); ++index) {
        if (const Layer& layer = network.layers()[index]; layer.has_threshold) {
            rule.layer_thresholds[layer.name] = scaled(rule.layer_threshold, factor_at(depths[index]));
        }
    }
    return rule;
}

CoarseLayers coarse_layers_of(const Network& network) {
    if (network.model().heads.empty()) {
        return {};
    }
    const std::vector<double> depths = depths_of(network);
    CoarseLayers coarse{.head_stride = INFINITY};
    for (std::size_t index = 0; index < depths.size(); ++index) {
        const Layer& layer = network.layers()[index];
        const std::optional<double> stride = stride_of(layer, network.model().input);
        if (stride && layer.has_threshold) {
            coarse.strides[layer.name] = *stride;
        }
        if (stride && layer.flops > 0 && depths[index] > 0.5) {
            coarse.head_stride = std::min(coarse.head_stride, *stride);
        }
    }
    std::erase_if(coarse.strides, [&](const auto& layer) { return layer.second <= coarse.head_stride; });
    return coarse;
}

} // namespace net

ChangeRule ChangeRule::cautious(const Network& network, const Keep& keep) {
    const Measure measure = measure_for(network.model(), keep);
    const Keep suits = measure == Measure::psnr ? Keep{38, Keep::Unit::decibels} : Keep{0.97};
    ChangeRule rule = measure == Measure::psnr       ? ChangeRule{12, 1, 0.25F}
                      : measure == Measure::features ? ChangeRule{4, 2, 0.1F}
                      : measure == Measure::classes  ? ChangeRule{10, 2, 0.1F}
                                                     : ChangeRule{20, 5, 0.34F};
    rule.adaptive = true;
    rule.taper = net::taper_for(keep);
    if (measure == Measure::boxes) {
        rule = net::graded(rule, network);
    } else {
        rule.layer_threshold = net::scaled(rule.layer_threshold, net::gain_from_fusion(network));
    }
    const double ratio = Agreement::allowed_loss(measure, keep) / Agreement::allowed_loss(measure, suits);
    const double scale = std::pow(ratio, 1 / net::risk_exponent(measure));
    return net::scaled(rule, std::min(scale, net::largest_scale(rule) / 2));
}

} // namespace convoy
