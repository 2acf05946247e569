#include "scenes.hpp"

#include "control/audit_controller.hpp"

#include <convoy/net/profile.hpp>
#include <convoy/net/rule_choice.hpp>

namespace convoy::testing {
namespace {

Detection box_at(float left, float score = 0.9F, std::int64_t class_index = 0) {
    return {class_index, score, {left, 0, left + 20, 40}};
}

/// Starts and finishes an audit every 16 frames, with a tenth of the picture changing.
class Audited {
public:
    explicit Audited(const net::AuditController::Settings& settings)
        : controller(settings), measure_(settings.measure) {}

    double audit(const Tally& loss) {
        age_ += 16;
        controller.observe({age_, 0.1, 0.2}, age_);
        controller.audit_started(age_, age_);
        controller.audit_finished({measure_, 1, loss, loss});
        return controller.scale();
    }

    net::AuditController controller;

private:
    Measure measure_;
    std::int64_t age_ = 0;
};

TEST_CASE("boxes that sit still do not hide one that is missed, or one that lingers") {
    const std::vector<Detection> parked = {box_at(0, 0.9F, 2), box_at(30, 0.8F, 2), box_at(60, 0.7F, 2)};
    std::vector<Detection> with_person = parked;
    with_person.push_back(box_at(100));
    CHECK_FALSE(compare_changed_boxes(parked, parked, parked).value());
    CHECK(compare_boxes(with_person, parked).value() == doctest::Approx(6.0 / 7));
    CHECK(compare_changed_boxes(parked, with_person, parked).value() == 0);
    CHECK(compare_changed_boxes(with_person, parked, with_person).value() == 0);
    CHECK(compare_changed_boxes(with_person, with_person, parked).value() == 0);

    std::vector<Detection> walked = parked;
    walked.push_back(box_at(110));
    const Agreement found = compare_changed_boxes(with_person, walked, walked);
    CHECK((found.value() == 1 && found.loss.count == 2));
}

TEST_CASE("audits give a verdict only on enough evidence, or on a miss") {
    const auto verdict = [](const Tally& loss) { return Audits{Keep{0.97}, {Measure::boxes, 5, loss}}.verdict(); };
    CHECK(verdict({0, 0}) == Verdict::unproven);
    CHECK(verdict({0, 6}) == Verdict::unproven);
    CHECK(verdict({1, 6}) == Verdict::unproven);
    CHECK(verdict({2, 6}) == Verdict::missed);
    CHECK(verdict({1, 20}) == Verdict::missed);
    CHECK(verdict({1, 60}) == Verdict::held);
}

TEST_CASE("a few boxes do not loosen the rule, and it tightens again when nothing is left to check") {
    Audited stream({.keep = {0.97}, .largest_scale = 3});
    for (int audit = 0; audit < 3; ++audit) {
        CHECK(stream.audit({0, 4}) == 1);
    }
    for (int audit = 0; audit < 5; ++audit) {
        stream.audit({0, 20});
    }
    CHECK(stream.controller.scale() > 2);
    Audited noisy = stream;
    noisy.controller.set_dim_or_noisy(true);
    CHECK(noisy.audit({0, 20}) == doctest::Approx(1.2));
    for (int audit = 0; audit < 12; ++audit) {
        stream.audit({0, 0});
    }
    CHECK(stream.controller.scale() == doctest::Approx(1).epsilon(0.1));
}

TEST_CASE("one lost box among a few tightens the rule by a step, and a second by much more") {
    Audited stream({.keep = {0.97}, .largest_scale = 3});
    CHECK(stream.audit({1, 2}) == 0.75);
    CHECK_FALSE(stream.controller.clearly_misses());
    CHECK(stream.audit({1, 2}) < 0.3);
    CHECK(stream.controller.clearly_misses());
}

TEST_CASE("a tuned rule falls back to the cautious one in a scene that gives no evidence") {
    Audited stream({.keep = {0.97}, .cautious_scale = 0.4, .largest_scale = 2});
    CHECK(stream.audit({0, 10}) == 1);
    for (int audit = 0; audit < 12; ++audit) {
        stream.audit({0, 0});
    }
    CHECK(stream.controller.scale() == doctest::Approx(0.4).epsilon(0.1));
}

TEST_CASE("while audits miss, however narrowly, the rule tightens down to lossless, and later tries thresholds again") {
    for (const auto& [measure, keep, loss] :
         {std::tuple(Measure::boxes, Keep{0.97}, Tally{1, 30}), {Measure::psnr, decibels(38), Tally{1.7e-4, 1}}}) {
        Audited stream({.measure = measure, .keep = keep, .largest_scale = 3});
        for (int audit = 0; audit < 6 && stream.controller.scale() > 0; ++audit) {
            const double before = stream.controller.scale();
            stream.controller.forget_evidence(0); // Events in the scene do not undo it.
            CHECK(stream.audit(loss) < before);
            CHECK(stream.controller.is_missing());
        }
        CHECK(stream.controller.scale() == 0);
        CHECK(stream.audit({0, loss.count}) == 0);
        CHECK_FALSE(stream.controller.is_missing());
        CHECK(stream.audit({0, loss.count}) > 0);
    }
}

TEST_CASE("a mean error that jumps at some scale is not run into again and again") {
    Audited stream({.measure = Measure::psnr, .keep = decibels(38), .largest_scale = 3});
    int misses = 0;
    for (int audit = 0; audit < 40; ++audit) {
        stream.audit({stream.controller.scale() > 0.5 ? 4e-4 : 1e-6, 1});
        misses += stream.controller.is_missing() ? 1 : 0;
    }
    CHECK((misses <= 3 && stream.controller.scale() > 0.2));
}

TEST_CASE("audits of a picture that never changes prove nothing") {
    const Network network(test_device(), small_filter(48, 64));
    Runner runner(network, {.rule = ChangeRule::cautious(network, {}).without_back_off(), .keep = Keep{}});
    for (int frame = 0; frame < 40; ++frame) {
        runner.infer(Scene().frame(0));
    }
    CHECK(runner.statistics().audits.value().verdict() == Verdict::unproven);
    CHECK(runner.stream(0).rule() == runner.options().rule);
}

TEST_CASE("a stream that no thresholds suit ends lossless, and says that it missed") {
    // The gain makes a fraction of a step in the input a large error in the output.
    Model model{.input = {.width = 64, .height = 48, .channels = 1}, .is_image_to_image = true};
    const Value picture = model.graph.input("picture", {1, 1, 48, 64});
    model.graph.output("matte", model.graph.conv2d("gain", picture, filled({1, 1, 1, 1}, 400)));
    const Network network(test_device(), model);
    Runner runner(network,
                  {.rule = ChangeRule::cautious(network, decibels(38)).without_back_off(), .keep = decibels(38)});
    bool warned = false, was_lossless = false;
    for (std::int64_t number = 0; number < 100 && !was_lossless; ++number) {
        runner.infer(Scene{.noise = 0.3F}.frame(number));
        warned |= runner.stream(0).misses_keep();
        was_lossless = runner.stream(0).rule().level == 0;
    }
    CHECK((warned && was_lossless));
    CHECK(runner.statistics().audits.value().verdict() == Verdict::missed);
}

TEST_CASE("one lost face among thousands of anchors fails the measure of features, in any layout") {
    constexpr std::int64_t anchors = 4420;
    for (const bool anchors_first : {true, false}) {
        // Two scores that add up to 1, and a coordinate in pixels.
        const auto outputs = [&](float face) {
            HostTensor values(DType::float32, anchors_first ? Shape{1, anchors, 3} : Shape{1, 3, anchors});
            for (std::int64_t anchor = 0; anchor < anchors; ++anchor) {
                const float score = anchor == 77 ? face : 0.05F + 0.001F * float(anchor % 13);
                for (std::int64_t field = 0; const float value : {1 - score, score, float(anchor % 320)}) {
                    values.set(anchors_first ? anchor * 3 + field : field * anchors + anchor, value);
                    ++field;
                }
            }
            return std::vector{values};
        };
        const auto holds = [&](float dense, float sparse) {
            return compare_outputs({}, Measure::features, outputs(dense), outputs(sparse)).holds({0.97});
        };
        CHECK(holds(0.8F, 0.79F));
        CHECK_FALSE(holds(0.8F, 0.45F));
        CHECK_FALSE(holds(0.05F, 0.6F));
    }
}

TEST_CASE("a profile is audited at its own accuracy unless that is turned off, and a level that is given is absolute") {
    const Network network(test_device(), small_filter(16, 16));
    const TemporaryFolder folder;
    const std::string path =
        folder.write("p.json", to_json({fingerprint(network.model()), ChangeRule::typical(), decibels(41), 16, 16}));
    const auto options_of = [&](const RuleChoice& choice) { return choice.runner_options(network); };
    CHECK(options_of({.profile = path}).keep == decibels(41));
    CHECK(options_of({.profile = path}).rule == ChangeRule::typical());
    CHECK(options_of({.profile = path, .keep = decibels(30)}).keep == decibels(30));
    CHECK_FALSE(options_of({.profile = path, .audits = false}).keep);
    CHECK_FALSE(options_of({.profile = path, .level = 9}).rule.value().adaptive);
    CHECK(options_of({.profile = path, .level = 9}).rule.value().taper == ChangeRule::dark_taper);
    CHECK(options_of({.profile = path, .layer_threshold = 0.1F}).rule.value().taper == 1);
    CHECK_ERROR(options_of({.base = RuleChoice::Base::automatic, .audits = false}), "need audits");
}

TEST_CASE("a stream that runs dense says why") {
    const Network network(test_device(), small_filter(96, 128), {.mode = Mode::exact});
    const auto statistics = [&](const RunnerOptions& options, const std::function<HostTensor(std::int64_t)>& frame_at) {
        Runner runner(network, options);
        for (std::int64_t number = 0; number < 20; ++number) {
            runner.infer(frame_at(number));
        }
        const Statistics found = runner.statistics();
        CHECK(runner.stream(0).back_off_reason() == found.back_off_reason);
        CHECK((found.backed_off_frames >= 10) == found.back_off_reason.has_value());
        return found;
    };
    const auto noisy = [](std::int64_t number) { return Scene{96, 128}.frame(number); };
    const auto fading = [](std::int64_t number) { return Scene{96, 128, 1, -3 * float(number)}.frame(number); };
    const ChangeRule rule = ChangeRule::typical().without_back_off();
    CHECK_FALSE(statistics({.rule = rule}, noisy).back_off_reason);
    CHECK(statistics({.rule = ChangeRule::lossless()}, noisy).back_off_reason == BackOffReason::too_much_changes);
    CHECK(statistics({.rule = rule, .keep = decibels(38)}, fading).back_off_reason == BackOffReason::unsteady_picture);
}

} // namespace
} // namespace convoy::testing
