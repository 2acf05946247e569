#include "tuning/governor.hpp"

#include "tuning/rule_scale.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr double shortest_period = 6;
constexpr double longest_period = 128;
/// Audits may take this share of the stream's own work, and this share of a dense run's besides.
constexpr double share_of_own_work = 0.12;
constexpr double share_of_dense_work = 0.004;
/// The frames over which a debt is repaid.
constexpr double repayment_frames = 96;
constexpr double least_frames_between_refreshes = 48;
constexpr double work_between_refreshes = 2.5; ///< In dense frames.
/// After a dense frame, the error takes about so many frames to reach its usual size.
constexpr double frames_to_mature = 16;

/// The risk rises ever more steeply, and shows late. So the steps shrink as the rule loosens.
double largest_step(double scale, const Governor::Settings& settings) {
    if (!counts_disagreements(settings.measure)) {
        return settings.audit_coverage < 1 ? 1.08 : 1.25;
    }
    return scale < 1.3 ? 1.7 : scale < 2 ? 1.3 : 1.12;
}

} // namespace

double Governor::period(std::int64_t age) const {
    const double affordable = settings_.audit_cost / (share_of_own_work * work_share_ + share_of_dense_work);
    // A new scene is audited at gaps that double.
    const double young = double(age - trusted_since_) / (settings_.audit_coverage < 1 ? 3 : 2);
    return std::clamp(std::min(alarmed_ ? affordable / 3 : affordable, young), shortest_period, longest_period);
}

bool Governor::wants_audit(std::int64_t age, std::int64_t sparse_frames) const {
    const auto settled = double(std::min(sparse_frames, age - trusted_since_));
    return double(age - last_audit_) >= period(age) && settled >= frames_to_mature / 2;
}

bool Governor::wants_refresh(std::int64_t sparse_frames) const {
    // What moves leaves a trail of errors just under the thresholds. A mean over the picture feels them add up, and one
    // dense frame clears them for less work than tighter thresholds would take.
    const double risk = evidence_.mean() * std::pow(scale_, risk_exponent(settings_.measure));
    return !counts_disagreements(settings_.measure) && risk > 0.7 * settings_.aim &&
           double(sparse_frames) >= std::max(least_frames_between_refreshes, work_between_refreshes / work_share_);
}

void Governor::audit_started(std::int64_t age, std::int64_t sparse_frames) {
    audited_maturity_ = std::min(double(sparse_frames) / frames_to_mature, 1.0);
    audited_span_ = std::min<std::int64_t>(age - last_audit_, longest_period);
    last_audit_ = age;
    audited_scale_ = scale_;
    audit_is_stale_ = false;
    familiar_share_ = std::lerp(familiar_share_.value_or(changed_share_), changed_share_, 0.5);
}

bool Governor::audit_finished(const Agreement& found) {
    // Where much of the work is left in any case, as with a moving camera, a looser rule has little to gain.
    const double busy = counts_disagreements(found.measure) ? std::clamp((work_share_ - 0.25) / 0.25, 0.0, 1.0) : 0;
    const double aim = settings_.aim * (1 - busy / 2);
    if (found.risk.count == 0 || aim <= 0 || audit_is_stale_) {
        alarmed_ = false;
        return false; // A picture with no objects proves nothing.
    }
    const bool whole = settings_.audit_coverage == 1;
    const double risk = found.risk.mean();
    const double exponent = risk_exponent(settings_.measure);
    const double fading = whole ? 0.6 : 1 - std::max(0.15, settings_.audit_coverage / 2);
    evidence_ = {fading * evidence_.error + found.risk.error / audited_maturity_ / std::pow(audited_scale_, exponent),
                 fading * evidence_.count + found.risk.count};
    debt_ = std::clamp(debt_ + (risk - aim) * double(audited_span_), -0.1 * aim * repayment_frames,
                       0.6 * aim * repayment_frames);

    // Few scores, or a part of the picture, cannot justify more than the starting rule. In a busy scene the
    // next frames differ most from those that were audited.
    const double doubt = counts_disagreements(found.measure) ? 2 + 8 * busy * busy : whole ? 0 : 0.5;
    const double expected = std::max(evidence_.mean(), (evidence_.error + doubt * aim) / (evidence_.count + doubt));
    const double wanted = std::pow((aim - debt_ / repayment_frames) / std::max(expected, 1e-30), 1 / exponent);
    const double step = largest_step(scale_, settings_);
    scale_ = rounded(std::clamp(std::min(wanted, scale_ * step), least_scale, settings_.largest_scale));

    const double tolerated = whole ? 2 : 3;
    alarmed_ = risk > tolerated * aim;
    return risk > 1.5 * tolerated * aim;
}

void Governor::observe(const Activity& activity, std::int64_t age) {
    if (activity.frame == last_observed_) {
        return;
    }
    const double usual = last_observed_ < 0 ? activity.changed_share : changed_share_;
    last_observed_ = activity.frame;
    work_share_ = std::lerp(work_share_, activity.work_share, 0.2);
    // One frame, such as a codec's key frame, does not make a busy scene.
    changed_share_ = std::lerp(usual, std::min(activity.changed_share, 3 * usual + 0.05), 0.25);
    // The camera began to move, or something entered a scene in which there was nothing to get wrong.
    if (familiar_share_ && changed_share_ > 2.5 * *familiar_share_ + 0.02) {
        distrust(age);
    }
}

void Governor::distrust(std::int64_t age) {
    scale_ = std::min(scale_, 1.0);
    evidence_ = {};
    familiar_share_.reset();
    trusted_since_ = age;
    audit_is_stale_ = true;
}

} // namespace convoy::net
