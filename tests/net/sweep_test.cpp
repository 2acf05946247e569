#include "scenes.hpp"

#include <convoy/core/error.hpp>

namespace convoy::testing {
namespace {

const Shape shape = {1, 1, 96, 128};

Network deep_network() {
    Graph graph;
    Value x = graph.input("picture", shape);
    for (unsigned layer = 0; layer < 12; ++layer) {
        x = graph.conv2d(text("conv", layer), x, random_tensor({4, layer == 0 ? 1 : 4, 3, 3}, layer, -0.25F, 0.3F), {},
                         {.padding = 1, .activation = ActivationKind::tanh});
    }
    graph.output("out", x);
    return {test_device(), graph, {.mode = test_device()->name().starts_with("vulkan") ? Mode::fast : Mode::exact}};
}

HostTensor brighter(const HostTensor& frame, float steps) {
    HostTensor result(frame.shape(), {frame.floats().begin(), frame.floats().end()});
    std::ranges::for_each(result.floats(), [&](float& value) { value += steps / 255; });
    return result;
}

} // namespace

TEST_SUITE("quick") {
    TEST_CASE("what stays under the thresholds is swept up within the period, a little in each frame") {
        constexpr std::int64_t period = 30;
        const Network network = deep_network();
        const HostTensor before = random_tensor(shape, 1, 0, 1), after = brighter(before, 1);
        const HostTensor dense = Runner(network).infer(after)[0];
        for (const bool adaptive : {false, true}) {
            CAPTURE(adaptive);
            const int start = adaptive ? 21 : 3; // In either half of the period.
            Runner runner(network, ChangeRule{.level = 16,
                                              .layer_threshold = 0.5F,
                                              .back_off = false,
                                              .adaptive = adaptive,
                                              .sweep_period = period});
            for (int frame = 0; frame < start; ++frame) {
                runner.infer(before);
            }
            CHECK(largest_difference(runner.infer(after)[0], dense) > 1e-3);
            for (std::int64_t frame = 2; frame <= 2 * period; ++frame) {
                runner.infer(after);
                CHECK(runner.stream(0).activity().value().work_share < 0.3);
                CHECK((frame != period || same_bits({runner.read_layer(0)}, {after})));
            }
            CHECK(largest_difference(runner.outputs()[0], dense) < 1e-6);
            CHECK(runner.statistics().dense_frames == 1);
        }
    }
}

namespace {

TEST_CASE("the sweep rests while nothing differs, and a period of zero has none") {
    const Network network = deep_network();
    const HostTensor before = random_tensor(shape, 1, 0, 1), after = brighter(before, 1);
    const auto work_over = [](Runner& runner, const HostTensor& frame, int frames) {
        runner.clear_statistics();
        for (int number = 0; number < frames; ++number) {
            runner.infer(frame);
        }
        return runner.statistics().work_share;
    };
    for (const std::int64_t period : {0, 10}) {
        Runner runner(network,
                      ChangeRule{.level = 16, .layer_threshold = 0.5F, .back_off = false, .sweep_period = period});
        runner.infer(before);
        CHECK(work_over(runner, before, 25) == 0);
        CHECK((work_over(runner, after, 35) > 0) == (period > 0));
        CHECK(work_over(runner, after, 25) == 0);
    }
    CHECK_ERROR(Runner(network, ChangeRule{.sweep_period = 7}), "the sweep period is 7");
}

TEST_CASE("a period of the sweep computes a deep network little more than once") {
    Graph graph;
    Value x = graph.input("x", shape);
    for (int layer = 0; layer < 40; ++layer) {
        x = graph.conv2d("", x, filled({2, graph.shape(x)[1], 1, 1}, 0.5F));
    }
    graph.output("y", x);
    Runner runner(Network(test_device(), graph),
                  ChangeRule{.level = 16, .layer_threshold = 0.5F, .back_off = false, .sweep_period = 100});
    const HostTensor backdrop = random_tensor(shape, 1, 0, 0.5F);
    for (int frame = 0; frame < 198; ++frame) {
        if (frame == 100) {
            runner.clear_statistics();
        }
        runner.infer(with_patch(backdrop, 0, 0, 1, float(frame % 2)));
    }
    const double dense_frames = runner.statistics().work_share * 98;
    CHECK(dense_frames > 0.95);
    CHECK(dense_frames < 1.3);
}

TEST_CASE("the ready-made rules see a figure enter in the dark, which a level that is given does not") {
    const Model model = small_filter(96, 128);
    const Network network(test_device(), model);
    const HostTensor night = random_tensor(shape, 1, 0.01F, 0.03F), entered = with_patch(night, 40, 40, 12, 0.045F);
    Runner dense(network);
    const HostTensor empty = dense.infer(night)[0], expected = dense.infer(entered)[0];
    const auto missed_share = [&](const ChangeRule& rule) {
        Runner runner(network, rule.without_back_off());
        runner.infer(night);
        return largest_difference(runner.infer(entered)[0], expected) / largest_difference(empty, expected);
    };
    CHECK(missed_share(ChangeRule::typical()) < 0.25);
    CHECK(missed_share(ChangeRule::cautious(network, decibels(38))) < 0.25);
    CHECK(missed_share({.level = 16, .radius = 3}) == doctest::Approx(1));
}

} // namespace
} // namespace convoy::testing
