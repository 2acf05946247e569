#pragma once

#include <convoy/net/change_rule.hpp>

#include <cmath>

namespace convoy::net {

/// Decides, for one stream, when to audit and how to scale its rule. It sees nothing of other streams or of the clock.
/// An age is the count of the stream's frames so far.
class AuditController {
public:
    struct Settings {
        Measure measure = Measure::boxes;
        Keep keep;
        /// The scale to return to when nothing shows that a looser one is safe.
        double cautious_scale = 1;
        double largest_scale = 1;
        /// The share of a dense frame's work that an audit takes, and the share of the picture that it sees.
        double audit_cost = 1;
        double audit_coverage = 1;
        /// Audits of streams that fall on the same frame run as one batch.
        bool shares_batches = false;
    };

    explicit AuditController(const Settings& settings);

    /// Zero is lossless.
    double scale() const { return scale_; }
    /// Whether the latest audits found less than the accuracy to keep.
    bool is_missing() const { return misses_ > 0; }
    /// The same, but false if the only evidence is one lost box.
    bool clearly_misses() const;
    /// Whether the audits have seen enough of the present scene, in good light, and found no miss.
    bool trusts_scene() const;
    bool audited_still_picture() const { return audited_still_picture_; }
    std::int64_t audited_span() const { return audited_span_; }
    /// `sparse_frames` are those since the last dense one.
    bool wants_audit(std::int64_t age, std::int64_t sparse_frames) const;
    void audit_started(std::int64_t age, std::int64_t sparse_frames);
    bool wants_refresh(std::int64_t sparse_frames) const;
    /// True when the error is so large that the stream should be refreshed.
    bool audit_finished(const Agreement& found);
    void observe(const Activity& activity, std::int64_t age);
    /// Scores are less steady in a dim or noisy picture, so the scale is capped there.
    void set_dim_or_noisy(bool is_dim_or_noisy) { is_dim_or_noisy_ = is_dim_or_noisy; }
    bool is_dim_or_noisy() const { return is_dim_or_noisy_; }
    /// For a controller that takes over in mid-stream. An audit that is under way cannot loosen its rule.
    void begin_at(std::int64_t age);
    /// The scene has changed, so what earlier audits found no longer holds.
    void forget_evidence(std::int64_t age);

private:
    /// The scale has converged, or cannot until something moves.
    bool is_settled() const;
    double period(std::int64_t age) const;
    void count_misses(const Agreement& found);
    /// Adds `found` to the evidence, and gives the scale that would meet `aim`.
    double wanted_scale(const Agreement& found, double aim, double busy);
    void leave_lossless();
    /// Whether a much tighter rule would cost most of the gain, for one unsteady box among a few or for boxes that
    /// only lag.
    bool tightens_in_vain() const;

    Settings settings_;
    double target_risk_;
    double scale_ = 1;
    /// The risk as it would be at a scale of 1. Older audits fade.
    Tally evidence_;
    /// The risk above the target, summed over frames. Later frames make up for it.
    double excess_risk_ = 0;
    /// How many things the audits have compared since `trusted_since_`.
    double compared_ = 0;
    /// The measured loss, not corrected for the scale. Older audits fade.
    Tally recent_loss_;
    int misses_ = 0; ///< Audits in a row that found too much loss.
    /// The scale stays under this. A mean error may jump where the level meets the noise, so a miss lowers it.
    double ceiling_ = INFINITY;
    /// How many audits a lossless rule lasts before thresholds are tried again, and how many have passed.
    std::int64_t lossless_audits_ = 2, lossless_audits_done_ = 0;

    std::int64_t trusted_since_ = 0;
    std::int64_t last_audit_ = 0;
    std::int64_t audited_span_ = 0;
    double audited_scale_ = 1;
    double audited_maturity_ = 1;
    bool audit_is_stale_ = false;
    bool audited_still_picture_ = false;
    bool audits_more_often_ = false;
    /// The last audit had enough evidence, and hardly moved the scale or took it to its largest.
    bool has_converged_ = false;
    /// The last audit saw a still picture and no result that changed, and left the rule no looser than the cautious
    /// one.
    bool found_nothing_ = false;
    bool is_dim_or_noisy_ = false;

    std::int64_t last_observed_ = -1;
    double work_share_ = 0.25;
    double last_work_share_ = 1;
    double changed_share_ = 0;
    /// The running mean of the share that changed at the times of the audits.
    std::optional<double> audited_share_;
};

} // namespace convoy::net
