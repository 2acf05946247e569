#include "control/policy.hpp"

#include "control/rule_scale.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace convoy::net {
namespace {

constexpr float much_noise = 2; ///< In 255ths of the input's range.
constexpr double box_fading = 0.8;
/// Coarse layers loosen with the scale, so that audits correct both at once.
constexpr double coarse_exponent = 0.75;

AuditController controller_for(const ChangeRule& rule, const Policy::AuditSettings& settings, bool in_batch) {
    // Past these scales, a detector's accuracy falls faster than a few audits can tell. And an audit of features may
    // miss the rare object that matters to them.
    const double cautious = cautious_scale(rule, settings.cautious_rule);
    const double largest = settings.measure == Measure::boxes      ? std::max(1.7 * cautious, 1.0)
                           : settings.measure == Measure::features ? 2
                                                                   : INFINITY;
    return AuditController({.measure = settings.measure,
                            .keep = settings.keep,
                            .cautious_scale = cautious,
                            .largest_scale = std::min(largest_scale(rule), largest),
                            .audit_cost = settings.cost,
                            .audit_coverage = settings.coverage,
                            .shares_batches = in_batch});
}

bool has_own_weights(const ChangeRule& rule, const Policy::AuditSettings& settings) {
    return rule.layer_thresholds != settings.cautious_rule.layer_thresholds;
}

} // namespace

Policy::Audited::Audited(const AuditSettings& chosen, const ChangeRule& rule, bool in_batch)
    : settings(chosen), base_rule(rule), scaled_rule(rule), weighs_own_layers(has_own_weights(rule, chosen)),
      controller(controller_for(rule, chosen, in_batch)), scene(std::max<std::size_t>(chosen.grid_columns, 1)) {}

Policy::Policy(const ChangeRule& rule, const CostEstimate& costs, const std::optional<AuditSettings>& audits)
    : rule_(rule), costs_(costs), back_off_(costs) {
    if (audits) {
        audited_.emplace(*audits, rule, costs.in_batch);
    }
}

FrameMode Policy::next_mode(std::int64_t age, const std::optional<FrameCounts>& counts, bool wants_refresh,
                            bool batch_is_backed_off) {
    if (counts) {
        activity_ = {age - Activity::lag, counts->changed_share, counts->work_share};
        back_off_.note(*counts);
    }
    const bool period_is_over = rule_.refresh_period > 0 && age > 0 && age % rule_.refresh_period == 0;
    return back_off_.next(rule_.back_off, std::exchange(wants_refresh_, false) || wants_refresh || period_is_over,
                          batch_is_backed_off);
}

bool Policy::needs_review() const {
    return audited_ && (audited_->due || back_off_reason() != BackOffReason::cannot_pay);
}

bool Policy::audit_is_due(std::int64_t age) const { return audited_ && audited_->due && *audited_->due <= age; }

void Policy::note_audit(const Agreement& found, double largest_box) {
    Audited& audited = audited_.value();
    audited.due.reset();
    audited.largest_box = largest_box > 0 ? std::max(largest_box, box_fading * audited.largest_box) : 0;
    wants_refresh_ |= found.frames > 0 && audited.controller.audit_finished(found);
}

bool Policy::proves_nothing(const Agreement& found) const {
    const Audited& audited = audited_.value();
    return !counts_disagreements(audited.settings.measure) && audited.controller.audited_still_picture() &&
           found.loss.mean() < rounding_loss;
}

std::int64_t Policy::audited_span() const { return audited_.value().controller.audited_span(); }

Policy::Review Policy::review(std::int64_t age, std::span<const float> pixels) {
    Audited& audited = audited_.value();
    observe_scene(audited, age, pixels);
    if (activity_) {
        audited.controller.observe(*activity_, age);
    }
    Review review = choose_audit(audited, age);
    review.changed_rule = rescale_rule(audited, age);
    return review;
}

void Policy::observe_scene(Audited& audited, std::int64_t age, std::span<const float> pixels) {
    const bool ran_dense = back_off_.last() != FrameMode::sparse;
    audited.sparse_frames = ran_dense ? 0 : audited.sparse_frames + 1;

    // Scores tolerate more drift of the exposure than a mean error does.
    const ChangeRule& rule = audited.scaled_rule;
    const float drift = rule.adaptive && counts_disagreements(audited.settings.measure) ? 0.4F : 0.25F;
    const Scene::Change change = audited.scene.observe(pixels, ran_dense, std::clamp(rule.level, 5.F, 16.F), drift);
    audited.controller.set_dim_or_noisy(dim_light_scale(audited.scene.contrast()) < 1 ||
                                        audited.scene.usual_noise() > much_noise);
    audited.unsteady_frames = change == Scene::Change::none ? 0 : audited.unsteady_frames + 1;
    wants_refresh_ |= change != Scene::Change::none || audited.controller.wants_refresh(audited.sparse_frames);
    if (change == Scene::Change::view) {
        audited.controller.forget_evidence(age);
    }
}

Policy::Review Policy::choose_audit(Audited& audited, std::int64_t age) const {
    if (age == 1 && counts_disagreements(audited.settings.measure)) {
        audited.due = age + audit_lag;
        return {.audit = Audit::baseline};
    }
    // An audit would only add to the loss of such a stream. A picture's error is plain to see, so it is still checked.
    const bool is_futile =
        rule_.back_off && back_off_.is_about_to_back_off() && audited.settings.measure != Measure::psnr;
    if (audited.due || is_futile || !audited.controller.wants_audit(age, audited.sparse_frames)) {
        return {};
    }
    audited.controller.audit_started(age, audited.sparse_frames);
    // No starting rule suits every model that is judged by a mean error, so that first verdict cannot wait.
    const bool is_urgent = audited.comparisons == 0 && !counts_disagreements(audited.settings.measure);
    audited.due = age + (is_urgent ? 1 : audit_lag);
    return {.audit = Audit::compare, .audit_number = audited.comparisons++};
}

Policy::Adjustments Policy::wanted_adjustments(const Audited& audited) {
    const AuditSettings& settings = audited.settings;
    // In a dim or noisy picture, a higher level loses the faintest objects first, and audits seldom see those.
    Adjustments wanted{.scale = audited.controller.scale(), .may_raise_level = !audited.controller.is_dim_or_noisy()};
    if (audited.base_rule.taper < 1 && settings.grid_columns > 0) {
        wanted.light_scale = dim_light_scale(audited.scene.least_contrast());
    }
    // A figure in shade or fog needs the context that the coarse layers give.
    const bool is_well_lit = wanted.light_scale == 1 && !audited.scene.has_dark_part();
    if (wanted.scale > 1 && audited.largest_box > 0 && audited.controller.trusts_scene() && is_well_lit &&
        !audited.weighs_own_layers) {
        wanted.box_stride = settings.coarse_layers.stride_for(audited.largest_box);
    }
    return wanted;
}

bool Policy::rescale_rule(Audited& audited, std::int64_t age) {
    if (std::exchange(audited.has_new_rule, false)) {
        audited.base_rule = audited.scaled_rule = rule_;
        audited.weighs_own_layers = has_own_weights(rule_, audited.settings);
        audited.controller = controller_for(rule_, audited.settings, costs_.in_batch);
        audited.controller.begin_at(age);
        audited.adjustments = {};
    }
    const Adjustments wanted = wanted_adjustments(audited);
    if (std::exchange(audited.adjustments, wanted) == wanted) {
        return false;
    }
    // Assigning a rule to another with the same layers allocates nothing.
    ChangeRule& rule = audited.scaled_rule = audited.base_rule;
    rule = audited.settings.coarse_layers.loosened(std::move(rule), wanted.box_stride,
                                                   std::pow(wanted.scale, coarse_exponent));
    rule = with_scaled_layers(scaled(std::move(rule), wanted.scale), wanted.light_scale);
    rule.level = wanted.may_raise_level ? rule.level : std::min(rule.level, audited.base_rule.level);
    rule_ = rule;
    return true;
}

void Policy::set_rule(const ChangeRule& rule) {
    rule_ = rule;
    if (audited_) {
        audited_->has_new_rule = rule_ != audited_->scaled_rule;
    }
}

void Policy::reset() {
    back_off_ = BackOff(costs_);
    wants_refresh_ = false;
    activity_.reset();
    if (audited_) {
        rule_ = audited_->has_new_rule ? rule_ : audited_->base_rule;
        audited_ = Audited(audited_->settings, rule_, costs_.in_batch);
    }
}

std::optional<BackOffReason> Policy::back_off_reason() const {
    if (is_backed_off()) {
        return back_off_.can_pay() ? BackOffReason::too_much_changes : BackOffReason::cannot_pay;
    }
    return audited_ && audited_->unsteady_frames > 1 ? std::optional(BackOffReason::unsteady_picture) : std::nullopt;
}

bool Policy::misses_keep() const { return audited_ && audited_->controller.clearly_misses() && !is_backed_off(); }

} // namespace convoy::net
