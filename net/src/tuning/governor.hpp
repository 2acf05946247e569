#pragma once

#include <convoy/net/agreement.hpp>
#include <convoy/net/runner.hpp>

namespace convoy::net {

/// Decides, for one stream, when to audit and how to scale its rule. It sees nothing of other streams or of the clock.
/// An age is the count of the stream's frames so far.
class Governor {
public:
    struct Settings {
        Measure measure = Measure::boxes;
        double aim = 0;
        double largest_scale = 1;
        /// The share of a dense frame's work that an audit takes, and the share of the picture that it sees.
        double audit_cost = 1;
        double audit_coverage = 1;
    };

    explicit Governor(const Settings& settings) : settings_(settings) {}

    double scale() const { return scale_; }
    /// `sparse_frames` are those since the last dense one.
    bool wants_audit(std::int64_t age, std::int64_t sparse_frames) const;
    void audit_started(std::int64_t age, std::int64_t sparse_frames);
    bool wants_refresh(std::int64_t sparse_frames) const;
    /// True when the error is so large that the stream should be refreshed.
    bool audit_finished(const Agreement& found);
    void observe(const Activity& activity, std::int64_t age);
    /// What earlier audits found no longer holds.
    void distrust(std::int64_t age);

private:
    double period(std::int64_t age) const;

    Settings settings_;
    double scale_ = 1;
    /// The risk as it would be at a scale of 1. Older audits fade.
    Tally evidence_;
    /// The risk above the aim, summed over frames. Later frames make up for it.
    double debt_ = 0;

    std::int64_t trusted_since_ = 0;
    std::int64_t last_audit_ = 0;
    std::int64_t audited_span_ = 0;
    double audited_scale_ = 1;
    double audited_maturity_ = 1;
    bool audit_is_stale_ = false;
    bool alarmed_ = false;

    std::int64_t last_observed_ = -1;
    double work_share_ = 0.25;
    double changed_share_ = 0;
    /// How much changed at the times of the audits.
    std::optional<double> familiar_share_;
};

} // namespace convoy::net
