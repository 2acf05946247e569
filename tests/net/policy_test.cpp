// The policy on numbers alone: no device, no network and no frames.

#include "control/policy.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace convoy::net {
namespace {

using Ages = std::vector<std::int64_t>;

constexpr std::size_t columns = 14;
constexpr CostEstimate costs{.idle = 0.1, .whole = 1.5, .probe = 0.01};
const ChangeRule start{.level = 16, .radius = 2, .layer_threshold = 0.2F};
const Policy::AuditSettings boxes{.keep = {0.97}, .cautious_rule = start, .grid_columns = columns};

/// An audit of a hundred boxes.
Agreement losing(double lost) { return {.frames = 1, .loss = {lost, 100}, .risk = {lost, 100}}; }

/// Plays the executor's part, for a scene that the fields describe.
struct Simulation {
    Policy policy;
    bool has_audits = false;
    double changed_share = 0.05;
    float brightness = 0;
    std::size_t view = 37;
    Agreement audit = losing(0);

    std::int64_t age = 0;
    std::map<std::int64_t, FrameCounts> counts;
    Ages dense, baselines, comparisons, rule_changes; ///< Each frame's age before it ran.

    void play(std::int64_t frames) {
        for (const std::int64_t end = age + frames; age < end; ++age) {
            const auto lagged = counts.find(age - Activity::lag);
            const FrameMode mode =
                policy.next_mode(age, lagged != counts.end() ? std::optional(lagged->second) : std::nullopt, false);
            if (mode == FrameMode::sparse || mode == FrameMode::probe) {
                counts[age] = {mode, changed_share, changed_share, std::lerp(costs.idle, costs.whole, changed_share)};
            }
            note(dense, mode != FrameMode::sparse);
            if (has_audits) {
                review();
            }
        }
    }

    void review() {
        if (policy.audit_is_due(age + 1)) {
            policy.note_audit(comparisons.empty() ? Agreement() : audit);
        }
        std::vector<float> pixels(columns * columns);
        for (std::size_t index = 0; index < pixels.size(); ++index) {
            pixels[index] = float(index * view % 200) + brightness;
        }
        const Policy::Review review = policy.review(age + 1, pixels);
        note(baselines, review.audit == Policy::Audit::baseline);
        note(comparisons, review.audit == Policy::Audit::compare);
        note(rule_changes, review.changed_rule);
    }

    void note(Ages& ages, bool happened) const { ages.insert(ages.end(), happened ? 1 : 0, age); }
};

Simulation audited() { return {Policy(start, costs, boxes), true}; }

} // namespace

TEST_SUITE("quick") {
    TEST_CASE("the policy refreshes the first frame, each period's, and one that is asked for") {
        Simulation stream{Policy({.refresh_period = 10}, costs)};
        stream.play(25);
        CHECK(stream.dense == Ages{0, 10, 20});
        CHECK(stream.policy.activity().value().frame == 24 - Activity::lag);
        CHECK(stream.policy.next_mode(25, std::nullopt, true) == FrameMode::refresh);
        CHECK(stream.policy.next_mode(26, std::nullopt, false) == FrameMode::sparse);
    }

    TEST_CASE("the policy backs off from a busy scene and resumes in a calm one, unless the rule forbids it") {
        Simulation stream{.policy = Policy(start, costs), .changed_share = 1};
        Simulation forbidden{.policy = Policy({.back_off = false}, costs), .changed_share = 1};
        stream.play(20);
        forbidden.play(20);
        CHECK(stream.dense.at(1) == 2 + Activity::lag); // Two losing frames, counted late.
        CHECK(stream.policy.back_off_reason() == BackOffReason::too_much_changes);
        CHECK(forbidden.dense == Ages{0});
        stream.changed_share = 0.01;
        stream.play(8);
        CHECK_FALSE(stream.policy.back_off_reason());
    }

    TEST_CASE("the policy neither runs sparse nor audits where that cannot pay") {
        Simulation stream{Policy(start, {.idle = 0.95, .whole = 2}, boxes), true};
        stream.play(100);
        CHECK(stream.dense.size() == 100);
        CHECK(stream.policy.back_off_reason() == BackOffReason::cannot_pay);
        CHECK(stream.baselines.empty());
        CHECK(stream.comparisons.empty());
    }

    TEST_CASE("audits come at growing gaps, and loosen the rule a fixed number of frames later") {
        Simulation stream = audited();
        stream.play(200);
        CHECK(stream.baselines == Ages{0});
        CHECK(stream.dense == Ages{0});
        const Ages& audits = stream.comparisons;
        REQUIRE(audits.size() >= 4);
        CHECK(audits[3] - audits[2] > audits[1] - audits[0]);
        CHECK(stream.rule_changes.at(0) == audits[0] + Policy::audit_lag);
        CHECK(stream.policy.rule().layer_threshold > start.layer_threshold);
        CHECK_FALSE(stream.policy.misses_keep());
    }

    TEST_CASE("an audit that loses many boxes tightens the rule and refreshes the stream") {
        Simulation stream = audited();
        stream.audit = losing(30);
        stream.play(16);
        CHECK(stream.dense == Ages{0, stream.comparisons.at(0) + Policy::audit_lag + 1});
        CHECK(stream.policy.rule().layer_threshold < start.layer_threshold);
        CHECK(stream.policy.misses_keep());
    }

    TEST_CASE("a cut refreshes the next frame and undoes the loosening") {
        Simulation stream = audited();
        stream.play(100);
        REQUIRE(stream.policy.rule() != start);
        stream.view = 91;
        stream.play(3);
        CHECK(stream.dense.at(1) == 101);
        CHECK(stream.policy.rule() == start);
    }

    TEST_CASE("while the exposure swings, every frame is dense") {
        Simulation stream = audited();
        stream.play(10);
        for (int frame = 0; frame < 6; ++frame) {
            stream.brightness += 8;
            stream.play(1);
        }
        CHECK(stream.dense == Ages{0, 11, 12, 13, 14, 15});
        CHECK(stream.policy.back_off_reason() == BackOffReason::unsteady_picture);
    }

    TEST_CASE("a reset goes back to the rule that was last given") {
        const ChangeRule other{.level = 8, .layer_threshold = 0.1F};
        Simulation stream = audited();
        stream.play(100);
        stream.policy.set_rule(other);
        stream.play(100);
        CHECK(stream.policy.rule().layer_threshold > other.layer_threshold);
        stream.policy.reset();
        CHECK(stream.policy.rule() == other);
        CHECK_FALSE(stream.policy.activity());
        CHECK(stream.policy.next_mode(0, std::nullopt, false) == FrameMode::refresh);
    }
}

} // namespace convoy::net
