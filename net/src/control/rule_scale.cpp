#include "control/rule_scale.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace convoy {
namespace net {
namespace {

constexpr double largest_layer_threshold = 0.8;
/// A level under the camera's noise costs much and gains little, so the level follows the scale only in part.
constexpr double level_exponent = 0.65;

double mean_threshold(const ChangeRule& rule) {
    double sum = rule.layer_threshold;
    for (const auto& [name, threshold] : rule.layer_thresholds) {
        sum += threshold;
    }
    return std::max(sum / double(rule.layer_thresholds.size() + 1), 1e-9);
}

/// Layers that run as one share a threshold. Errors add up as squares, so fewer thresholds can each be larger.
double gain_from_fusion(const Network& network) {
    const auto convolutions = std::ranges::count_if(network.model().graph.nodes(),
                                                    [](const Node& node) { return node.op<Conv2d>() != nullptr; });
    const auto fused = std::ranges::count_if(network.layers(), [](const Layer& layer) { return layer.flops > 0; });
    return std::sqrt(std::clamp(double(convolutions) / double(std::max<std::int64_t>(fused, 1)), 1.0, 3.0));
}

/// The shape that tuning finds in detectors. The first layers' errors grow through all others, and the last layers
/// have few left to spare. `depth` is the share of the arithmetic that comes before.
double factor_at(double depth) {
    constexpr std::array depths = {0.0, 0.15, 0.35, 0.65, 0.9, 1.0};
    constexpr std::array factors = {0.7, 0.8, 1.6, 1.6, 1.0, 0.9};
    const std::size_t next = std::lower_bound(depths.begin() + 1, depths.end() - 1, depth) - depths.begin();
    return std::lerp(factors[next - 1], factors[next], (depth - depths[next - 1]) / (depths[next] - depths[next - 1]));
}

} // namespace

bool counts_disagreements(Measure measure) { return measure == Measure::boxes || measure == Measure::classes; }

double risk_exponent(Measure measure) { return counts_disagreements(measure) ? 2.4 : 1.4; }

double risk_to_aim_for(Measure measure, const Keep& keep) {
    // The risk of disagreements is a high estimate already.
    return Agreement::allowed_loss(measure, keep) * (counts_disagreements(measure) ? 1 : 0.86);
}

float taper_for(const Keep& keep) { return keep.unit == Keep::Unit::decibels ? 1 : ChangeRule::dark_taper; }

double least_evidence(Measure measure) { return counts_disagreements(measure) ? 16 : 1; }

bool misses(Measure measure, const Tally& loss, const Keep& keep) {
    return loss.mean() > std::max(Agreement::allowed_loss(measure, keep), rounding_loss);
}

ChangeRule scaled(ChangeRule rule, double scale) {
    if (scale == 1) {
        return rule;
    }
    const double level = rule.level * std::pow(scale, level_exponent);
    rule.level = rounded(std::min(level, std::max<double>(largest_level, rule.level)));
    return with_scaled_layers(std::move(rule), scale);
}

double dim_light_scale(double contrast) {
    // A network makes up for dim light only in part, so what a figure does to its layers falls while their RMS holds.
    constexpr double ordinary_contrast = 0.5, exponent = 0.3;
    return rounded(std::pow(std::min(contrast / ordinary_contrast, 1.0), exponent));
}

ChangeRule with_scaled_layers(ChangeRule rule, double scale) {
    if (scale == 1) {
        return rule;
    }
    const auto apply = [&](float& threshold) { threshold = rounded(std::min(threshold * scale, 100.0)); };
    apply(rule.layer_threshold);
    for (auto& [name, threshold] : rule.layer_thresholds) {
        apply(threshold);
    }
    return rule;
}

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

double largest_scale(const ChangeRule& rule) {
    return std::clamp(largest_layer_threshold / mean_threshold(rule), 1.0, 5.0);
}

double cautious_scale(const ChangeRule& rule, const ChangeRule& cautious) {
    return rounded(std::clamp(mean_threshold(cautious) / mean_threshold(rule), least_scale, 1.0));
}

float rounded(double value) {
    std::array<char, 32> digits{};
    float result = 0;
    std::from_chars(digits.data(),
                    std::to_chars(digits.begin(), digits.end(), value, std::chars_format::scientific, 2).ptr, result);
    return result;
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
