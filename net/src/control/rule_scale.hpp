#pragma once

#include <convoy/net/change_rule.hpp>

/// A rule's scale is a factor on all of its thresholds. Audits and tuning both adjust it.
namespace convoy::net {

/// Whether the measure counts boxes or classes that disagree. The others average an error.
bool counts_disagreements(Measure measure);
/// The risk grows about as this power of the scale.
double risk_exponent(Measure measure);
/// The risk to steer for, which leaves a margin to what `keep` allows.
double risk_to_aim_for(Measure measure, const Keep& keep);

/// `ChangeRule::taper`. It is 1 for a PSNR, which is no harder to hold in the dark.
float taper_for(const Keep& keep);
/// The `Agreement::loss.count` that it takes to trust a result.
double least_evidence(Measure measure);
inline constexpr double rounding_loss = 1e-10;
/// Whether the loss is more than `keep` allows, and more than rounding.
bool misses(Measure measure, const Tally& loss, const Keep& keep);

/// Of a layer.
float scaled(float threshold, double scale);
/// A scale of zero gives a lossless rule.
ChangeRule scaled(ChangeRule rule, double scale);
/// The factor on the layers' thresholds at a `Scene::contrast`. It is 1 in ordinary light.
double dim_light_scale(double contrast);
ChangeRule with_scaled_layers(ChangeRule rule, double scale);
/// Past this, accuracy falls too fast to be steered. It is at least 1.
double largest_scale(const ChangeRule& rule);
/// The scale, up to 1, that makes a rule about as tight as `cautious`.
double cautious_scale(const ChangeRule& rule, const ChangeRule& cautious);
inline constexpr double largest_level = 40;
inline constexpr double least_scale = 1.0 / 64;

/// To three significant digits, so that the last bits of `pow` and `exp` decide nothing.
float rounded(double value);

} // namespace convoy::net
