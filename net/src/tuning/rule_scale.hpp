#pragma once

#include <convoy/net/agreement.hpp>
#include <convoy/net/runner.hpp>

/// The one dial that audits and tuning turn: a factor on all of a rule's thresholds.
namespace convoy::net {

/// As against averaging an error.
bool counts_disagreements(Measure measure);
/// The risk grows about as this power of the scale.
double risk_exponent(Measure measure);
/// The risk to steer for, which leaves a margin to what `keep` allows.
double risk_to_aim_for(Measure measure, const Keep& keep);

ChangeRule scaled(ChangeRule rule, double scale);
/// Gives each layer its own multiple of the rule's common threshold, by its depth.
ChangeRule graded(ChangeRule rule, const Network& network);
/// Past this, accuracy falls too fast to be steered. It is at least 1.
double largest_scale(const ChangeRule& rule);
inline constexpr double least_scale = 1.0 / 64;

/// To three significant digits, so that the last bits of `pow` and `exp` decide nothing.
float rounded(double value);

} // namespace convoy::net
