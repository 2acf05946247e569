#pragma once

#include "control/audit_controller.hpp"
#include "control/back_off.hpp"
#include "control/coarse_layers.hpp"
#include "control/scene.hpp"

namespace convoy::net {

/// Makes all decisions for one sparse stream: each frame's mode, the rule, and when to audit. It takes numbers and
/// returns decisions, and knows nothing of devices, of other streams or of the clock. An age is a count of frames.
///
/// Call `next_mode` before each frame. If it `needs_review`, call `review` after it, and before that `note_audit` if
/// `audit_is_due`.
class Policy {
public:
    /// Frames from an audit's start to its effect. This leaves time to gather several streams' audits into a batch, or
    /// to run several batches.
    static constexpr std::int64_t audit_lag = 5;

    struct AuditSettings {
        Measure measure = Measure::boxes;
        Keep keep;
        ChangeRule cautious_rule;
        /// The share of a dense frame's work that an audit takes, and the share of the picture that it sees.
        double cost = 1;
        double coverage = 1;
        /// Of the grid of pixels that `review` gets. Zero if the input is no picture.
        std::size_t grid_columns = 0;
        CoarseLayers coarse_layers;
    };

    enum class Audit {
        none,
        baseline, ///< Only note this frame's results, so that the next audit can tell what changed.
        compare,  ///< Compare this frame with a dense run.
    };

    struct Review {
        Audit audit = Audit::none;
        std::int64_t audit_number = 0; ///< Counts the comparisons before this one.
        bool changed_rule = false;
    };

    Policy(const ChangeRule& rule, const CostEstimate& costs, const std::optional<AuditSettings>& audits = {});

    /// `counts` are those of the frame `Activity::lag` before this one, if it counted anything.
    FrameMode next_mode(std::int64_t age, const std::optional<FrameCounts>& counts, bool wants_refresh,
                        bool batch_is_backed_off = false);

    /// Not without audits, nor for a stream that never runs sparse.
    bool needs_review() const;
    bool audit_is_due(std::int64_t age) const;
    /// `largest_box` is the size of the largest that moved, or zero.
    void note_audit(const Agreement& found, double largest_box = 0);
    /// Whether the last audit found no error only because nothing in the picture changed.
    bool proves_nothing(const Agreement& found) const;
    /// The frames that the last audit stands for.
    std::int64_t audited_span() const;
    /// `age` counts the frame. `pixels` is a grid of its input, as `Scene::observe` takes it.
    Review review(std::int64_t age, std::span<const float> pixels);

    /// For the next frame.
    const ChangeRule& rule() const { return rule_; }
    /// The user's rule. Audits scale it from the next review on.
    void set_rule(const ChangeRule& rule);
    /// Forgets all frames, and goes back to the rule that was last given.
    void reset();

    const std::optional<Activity>& activity() const { return activity_; }
    bool is_backed_off() const { return back_off_.is_backed_off(); }
    std::optional<BackOffReason> back_off_reason() const;
    bool misses_keep() const;

private:
    struct Adjustments {
        double scale = 1, light_scale = 1;
        double box_stride = INFINITY; ///< Layers that are coarser are loosened.
        bool may_raise_level = true;

        bool operator==(const Adjustments&) const = default;
    };

    /// The state of a policy that has audits.
    struct Audited {
        Audited(const AuditSettings& chosen, const ChangeRule& rule, bool in_batch);

        AuditSettings settings;
        /// The user's rule, and what the adjustments make of it.
        ChangeRule base_rule, scaled_rule;
        bool weighs_own_layers; ///< As a profile does, or a rule made by hand.
        Adjustments adjustments;
        double largest_box = 0;    ///< That moved in the latest audits. Older ones fade.
        bool has_new_rule = false; ///< The user has set one since the last review.
        AuditController controller;
        Scene scene;
        std::int64_t sparse_frames = 0;   ///< In a row.
        std::int64_t unsteady_frames = 0; ///< In a row.
        std::int64_t comparisons = 0;
        std::optional<std::int64_t> due; ///< The age at which the audit under way takes effect.
    };

    void observe_scene(Audited& audited, std::int64_t age, std::span<const float> pixels);
    Review choose_audit(Audited& audited, std::int64_t age) const;
    static Adjustments wanted_adjustments(const Audited& audited);
    /// Says whether the rule changed.
    bool rescale_rule(Audited& audited, std::int64_t age);

    ChangeRule rule_;
    CostEstimate costs_;
    BackOff back_off_;
    bool wants_refresh_ = false;
    std::optional<Activity> activity_;
    std::optional<Audited> audited_;
};

} // namespace convoy::net
