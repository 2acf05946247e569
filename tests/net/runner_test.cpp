#include "net/frames.hpp"

#include <thread>

namespace convoy::testing {
namespace {

const Shape frame_shape = {1, 3, 24, 40};

/// Layers 1 to 4 are three convolutions with a pool after the first.
Graph small_graph() {
    Graph graph;
    const Conv2dOptions options{.padding = 1, .activation = {ActivationKind::leaky_relu, 0.1F}};
    Value x = graph.conv2d("first", graph.input("x", frame_shape), random_tensor({8, 3, 3, 3}, 1), {}, options);
    x = graph.conv2d("second", graph.pool2d("pool", x), random_tensor({8, 8, 3, 3}, 2, -0.3F, 0.3F), {}, options);
    graph.output("y", graph.conv2d("last", x, random_tensor({5, 8, 1, 1}, 3)));
    return graph;
}

Network small_network(Precision precision = Precision::f32) {
    return {test_device(), small_graph(), {precision, Mode::exact}};
}

HostTensor scene(unsigned seed) { return random_tensor(frame_shape, seed, 0, 1); }

std::int64_t count_changed(Runner& runner) {
    const HostTensor changed = runner.changed_pixels();
    return std::ranges::count(std::span(static_cast<const std::uint8_t*>(changed.data()), changed.elements()), 1);
}

} // namespace

TEST_CASE("An input changes when it moves by more than the level") {
    Graph graph;
    graph.output("y", graph.input("x", {1, 1, 1, 239}));
    const auto samples = [](int first) {
        HostTensor frame(DType::float32, {1, 1, 1, 239});
        for (int index = 0; index < 239; ++index) {
            frame.set(index, static_cast<float>(first + index) * (1.0F / 255));
        }
        return frame;
    };
    for (const Precision precision : {Precision::f32, Precision::f16}) {
        Runner runner(Network(test_device(), graph, {precision}), ChangeRule{.level = 16, .back_off = false});
        runner.infer(samples(0));
        CHECK(count_changed(runner) == 239);
        // Small steps add up, since each is measured from the published frame.
        for (const int step : {8, 16, 17}) {
            runner.infer(samples(step));
            CHECK(count_changed(runner) == (step > 16 ? 239 : 0));
        }
    }

    Model model{.graph = graph, .input = {.channels = 1, .scale = 1}};
    Runner runner(Network(test_device(), model), ChangeRule{.level = 16, .back_off = false});
    for (const float value : {0.0F, 16.0F, 17.0F}) {
        CHECK(runner.infer(filled({1, 1, 1, 239}, value))[0].get(0) == (value > 16 ? value : 0));
    }
}

TEST_CASE("Changes grow by the radius, and statistics count them") {
    Runner runner(small_network(), ChangeRule{.level = 1, .radius = 2, .back_off = false});
    runner.infer(scene(1));
    CHECK(runner.statistics().work_share == 1);
    runner.clear_statistics();
    runner.upload(with_patch(scene(1), 10, 31, 1, 3));
    runner.run_timed();
    CHECK(count_changed(runner) == 25);
    CHECK(runner.changed_pixels().get(12 * 40 + 33) == 1);
    runner.run();
    CHECK(count_changed(runner) == 0);

    const Statistics statistics = runner.statistics();
    CHECK(statistics.frames == 2);
    CHECK(statistics.layers[1].layer.name == "first");
    CHECK(statistics.layers[1].work_share == doctest::Approx(49.0 / (24 * 40) / 2));
    CHECK(statistics.layers[1].seconds > 0);
    CHECK(statistics.layers[1].kernel != "none");
    // The pool and the last two convolutions recompute 4x4, 6x6 and 6x6 pixels at most.
    CHECK(statistics.work_share > statistics.layers[1].work_share);
    CHECK(statistics.work_share < 36.0 / (12 * 20) / 2);
}

TEST_CASE("The share of dense time is known once a dense frame other than the first has been timed") {
    Runner runner(small_network(), ChangeRule{.level = 1, .back_off = false});
    const auto play = [&](int frames, bool refreshes) {
        for (int frame = 0; frame < frames; ++frame) {
            runner.upload(scene(1));
            if (refreshes && frame % 2 == 0) {
                runner.stream(0).refresh();
            }
            runner.synchronize();
            runner.run();
            runner.synchronize();
        }
        return runner.statistics();
    };
    const Statistics before = play(20, false);
    CHECK(before.seconds > 0.0);
    CHECK(!before.dense_seconds);
    CHECK(!before.time_share);

    const Statistics after = play(20, true);
    CHECK(after.time_share.value() ==
          doctest::Approx((1 + 39 * after.seconds.value() / after.dense_seconds.value()) / 40));

    runner.clear_statistics();
    runner.run_timed();
    CHECK(!runner.statistics().time_share);
    CHECK(runner.statistics().dense_seconds == after.dense_seconds);
    CHECK(Runner(small_network()).statistics().time_share == 1.0);
}

TEST_CASE("A layer's threshold saves work, and bounds its error without drift") {
    const Network network = small_network();
    Runner dense(network, {.keep_layers = true});
    Runner sparse(network, ChangeRule{.layer_threshold = 0.25F, .back_off = false});
    const HostTensor frame = scene(1);
    for (int index = 0; index < 40; ++index) {
        for (float& value : frame.floats()) {
            value += 0.004F;
        }
        dense.infer(frame);
        sparse.infer(frame);
        const HostTensor truth = dense.read_layer(1);
        CHECK(largest_difference(sparse.read_layer(1), truth) <= 0.26 * root_mean_square(truth));
    }
    const Statistics statistics = sparse.statistics();
    CHECK(statistics.layers[1].work_share == 1);
    CHECK(statistics.layers[2].work_share < 0.5);
}

TEST_CASE("A strange first frame leaves no trace") {
    const Network network = small_network();
    const HostTensor truth = Runner(network).infer(scene(1))[0];
    const auto later_share = [](Runner& runner) {
        runner.clear_statistics();
        runner.infer(random_tensor(frame_shape, 1, 0.01F, 1.01F));
        return runner.statistics().layers[3].work_share;
    };
    for (const HostTensor& first : {filled(frame_shape, 0), filled(frame_shape, NAN), filled(frame_shape, INFINITY),
                                    with_patch(scene(2), 0, 0, 9, 1e20F)}) {
        INFO(first.get(0));
        Runner runner(network, ChangeRule{.layer_threshold = 0.1F, .back_off = false});
        runner.infer(first);
        for (int frame = 0; frame < 9; ++frame) {
            runner.infer(scene(1));
        }
        CHECK(largest_difference(runner.outputs()[0], truth) <= 0.3 * root_mean_square(truth));
        // The thresholds are neither zero nor huge.
        CHECK(later_share(runner) < 0.2);
        runner.infer(scene(3));
        CHECK(largest_difference(runner.outputs()[0], Runner(network).infer(scene(3))[0]) <=
              0.3 * root_mean_square(truth));
    }
}

TEST_CASE("Values far out of range leave no trace, whenever they come") {
    const Network network = small_network();
    const HostTensor truth = Runner(network).infer(scene(3))[0];
    for (const HostTensor& strange : {with_patch(scene(2), 0, 0, 9, 1e20F), random_tensor(frame_shape, 2, 0, 255)}) {
        for (const std::pair<int, int>& frames : {std::pair(31, 34), {32, 33}, {40, 70}}) {
            const int first = frames.first, end = frames.second;
            INFO(strange.get(0), " from frame ", first);
            Runner runner(network, ChangeRule{.layer_threshold = 0.1F, .back_off = false});
            for (int frame = 0; frame < end + 4; ++frame) {
                runner.upload(frame < first ? scene(1) : frame < end ? strange : scene(3));
                runner.run();
            }
            CHECK(largest_difference(runner.outputs()[0], truth) <= 0.3 * root_mean_square(truth));
        }
    }
}

TEST_CASE("In float16 a looped clip does not drift") {
    const Network network = small_network(Precision::f16);
    Runner runner(network, ChangeRule::typical().without_back_off());
    Runner dense(network);
    std::vector<HostTensor> clip;
    for (unsigned frame = 0; frame < 25; ++frame) {
        clip.push_back(with_patch(random_tensor(frame_shape, 1, 0.004F * float(frame), 1), 8, frame, 6, 0.9F));
    }
    const auto loop_error = [&] {
        double squares = 0;
        for (const HostTensor& frame : clip) {
            const HostTensor error = runner.infer(frame)[0];
            const HostTensor truth = dense.infer(frame)[0];
            std::ranges::transform(error.floats(), truth.floats(), error.floats().begin(), std::minus());
            squares += std::pow(root_mean_square(error), 2);
        }
        return squares;
    };
    loop_error(); // The only one that starts from a full frame.
    const double early = loop_error();
    for (std::size_t frame = 0; frame < 32 * clip.size(); ++frame) {
        runner.upload(clip[frame % clip.size()]);
        runner.run();
    }
    CHECK(early > 0);
    CHECK(loop_error() <= 1.05 * early);
}

TEST_CASE("A NaN is gone once its pixels are recomputed") {
    const Network network = small_network();
    for (const ChangeRule& rule : {ChangeRule::lossless(), ChangeRule::typical()}) {
        Runner runner(network, rule.without_back_off());
        const std::vector<HostTensor> clean = runner.infer(scene(1));
        CHECK(std::isnan(root_mean_square(runner.infer(with_patch(scene(1), 5, 5, 1, NAN))[0])));
        CHECK(same_bits(runner.infer(scene(1)), clean));
    }
}

TEST_CASE("After a reset a runner is as new, and runners do not disturb each other") {
    const Network network = small_network();
    const auto play = [](Runner& runner, unsigned seed) {
        std::vector<HostTensor> outputs;
        for (int frame = 0; frame < 7; ++frame) {
            outputs.push_back(runner.infer(with_patch(scene(seed), frame, 3 * frame, 5, 0.6F))[0]);
        }
        return outputs;
    };
    Runner fresh(network, ChangeRule::typical());
    Runner used(network, ChangeRule::typical());
    std::thread other([&] { play(used, 1); });
    const std::vector<HostTensor> expected = play(fresh, 2);
    other.join();
    used.reset();
    CHECK(same_bits(play(used, 2), expected));
}

TEST_CASE("Both layouts of a frame give the same result") {
    const Tensor frame = test_device()->upload(scene(1));
    const HostTensor nhwc = test_device()->create_stream()->read(frame.permuted({0, 2, 3, 1}));
    Runner runner(small_network());
    CHECK(same_bits(runner.infer(nhwc, Layout::nhwc), runner.infer(scene(1))));
}

TEST_CASE("A runner refuses wrong calls, and goes on") {
    const Network network = small_network();
    Runner runner(network);
    CHECK_ERROR(runner.run(), "nothing was uploaded to the input 'x'");
    CHECK_ERROR(runner.outputs(), "no frame has run");
    CHECK_ERROR(runner.infer(filled({1, 3, 40, 24}, 0)),
                "the frame is float32 [1, 3, 40, 24] but the network was made for float32 [1, 3, 24, 40]");
    CHECK_ERROR(runner.upload(scene(1), Layout::nchw, 1), "no input 1");
    CHECK(runner.infer(scene(1))[0].shape() == Shape{1, 5, 12, 20});
    CHECK_ERROR(runner.read_layer(1), "keep_layers");
    CHECK_ERROR(Runner(network, ChangeRule{.level = NAN}), "level");
    CHECK_ERROR(Runner(network, ChangeRule{.radius = -1}), "radius");
    CHECK_ERROR(Runner(network, ChangeRule{.layer_threshold = -1}), "layer threshold");
    CHECK_ERROR(small_network(Precision::tf32), "exact mode cannot use tf32");
    CHECK_ERROR(parse_precision("f8"), "unknown precision 'f8'");
}

} // namespace convoy::testing
