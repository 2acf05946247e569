#include "control/audit_controller.hpp"

#include "control/rule_scale.hpp"

#include <algorithm>
#include <cmath>

namespace convoy::net {
namespace {

constexpr double shortest_period = 6;
constexpr double longest_period = 128;
/// Audits may take this share of the stream's own work, or of the work that it saves if that is less, and a little
/// of a dense run's besides.
constexpr double share_of_own_work = 0.12, share_once_converged = 0.06;
constexpr double share_of_dense_work = 0.004;
/// A stream that does more than this share of the work is about to back off, and an audit would only add to its loss.
constexpr double futile_work_share = 0.9;
/// Past this share, a much tighter rule would make a small network back off.
constexpr double costly_work_share = 0.4;
constexpr double converged_step = 1.15;
/// The frames over which tighter thresholds make up for excess risk.
constexpr double repayment_frames = 96;
constexpr double least_frames_between_refreshes = 48;
constexpr double work_between_refreshes = 2.5; ///< In dense frames.
/// After a dense frame, the error takes about so many frames to reach its usual size.
constexpr double frames_to_mature = 16;
constexpr double still_share = 0.0005; ///< Of the input's pixels.
/// A factor on the target risk, since audits see few boxes and the accuracy should hold over any few seconds.
constexpr double sampling_margin = 0.8;
constexpr double tightening = 0.75;
constexpr double largest_when_dim_or_noisy = 1.2;
constexpr double ceiling_growth = 1.02;
constexpr std::int64_t most_lossless_audits = 32;

/// The most that one audit may loosen the rule. The risk rises steeply with the scale and is seen late, so looser
/// rules take smaller steps.
double largest_step(double scale, const AuditController::Settings& settings) {
    if (!counts_disagreements(settings.measure)) {
        return settings.audit_coverage < 1 ? 1.08 : settings.measure == Measure::features ? 1.6 : 1.25;
    }
    return scale < 1.3 ? 1.7 : scale < 2 ? 1.3 : 1.12;
}

/// At most half the period. Powers of three keep out of step with the usual periods of key frames and refreshes.
std::int64_t step_for(double period) {
    std::int64_t step = 1;
    while (double(3 * step) <= period / 2) {
        step *= 3;
    }
    return step;
}

} // namespace

AuditController::AuditController(const Settings& settings)
    : settings_(settings), target_risk_(risk_to_aim_for(settings.measure, settings.keep) *
                                        (counts_disagreements(settings.measure) ? sampling_margin : 1)) {
    // A rule that is looser than the cautious one was tuned or chosen on purpose, so it starts with some evidence.
    if (settings.cautious_scale < 1 && counts_disagreements(settings.measure)) {
        const double credit = 2 * least_evidence(settings.measure);
        evidence_ = {target_risk_ * credit / 2, credit};
    }
}

bool AuditController::is_settled() const { return has_converged_ || (found_nothing_ && changed_share_ < still_share); }

double AuditController::period(std::int64_t age) const {
    const double share = has_converged_ ? share_once_converged : share_of_own_work;
    const double affordable =
        settings_.audit_cost / (share * std::min(work_share_, 1 - work_share_) + share_of_dense_work);
    // A new scene is audited at gaps that double, until it has settled.
    const double since_new_scene =
        is_settled() ? longest_period : double(age - trusted_since_) / (settings_.audit_coverage < 1 ? 3 : 2);
    return std::clamp(std::min(audits_more_often_ ? affordable / 3 : affordable, since_new_scene), shortest_period,
                      longest_period);
}

bool AuditController::wants_audit(std::int64_t age, std::int64_t sparse_frames) const {
    const auto settled = double(std::min(sparse_frames, age - trusted_since_));
    const auto waited = double(age - last_audit_);
    // A stream that is often refreshed never settles, and still has to be checked.
    const bool is_overdue = waited >= 2 * std::max(period(age), frames_to_mature);
    // No starting rule suits every model that is judged by a mean error, and a bad one shows at once.
    const bool is_first = last_audit_ == 0 && !counts_disagreements(settings_.measure);
    // The work is counted late. A picture's error is plain to see, so its first audit does not wait for that.
    const bool is_worthwhile = last_work_share_ < futile_work_share || (is_first && settings_.measure == Measure::psnr);
    // Once the period follows the stream's own work, an audit falls on the nearest multiple of a step. So those of
    // streams that began together still come together, and share a batch.
    const bool is_new = !is_settled() && double(age - trusted_since_) <= 3 * period(age);
    const std::int64_t step = is_new || !settings_.shares_batches ? 1 : step_for(period(age));
    const bool is_time = waited + double(step - 1) / 2 >= period(age) && age % step == 0;
    return ((is_first || is_overdue) && sparse_frames > 0 && is_worthwhile) ||
           (is_time && settled >= frames_to_mature / 2);
}

bool AuditController::wants_refresh(std::int64_t sparse_frames) const {
    // Moving objects leave errors just under the thresholds. These add up in a mean over the picture, and one
    // dense frame clears them for less work than tighter thresholds would take.
    const double risk = evidence_.mean() * std::pow(scale_, risk_exponent(settings_.measure));
    return !counts_disagreements(settings_.measure) && risk > 0.7 * target_risk_ &&
           double(sparse_frames) >= std::max(least_frames_between_refreshes, work_between_refreshes / work_share_);
}

void AuditController::audit_started(std::int64_t age, std::int64_t sparse_frames) {
    audited_maturity_ = std::clamp(double(sparse_frames) / frames_to_mature, 0.5, 1.0);
    audited_span_ = std::min<std::int64_t>(age - last_audit_, longest_period);
    last_audit_ = age;
    audited_scale_ = scale_;
    audit_is_stale_ = sparse_frames == 1; // Errors have had no time to add up.
    audited_still_picture_ = changed_share_ < still_share;
    audited_share_ = std::lerp(audited_share_.value_or(changed_share_), changed_share_, 0.5);
}

void AuditController::count_misses(const Agreement& found) {
    // One band of a picture may be far worse than the whole.
    const double fading = settings_.audit_coverage < 1 ? 1 - settings_.audit_coverage : 0.8;
    if (found.loss.count > 0) {
        recent_loss_ = {fading * recent_loss_.error + found.loss.error, fading * recent_loss_.count + found.loss.count};
    }
    const bool missed = misses(settings_.measure, found.loss, settings_.keep) &&
                        misses(settings_.measure, recent_loss_, settings_.keep);
    misses_ = missed ? misses_ + 1 : 0;
}

bool AuditController::clearly_misses() const {
    return is_missing() && (!counts_disagreements(settings_.measure) || recent_loss_.error > 1.5);
}

bool AuditController::trusts_scene() const {
    return compared_ >= least_evidence(settings_.measure) && !is_missing() && !is_dim_or_noisy_;
}

double AuditController::wanted_scale(const Agreement& found, double aim, double busy) {
    const bool counts = counts_disagreements(settings_.measure), whole = settings_.audit_coverage == 1;
    const double exponent = risk_exponent(settings_.measure);
    const double fading = whole ? 0.6 : 1 - std::max(0.15, settings_.audit_coverage / 2);
    evidence_ = {fading * evidence_.error + found.risk.error / audited_maturity_ / std::pow(audited_scale_, exponent),
                 fading * evidence_.count + found.risk.count};
    compared_ += found.loss.count;
    // A few uncertain boxes say little about the frames since the last audit.
    const double excess = (found.risk.mean() - aim) * std::min(found.risk.count / (counts ? 4 : 1), 1.0);
    excess_risk_ = std::clamp(excess_risk_ + excess * double(audited_span_), -0.1 * aim * repayment_frames,
                              0.6 * aim * repayment_frames);

    // Few scores, or a part of the picture, cannot justify more than the cautious rule. In a busy scene the
    // next frames differ most from those that were audited.
    const double prior_weight = counts ? 2 + 8 * busy * busy : whole ? 0 : 0.5;
    const double prior_risk = aim / std::pow(counts ? settings_.cautious_scale : 1, exponent);
    const double blend =
        (evidence_.error + prior_weight * prior_risk) / std::max(evidence_.count + prior_weight, 1e-30);
    const double expected = evidence_.count < prior_weight ? blend : std::max(evidence_.mean(), blend);
    const double wanted = std::pow((aim - excess_risk_ / repayment_frames) / std::max(expected, 1e-30), 1 / exponent);
    // A mean over a still picture is small whatever the rule.
    const bool is_proven = compared_ >= least_evidence(settings_.measure) && (counts || !audited_still_picture_);
    return is_proven ? wanted : std::min(wanted, std::max(scale_, 1.0));
}

void AuditController::leave_lossless() {
    if (++lossless_audits_done_ >= lossless_audits_) {
        lossless_audits_done_ = 0;
        lossless_audits_ = std::min(2 * lossless_audits_, most_lossless_audits);
        scale_ = least_scale;
    }
}

bool AuditController::tightens_in_vain() const {
    const double few = least_evidence(settings_.measure) / 2;
    const bool loses_no_box =
        settings_.measure == Measure::boxes && recent_loss_.count >= few && recent_loss_.error < 0.5;
    return evidence_.count < few || (loses_no_box && work_share_ > costly_work_share);
}

bool AuditController::audit_finished(const Agreement& found) {
    count_misses(found);
    audits_more_often_ = has_converged_ = found_nothing_ = false;
    if (target_risk_ <= 0) {
        return false;
    }
    if (audited_scale_ == 0) {
        leave_lossless();
        return false;
    }
    // Where much of the work is left in any case, as with a moving camera, a looser rule has little to gain.
    const double busy = counts_disagreements(found.measure) ? std::clamp((work_share_ - 0.25) / 0.25, 0.0, 1.0) : 0;
    const double aim = target_risk_ * (1 - 0.375 * busy);
    const double risk = found.risk.mean();
    // An audit that saw nothing change, or that saw another scene, never loosens the rule. Nor does it undo tightening.
    const bool proves_little = found.risk.count == 0 || audit_is_stale_;
    double scale = scale_;
    if (!proves_little || is_missing()) {
        scale = std::min(wanted_scale(found, aim, busy), scale_ * largest_step(scale_, settings_));
    } else if (scale_ > settings_.cautious_scale && !audit_is_stale_) {
        scale = std::clamp(wanted_scale(found, aim, busy), settings_.cautious_scale, scale_);
    }
    if (!counts_disagreements(settings_.measure)) {
        ceiling_ = is_missing() ? tightening * audited_scale_ : ceiling_ * ceiling_growth;
    } else {
        scale = is_dim_or_noisy_ ? std::min(scale, largest_when_dim_or_noisy) : scale;
        if (!clearly_misses() && tightens_in_vain()) {
            scale = std::max(scale, std::min(scale_, tightening * settings_.cautious_scale));
        }
    }
    scale = std::clamp(std::min(scale, ceiling_), least_scale, settings_.largest_scale);
    // The risk need not follow the scale as is assumed. So each miss in a row tightens by more, down to lossless.
    if (is_missing()) {
        scale = std::min(scale, scale_ * std::pow(tightening, misses_));
    }
    // A mean error goes on growing for hundreds of frames, so a scale that stays for now says little of it.
    const bool stays =
        counts_disagreements(settings_.measure) && scale < scale_ * converged_step && scale_ < scale * converged_step;
    const bool is_mature = double(last_audit_ - trusted_since_) >= 2 * frames_to_mature;
    has_converged_ = is_mature && !proves_little && trusts_scene() && (stays || scale == settings_.largest_scale);
    found_nothing_ = counts_disagreements(settings_.measure) && audited_still_picture_ && !audit_is_stale_ &&
                     found.risk.count == 0 && !is_missing() && scale <= settings_.cautious_scale;
    scale_ = scale < least_scale ? 0 : rounded(scale);

    const double tolerated = settings_.audit_coverage == 1 ? 2 : 3;
    const double usual_aim = risk_to_aim_for(settings_.measure, settings_.keep) * (1 - busy / 2);
    const bool is_sure = is_missing() || found.risk.count >= 1;
    audits_more_often_ = is_missing() || (is_sure && risk > tolerated * usual_aim);
    return is_sure && risk > 1.5 * tolerated * usual_aim;
}

void AuditController::observe(const Activity& activity, std::int64_t age) {
    if (activity.frame == last_observed_) {
        return;
    }
    const double usual = last_observed_ < 0 ? activity.changed_share : changed_share_;
    last_observed_ = activity.frame;
    last_work_share_ = activity.work_share;
    work_share_ = std::lerp(work_share_, activity.work_share, 0.2);
    // One frame, such as a codec's key frame, does not make a busy scene.
    changed_share_ = std::lerp(usual, std::min(activity.changed_share, 3 * usual + 0.05), 0.25);
    // The camera began to move, or something entered a scene in which there was nothing to get wrong.
    if (audited_share_ && changed_share_ > 2.5 * *audited_share_ + 0.02) {
        forget_evidence(age);
    }
}

void AuditController::begin_at(std::int64_t age) {
    trusted_since_ = age;
    audit_is_stale_ = true;
    has_converged_ = found_nothing_ = false;
}

void AuditController::forget_evidence(std::int64_t age) {
    // Evidence that tightened the rule is kept.
    if (scale_ >= settings_.cautious_scale) {
        scale_ = settings_.cautious_scale;
        evidence_ = {};
    }
    compared_ = 0;
    audited_share_.reset();
    begin_at(age);
}

} // namespace convoy::net
