#include "scenes.hpp"

#include "control/audit_controller.hpp"
#include "runtime/audits/band.hpp"

#include <convoy/ops/resample2d.hpp>

namespace convoy::testing {
namespace {

/// These networks are too small for sparse runs to pay.
RunnerOptions audited(const Model& model, const Keep& keep, std::size_t streams = 1) {
    return {.rule = ChangeRule::cautious(Network(test_device(), model), keep).without_back_off(),
            .streams = streams,
            .keep = keep};
}

struct Played {
    Agreement agreement;
    Statistics statistics;
    ChangeRule rule;
};

Played play(const Model& model, const RunnerOptions& options, std::int64_t frames,
            const std::function<HostTensor(std::int64_t)>& frame_at) {
    const Network network(test_device(), model);
    Runner sparse(network, options), dense(network);
    Agreement agreement;
    for (std::int64_t number = 0; number < frames; ++number) {
        const HostTensor frame = frame_at(number);
        agreement += compare_outputs(model, measure_for(model, options.keep.value_or(decibels(1))), dense.infer(frame),
                                     sparse.infer(frame));
    }
    return {agreement, sparse.statistics(), sparse.stream(0).rule()};
}

HostTensor rows_of(const HostTensor& image, std::int64_t first, std::int64_t count) {
    return test_device()->create_stream()->read(test_device()->upload(image).slice(2, first, count));
}

TEST_CASE("an audited stream holds its accuracy, saves work, and reports what it measured") {
    for (const std::int64_t height : {48, 160}) { // The second is audited in bands.
        const Model model = small_filter(height, 64);
        double work = 0;
        for (const Keep& keep : {decibels(36), decibels(50)}) {
            CAPTURE(height);
            CAPTURE(keep.value);
            const Played played =
                play(model, audited(model, keep), 200, [&](auto n) { return Scene{height}.frame(n); });
            CHECK(played.agreement.holds(keep));
            CHECK(played.statistics.work_share > work);
            work = played.statistics.work_share;
            CHECK((keep.value > 40 || work < 0.2));
            const Audits audits = played.statistics.audits.value();
            // A GPU's frames were not waited for, and so not timed.
            CHECK(played.statistics.time_share.has_value() == (test_device()->name() == "cpu"));
            CHECK(audits.keep == keep);
            CHECK(audits.agreement.frames >= 4);
            CHECK(audits.dense_frames < 0.2 * 200);
            CHECK(std::abs(audits.agreement.value().value() - played.agreement.value().value()) < 3);
        }
    }
}

TEST_CASE("audits tighten a rule that is too loose, and loosen one that is too tight") {
    const Model model = small_filter(48, 64);
    const auto frame_at = [](std::int64_t number) { return Scene{.noise = 10}.frame(number); };
    const ChangeRule loose{.level = 30, .radius = 1, .layer_threshold = 0.5F, .back_off = false};
    const Played fixed = play(model, {.rule = loose}, 150, frame_at);
    CHECK_FALSE(fixed.statistics.audits);
    const Keep keep = decibels(fixed.agreement.value().value() + 5);
    const Played tightened = play(model, {.rule = loose, .keep = keep}, 150, frame_at);
    CHECK(tightened.agreement.holds(keep));
    CHECK(tightened.rule.level < loose.level);

    const ChangeRule tight{.level = 4, .radius = 1, .layer_threshold = 0.02F, .back_off = false};
    const auto calm = [](std::int64_t number) { return Scene().frame(number); };
    CHECK(play(model, {.rule = tight, .keep = decibels(30)}, 150, calm).rule.level > 2 * tight.level);
}

TEST_CASE("a fade is followed by dense frames, and a swing of exposure runs dense") {
    const Model model = small_filter(48, 64);
    const Keep keep = decibels(38);
    const auto fading = [](float step) {
        return [=](std::int64_t number) { return Scene{.noise = 1, .brightness = step * float(number)}.frame(number); };
    };
    CHECK(play(model, audited(model, keep), 45, fading(0)).statistics.dense_frames == 1);
    const Played slow = play(model, audited(model, keep), 60, fading(0.2F));
    CHECK(slow.agreement.holds(keep));
    CHECK(slow.statistics.dense_frames > 2);
    CHECK(slow.statistics.dense_frames < 15);
    CHECK(play(model, audited(model, keep), 60, fading(-1.5F)).statistics.dense_frames > 50);
}

TEST_CASE("a cut brings back the starting rule") {
    const Model model = small_filter(48, 64);
    const RunnerOptions options{.rule = ChangeRule{5, 1, 0.05F}.without_back_off(), .keep = decibels(30)};
    const auto frame_at = [](std::int64_t number) { return Scene{.backdrop = number < 80 ? 7U : 800U}.frame(number); };
    const Played before = play(model, options, 80, frame_at), after = play(model, options, 85, frame_at);
    CHECK(before.rule.level > options.rule.value().level);
    CHECK(after.rule == options.rule);
    CHECK(after.statistics.dense_frames > before.statistics.dense_frames);
}

TEST_CASE("in exact mode an audited stream's results depend on its own frames alone") {
    const Model model = small_filter(160, 32);
    const Network network(test_device(), model, {.mode = Mode::exact});
    const Scene scene{160, 32, 6};
    Runner alone(network, audited(model, decibels(40)));
    std::vector<std::vector<HostTensor>> expected;
    for (std::int64_t number = 0; number < 40; ++number) {
        expected.push_back(alone.infer(scene.frame(number)));
    }
    CHECK(alone.stream(0).rule() != audited(model, decibels(40)).rule);

    // More streams than are audited at once. Some stall, and one starts over while its first audit is under way.
    Runner crowd(network, audited(model, decibels(40), 10));
    for (std::size_t step = 0; step < 40; ++step) {
        if (step == 10 || step == 25) {
            crowd.stream(step == 10 ? 6 : 5).reset();
        }
        for (std::size_t index = 0; index < crowd.stream_count(); ++index) {
            if (index == 0 || index > 2 || step % (index + 1) == 0) {
                crowd.stream(index).upload(scene.frame(crowd.stream(index).age()));
            }
        }
        crowd.run();
        if (step % 7 == 4) {
            crowd.statistics();
        }
        for (std::size_t index = 0; index < crowd.stream_count(); ++index) {
            REQUIRE(same_bits(crowd.stream(index).outputs(), expected[crowd.stream(index).age() - 1]));
        }
    }
}

TEST_CASE("an accuracy alone makes a sparse runner, and an agreement of 1 a lossless one") {
    const Model model = small_filter(16, 16);
    const Network network(test_device(), model);
    CHECK(Runner(network, {.keep = decibels(40)}).stream(0).rule() == ChangeRule::cautious(network, decibels(40)));
    const ChangeRule rule = ChangeRule::cautious(network, Keep{1});
    CHECK((rule.level == 0 && rule.layer_threshold == 0));
    CHECK_ERROR(Runner(network, {.keep = Keep{38}}), "cannot keep 38");
}

TEST_CASE("boxes are no evidence where there are none, and what enters a still scene is met with caution") {
    net::AuditController controller({.keep = {0.97}, .largest_scale = 5});
    const auto audit = [&](std::int64_t age, const Tally& risk) {
        controller.observe({age, 0.001, 0.01}, age);
        controller.audit_started(age, age);
        controller.audit_finished({.frames = 1, .loss = risk, .risk = risk});
    };
    audit(8, {0, 0});
    CHECK(controller.scale() == 1);
    audit(16, {0, 40});
    audit(32, {0, 40});
    CHECK(controller.scale() > 2);
    for (std::int64_t age = 200; age < 204; ++age) {
        controller.observe({age, 0.1, 0.3}, age);
    }
    CHECK(controller.scale() == 1);
    CHECK(controller.wants_audit(212, 212));
}

TEST_CASE("a band gives the whole model's rows, through strides, dilation and resampling") {
    Model model{.input = {.width = 16, .height = 256, .channels = 2}};
    Graph& graph = model.graph;
    const Value input = graph.input("in", {1, 2, 256, 16});
    Value x = graph.conv2d("down", input, random_tensor({4, 2, 3, 3}, 1), {}, {.stride = 2, .padding = 1});
    x = graph.conv2d("wide", graph.pool2d("pool", x), random_tensor({4, 4, 3, 3}, 2), {},
                     {.padding = 2, .dilation = 2});
    x = graph.concat("join", {graph.upsample2d("up", graph.slice("half", x, 1, 0, 2), 4), input});
    graph.output("out", graph.upsample2d(
                            "double", graph.conv2d("mix", x, random_tensor({1, 4, 5, 5}, 3), {}, {.padding = 2}), 2));

    const net::Band band = net::band_of(model).value();
    const NetworkOptions exact{.mode = Mode::exact};
    const HostTensor frame = random_tensor({1, 2, 256, 16}, 4);
    const HostTensor whole = Runner(Network(test_device(), model, exact)).infer(frame)[0];
    Runner runner(Network(test_device(), band.model, exact));
    std::vector<bool> covered(256);
    for (std::int64_t turn = 0; turn < 21; ++turn) {
        const auto [top, first] = band.position(turn);
        const HostTensor part = runner.infer(rows_of(frame, top, band.model.input.height))[0];
        CHECK(same_bits({rows_of(part, 2 * (first - top), 2 * band.rows)}, {rows_of(whole, 2 * first, 2 * band.rows)}));
        std::fill_n(covered.begin() + first, band.rows, true);
    }
    CHECK(std::ranges::count(covered, false) == 0);
}

TEST_CASE("there is no band where a row depends on its place or on all others") {
    const auto has_band = [](const std::function<Value(Graph&, Value)>& layer) {
        Model model{.input = {.width = 8, .height = 256, .channels = 1}};
        model.graph.output("out", layer(model.graph, model.graph.input("in", {1, 1, 256, 8})));
        return net::band_of(model).has_value();
    };
    CHECK(has_band([](Graph& graph, Value x) { return graph.pool2d("", x); }));
    CHECK_FALSE(has_band([](Graph& graph, Value x) {
        return graph.binary("", BinaryKind::add, x, graph.pool2d("", x, {.kernel_size = {256, 8}}));
    }));
    CHECK_FALSE(has_band([](Graph& graph, Value x) {
        return graph.binary("", BinaryKind::add, x, graph.constant(random_tensor({1, 1, 256, 1}, 1)));
    }));
    CHECK_FALSE(has_band([](Graph& graph, Value x) {
        return graph.apply("", Resample2d({AxisSampling::range(256, 255, 256, -1), AxisSampling::range(8, 0, 8)}), {x});
    }));
    CHECK_FALSE(has_band([](Graph& graph, Value x) { return graph.reshape("", x, {1, 1, 8, 256}); }));
}

} // namespace
} // namespace convoy::testing
