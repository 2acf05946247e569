#include "control/rule_scale.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace convoy::net {
namespace {

constexpr double largest_layer_threshold = 1.2;
/// A level under the camera's noise costs much and gains little, so the level follows the scale only in part.
constexpr double level_exponent = 0.65;

double mean_threshold(const ChangeRule& rule) {
    double sum = rule.layer_threshold;
    for (const auto& [name, threshold] : rule.layer_thresholds) {
        sum += threshold;
    }
    return std::max(sum / double(rule.layer_thresholds.size() + 1), 1e-9);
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

float scaled(float threshold, double scale) { return rounded(std::min(threshold * scale, 100.0)); }

ChangeRule scaled(ChangeRule rule, double scale) {
    if (scale == 1) {
        return rule;
    }
    const double level = rule.level * std::pow(scale, level_exponent);
    rule.level = rounded(std::min(level, std::max<double>(largest_level, rule.level)));
    return with_scaled_layers(std::move(rule), scale);
}

double dim_light_scale(double contrast) {
    // In dim light an object changes the layers less, while their RMS, and so their thresholds, stay about the same.
    constexpr double ordinary_contrast = 0.5, exponent = 0.45;
    return contrast < ordinary_contrast ? rounded(std::pow(contrast / ordinary_contrast, exponent)) : 1;
}

ChangeRule with_scaled_layers(ChangeRule rule, double scale) {
    if (scale == 1) {
        return rule;
    }
    rule.layer_threshold = scaled(rule.layer_threshold, scale);
    for (auto& [name, threshold] : rule.layer_thresholds) {
        threshold = scaled(threshold, scale);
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

} // namespace convoy::net
