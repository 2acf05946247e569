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
constexpr CostEstimate costs{.idle = 0.1, .probe = 0.01};
constexpr double whole_cost = 1.5;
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
    float contrast = 1;
    bool has_dark_corner = false;
    std::size_t view = 37;
    Agreement audit = losing(0);
    double largest_box = 0;

    std::int64_t age = 0;
    std::map<std::int64_t, FrameCounts> counts;
    Ages dense, baselines, comparisons, rule_changes; ///< Each frame's age before it ran.

    void play(std::int64_t frames) {
        for (const std::int64_t end = age + frames; age < end; ++age) {
            const auto lagged = counts.find(age - Activity::lag);
            const FrameMode mode =
                policy.next_mode(age, lagged != counts.end() ? std::optional(lagged->second) : std::nullopt, false);
            if (mode == FrameMode::sparse || mode == FrameMode::probe) {
                const double work_share = mode == FrameMode::probe ? 1 : changed_share;
                counts[age] = {mode, changed_share, work_share, std::lerp(costs.idle, whole_cost, changed_share)};
            }
            note(dense, mode != FrameMode::sparse);
            if (has_audits && policy.needs_review()) {
                review();
            }
        }
    }

    void review() {
        if (policy.audit_is_due(age + 1)) {
            policy.note_audit(comparisons.empty() ? Agreement() : audit, largest_box);
        }
        std::vector<float> pixels(columns * columns);
        for (std::size_t index = 0; index < pixels.size(); ++index) {
            const bool is_dark = has_dark_corner && index % columns < 4 && index / columns < 4;
            pixels[index] = float(index * view % 200) * (is_dark ? 0.1F : contrast) + brightness;
        }
        const Policy::Review review = policy.review(age + 1, pixels);
        note(baselines, review.audit == Policy::Audit::baseline);
        note(comparisons, review.audit == Policy::Audit::compare);
        note(rule_changes, review.changed_rule);
    }

    void note(Ages& ages, bool happened) const { ages.insert(ages.end(), happened ? 1 : 0, age); }
};

Simulation audited() { return {Policy(start, costs, boxes), true}; }

Simulation with_coarse_layers(const ChangeRule& rule, double largest_box) {
    Policy::AuditSettings settings = boxes;
    settings.coarse_layers = {.head_stride = 8, .strides = {{"middle", 16}, {"deep", 32}}};
    return {.policy = Policy(rule, costs, settings), .has_audits = true, .largest_box = largest_box};
}

/// A layer's threshold over that of the layers that have none of their own.
double weight_of(const Simulation& stream, const std::string& layer) {
    const ChangeRule& rule = stream.policy.rule();
    return rule.layer_thresholds.contains(layer) ? rule.layer_thresholds.at(layer) / rule.layer_threshold : 1;
}

Simulation judged_by(Measure measure, const Keep& keep, double changed_share) {
    return {.policy = Policy(start, costs, Policy::AuditSettings{measure, keep, start, 1, 1, columns}),
            .has_audits = true,
            .changed_share = changed_share,
            .audit = {.measure = measure, .frames = 1, .loss = {1e-6, 1}, .risk = {1e-6, 1}}};
}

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

    TEST_CASE("a retry in a scene that is still busy ends at its first counted frame") {
        Simulation stream{.policy = Policy(start, costs), .changed_share = 0.85};
        stream.play(20);
        const std::int64_t first_try = 20 - std::ssize(stream.dense);
        stream.play(180);
        CHECK(first_try == 1 + Activity::lag);
        CHECK(200 - std::ssize(stream.dense) - first_try == Activity::lag);
    }

    TEST_CASE("the policy neither runs sparse nor audits where that cannot pay") {
        Simulation stream{Policy(start, {.idle = 0.95}, boxes), true};
        stream.play(100);
        CHECK(stream.dense.size() == 100);
        CHECK(stream.policy.back_off_reason() == BackOffReason::cannot_pay);
        CHECK_FALSE(stream.policy.needs_review());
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

    TEST_CASE("a stream reaches its working point within 50 frames, and is then audited rarely") {
        for (Simulation stream : {audited(), judged_by(Measure::features, {0.97}, 0.2)}) {
            stream.play(50);
            const ChangeRule reached = stream.policy.rule();
            const std::size_t early_audits = stream.comparisons.size();
            stream.play(500);
            CHECK(reached.layer_threshold > 1.5 * start.layer_threshold);
            CHECK(stream.policy.rule() == reached);
            CHECK(stream.comparisons.size() - early_audits <= 10);
        }
    }

    TEST_CASE("settled streams that do unlike amounts of work are still audited on the same few frames") {
        std::map<std::int64_t, int> audits_by_age;
        int audits = 0;
        for (int index = 0; index < 20; ++index) {
            Simulation stream{Policy(start, {.idle = 0.1, .probe = 0.01, .in_batch = true}, boxes), true};
            stream.changed_share = 0.05 + 0.005 * index;
            stream.play(100);
            stream.comparisons.clear();
            stream.play(600);
            for (const std::int64_t age : stream.comparisons) {
                ++audits_by_age[age];
                ++audits;
            }
        }
        CHECK(audits >= 20 * 600 / 135);
        CHECK(audits >= 4 * std::ssize(audits_by_age));
    }

    TEST_CASE("a still picture is audited rarely from the start, and at once when something moves") {
        Simulation still = audited();
        still.changed_share = 0;
        still.audit = {.frames = 1};
        Simulation missing = still;
        missing.audit = {.frames = 1, .loss = {1, 1}, .risk = {1, 1}}; // Something too faint to count as a change.
        still.play(100);
        missing.play(100);
        CHECK(still.comparisons.size() == 1);
        CHECK(missing.comparisons.size() >= 4);
        Simulation moving = still;
        moving.changed_share = 0.005;
        moving.play(5);
        CHECK(moving.comparisons.size() == 2);
        still.play(300);
        CHECK(still.comparisons.size() >= 3);
    }

    TEST_CASE("coarse layers are loosened while only small boxes move") {
        Simulation stream = with_coarse_layers(start, 40);
        stream.play(50);
        CHECK(weight_of(stream, "middle") > 1.3);
        CHECK(weight_of(stream, "deep") > 1.3 * weight_of(stream, "middle"));

        Simulation after_cut = stream, missing = stream, empty = stream, shaded = stream;
        after_cut.view = 91;
        after_cut.play(2);
        CHECK(after_cut.policy.rule() == start);
        missing.audit = losing(30);
        empty.largest_box = 0;
        shaded.has_dark_corner = true;
        stream.largest_box = 128;
        for (Simulation* each : {&missing, &empty, &shaded, &stream}) {
            each->play(130);
        }
        CHECK(weight_of(missing, "deep") == 1);
        CHECK(weight_of(empty, "deep") == 1);
        CHECK(weight_of(shaded, "deep") == 1);
        CHECK(weight_of(stream, "middle") == 1);
        CHECK(weight_of(stream, "deep") > 1.3);
    }

    TEST_CASE("the level rises in daylight, and not in a dim picture") {
        Simulation bright = audited(), dim = audited();
        dim.contrast = 0.2F;
        bright.play(100);
        dim.play(100);
        CHECK(bright.policy.rule().level > start.level);
        CHECK(dim.policy.rule().level == start.level);
        CHECK(dim.policy.rule().layer_threshold > start.layer_threshold);
    }

    TEST_CASE("boxes that only lag tighten a cheap stream far, and a costly one little") {
        const auto scale_at = [](double changed_share, double lost) {
            Simulation stream = audited();
            stream.changed_share = changed_share;
            stream.audit = {.frames = 1, .loss = {lost, 100}, .risk = {5, 100}};
            stream.play(200);
            return stream.policy.rule().layer_threshold / start.layer_threshold;
        };
        CHECK(scale_at(0.1, 0) < 0.5);
        CHECK(scale_at(0.5, 0) > 0.7);
        CHECK(scale_at(0.5, 2) < 0.5);
    }

    TEST_CASE("a rule that weighs its layers itself keeps those weights") {
        ChangeRule tuned = start;
        tuned.layer_thresholds["deep"] = start.layer_threshold / 2;
        Simulation stream = with_coarse_layers(tuned, 40);
        stream.play(50);
        CHECK(weight_of(stream, "deep") == doctest::Approx(0.5).epsilon(0.01));
        CHECK(weight_of(stream, "middle") == 1);
    }

    TEST_CASE("a picture's first audit acts on its third sparse frame") {
        Simulation stream = judged_by(Measure::psnr, {38, Keep::Unit::decibels}, 0.2);
        stream.audit.loss = stream.audit.risk = {1e-2, 1};
        stream.play(4);
        CHECK(stream.dense == Ages{0, 3});
        CHECK(stream.policy.rule().layer_threshold < start.layer_threshold / 8);
    }

    TEST_CASE("features are not audited on the way to backing off") {
        // At the second share, sparse frames save work and still lose time.
        for (const double changed_share : {1.0, 0.8}) {
            Simulation stream = judged_by(Measure::features, {0.97}, changed_share);
            stream.play(2000);
            CHECK(stream.dense.size() < 2000 - 2 * Activity::lag); // It has tried again.
            CHECK(stream.comparisons.empty());
        }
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
