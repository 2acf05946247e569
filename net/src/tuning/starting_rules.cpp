#include "tuning/starting_rules.hpp"

#include "control/rule_scale.hpp"

#include <algorithm>
#include <array>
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

/// The curve that tuning finds in detectors. It is low for the first layers, whose errors grow through all others, and
/// for the last, after which little work is left to save. `depth` is the share of the arithmetic that comes before.
double factor_at(double depth) {
    constexpr std::array depths = {0.0, 0.15, 0.35, 0.65, 0.9, 1.0};
    constexpr std::array factors = {0.7, 0.8, 1.6, 1.6, 1.0, 0.9};
    const std::size_t next = std::lower_bound(depths.begin() + 1, depths.end() - 1, depth) - depths.begin();
    return std::lerp(factors[next - 1], factors[next], (depth - depths[next - 1]) / (depths[next] - depths[next - 1]));
}

} // namespace

ChangeRule graded(ChangeRule rule, const Network& network) {
    double all = 1, before = 0;
    for (const Layer& layer : network.layers()) {
        all += double(layer.flops);
    }
    for (const Layer& layer : network.layers()) {
        if (layer.has_threshold) {
            const double depth = (before + double(layer.flops) / 2) / all;
            rule.layer_thresholds[layer.name] = rounded(rule.layer_threshold * factor_at(depth));
        }
        before += double(layer.flops);
    }
    return rule;
}

} // namespace net

ChangeRule ChangeRule::cautious(const Network& network, const Keep& keep) {
    const Measure measure = measure_for(network.model(), keep);
    const Keep suits = measure == Measure::psnr ? Keep{38, Keep::Unit::decibels} : Keep{0.97};
    ChangeRule rule = measure == Measure::psnr       ? ChangeRule{12, 1, 0.25F}
                      : measure == Measure::features ? ChangeRule{4, 2, 0.04F}
                      : measure == Measure::classes  ? ChangeRule{10, 2, 0.1F}
                                                     : ChangeRule{20, 3, 0.23F};
    rule.adaptive = true;
    rule.taper = net::taper_for(keep);
    if (measure == Measure::boxes) {
        rule = net::graded(rule, network);
    } else {
        rule.layer_threshold = net::rounded(rule.layer_threshold * net::gain_from_fusion(network));
    }
    const double ratio = Agreement::allowed_loss(measure, keep) / Agreement::allowed_loss(measure, suits);
    const double scale = std::pow(ratio, 1 / net::risk_exponent(measure));
    return net::scaled(rule, std::min(scale, net::largest_scale(rule) / 2));
}

} // namespace convoy
