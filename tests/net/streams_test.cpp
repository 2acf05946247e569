#include "graph/network_impl.hpp"
#include "net/deferred_device.hpp"
#include "net/frames.hpp"
#include "passes/batching.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/ops/attention.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/softmax.hpp>

namespace convoy::testing {
namespace {

const Shape frame_shape = {1, 3, 24, 40};

Value conv(Graph& graph, const std::string& name, Value x, std::int64_t filters) {
    const auto seed = static_cast<unsigned>(graph.value_count());
    return graph.conv2d(name, x, random_tensor({filters, graph.shape(x)[1], 3, 3}, seed, -0.3F, 0.3F), {},
                        {.padding = 1, .activation = {ActivationKind::leaky_relu, 0.1F}});
}

/// Sparse layers, and a dense tail as in an exported detector.
Graph detector_graph() {
    Graph graph;
    const Value first = conv(graph, "first", graph.input("x", frame_shape), 13);
    const Value second = conv(graph, "second", graph.concat("cat", {first, conv(graph, "side", first, 8)}), 16);
    const Value last = conv(graph, "last", graph.pool2d("pool", second), 6);
    const Value boxes = graph.transpose("boxes", graph.reshape("flat", last, {1, 6, 240}), {0, 2, 1});
    graph.output("scores", graph.apply("softmax", Softmax({.axis = 2}), {boxes}));
    graph.output("features", second);
    return graph;
}

/// Each of its steps between the convolutions would mix the streams if they passed for a batch.
Graph unbatchable_graph() {
    Graph graph;
    const Value first = conv(graph, "first", graph.input("x", frame_shape), 8);
    const Value halves = graph.reshape("halves", first, {2, 4, 24, 40});
    const Value gained = graph.binary("gain", BinaryKind::multiply, conv(graph, "each", halves, 4),
                                      graph.constant(random_tensor({2, 4, 1, 1}, 5)));
    const Value mixed = graph.apply("across", Softmax({.axis = 0}), {gained});
    const Value swapped =
        graph.concat("swap", {graph.slice("b", mixed, 0, 1, 1), graph.slice("a", gained, 0, 0, 1)}, 0);
    const Value turned = graph.transpose("turn", swapped, {1, 0, 2, 3});
    const Value weight = graph.slice("w", graph.slice("rows", turned, 2, 0, 1), 3, 0, 1);
    const Value dynamic = graph.apply("dynamic", Conv2d(), {turned, weight});
    const Value last = conv(graph, "last", conv(graph, "after", dynamic, 8), 3);
    graph.output("y", last);
    const Value total = graph.apply("total", Reduce({.kind = ReduceKind::mean, .axes = {0, 1, 2, 3}}), {last});
    graph.output("mean", graph.reshape("scalar", total, {}));
    return graph;
}

/// Two heads attend within each of three bands of rows, under a constant mask for each band.
Graph attention_graph() {
    Graph graph;
    const Value first =
        graph.pool2d("pool", conv(graph, "first", graph.input("x", frame_shape), 8), {.kernel_size = 4, .stride = 4});
    const Value pixels = graph.transpose("pixels", conv(graph, "all", first, 48), {0, 2, 3, 1});
    const Value heads = graph.reshape("heads", pixels, {1, 3, 20, 2, 24});
    const auto part = [&](std::int64_t index) { return graph.slice("part", heads, 4, 8 * index, 8); };
    const Value mask = graph.constant(random_tensor({1, 3, 1, 20, 20}, 5));
    const Value mixed = graph.apply("attention", Attention(), {part(0), part(1), part(2), mask});
    const Value image = graph.transpose("image", graph.reshape("rows", mixed, {1, 6, 10, 16}), {0, 3, 1, 2});
    graph.output("mixed", mixed);
    graph.output("y", conv(graph, "last", image, 4));
    return graph;
}

HostTensor scene(unsigned seed) { return random_tensor(frame_shape, seed, 0, 1); }

/// A camera that is still or wild in turns, with the runner of its own that its stream must match.
struct Camera {
    Runner lone;
    HostTensor still;
    bool is_wild = false;

    HostTensor next_frame(std::minstd_rand& random) {
        is_wild ^= random() % 12 == 0;
        return is_wild ? scene(random() % 1000)
                       : with_patch(still, std::int64_t(random() % 20), std::int64_t(random() % 36), 3, 0.4F);
    }
};

/// Streams join, stall, reset, refresh and change their rules at random. Gives the statistics of them all.
Statistics check_against_lone_runners(const Network& network, const std::optional<ChangeRule>& rule, double tolerance) {
    constexpr std::size_t streams = 3;
    Runner runner(network, {.rule = rule, .streams = streams});
    std::vector<Camera> cameras;
    for (unsigned index = 0; index < streams; ++index) {
        cameras.push_back({Runner(network, RunnerOptions{.rule = rule}), scene(index), index > 0});
    }
    std::minstd_rand random(7);
    for (std::size_t run = 0; run < 70; ++run) {
        for (std::size_t index = 0; index < streams; ++index) {
            Camera& camera = cameras[index];
            const auto event = random() % 40;
            const bool stalls = run < 2 * index || random() % (run > 55 ? 2 : 6) == 0;
            const HostTensor frame = camera.next_frame(random);
            for (RunnerStream stream : {runner.stream(index), camera.lone.stream(0)}) {
                if (event == 0) {
                    stream.reset();
                } else if (event == 1) {
                    stream.refresh();
                } else if (event == 2 && rule && rule->level > 0) {
                    ChangeRule other = *rule;
                    other.radius = std::int64_t(run % 3);
                    other.level = float(1 + run % 20);
                    other.layer_thresholds["first"] = float(run % 4) / 8;
                    stream.set_rule(other);
                }
                if (!stalls) {
                    stream.upload(frame);
                }
            }
            if (!stalls) {
                camera.lone.run();
            }
        }
        runner.run();
        for (std::size_t index = 0; index < streams; ++index) {
            INFO("run ", run, ", stream ", index);
            RunnerStream stream = runner.stream(index);
            REQUIRE(stream.age() == cameras[index].lone.stream(0).age());
            if (stream.age() > 0) {
                const std::vector<HostTensor> outputs = stream.outputs();
                const std::vector<HostTensor> expected = cameras[index].lone.outputs();
                REQUIRE((tolerance > 0 || same_bits(outputs, expected)));
                REQUIRE(largest_difference(outputs[1], expected[1]) <= tolerance);
            }
        }
    }
    for (std::size_t index = 0; index < streams && tolerance == 0; ++index) {
        const Statistics own = runner.stream(index).statistics();
        const Statistics expected = cameras[index].lone.statistics();
        CHECK(own.frames == expected.frames);
        CHECK(own.dense_frames == expected.dense_frames);
        CHECK(own.work_share == expected.work_share);
    }
    return runner.statistics();
}

} // namespace

TEST_CASE("Streams come and go, and each has the bits of a lone runner") {
    for (const auto& [graph, precision] : {std::pair(detector_graph(), Precision::f32),
                                           {detector_graph(), Precision::f16},
                                           {unbatchable_graph(), Precision::f32}}) {
        const Network network(test_device(), graph, {precision, Mode::exact});
        CHECK(check_against_lone_runners(network, std::nullopt, 0).work_share == 1);
        const Statistics statistics =
            check_against_lone_runners(network, ChangeRule{.level = 4, .radius = 1, .layer_threshold = 0.05F}, 0);
        CHECK(statistics.dense_frames > statistics.frames / 8);
        CHECK(statistics.dense_frames < statistics.frames);
    }
}

TEST_CASE("Backed-off streams keep their bits as refreshes, and in a dense batch of their own" * needs_cpu) {
    for (const Graph& graph : {detector_graph(), unbatchable_graph()}) {
        for (const double call_seconds : {1e-9, 1e-5, 1e-2}) {
            CAPTURE(call_seconds);
            const Network network(std::make_shared<DeferredDevice>(call_seconds), graph, {.mode = Mode::exact});
            check_against_lone_runners(network, ChangeRule{.level = 4, .radius = 1, .layer_threshold = 0.05F}, 0);
        }
    }
}

TEST_CASE("A batch takes the passes that cost least for its mix of calm, wild and waiting streams" * needs_cpu) {
    enum class Feed { calm, waits };
    struct Calls {
        bool sparse, dense;
        bool operator==(const Calls&) const = default;
    };
    // Which convolutions the last of some runs enqueues.
    const auto calls_for = [](double call_seconds, std::size_t wild, Feed others) {
        constexpr std::size_t streams = 8;
        const auto device = std::make_shared<DeferredDevice>(call_seconds);
        const Network network(device, detector_graph());
        Runner runner(network, {.rule = ChangeRule::lossless(), .streams = streams}), dense(network);
        Calls calls{};
        for (unsigned run = 0; run < 12; ++run) {
            std::vector<HostTensor> frames;
            for (unsigned index = 0; index < streams; ++index) {
                const bool waits = index >= wild && others == Feed::waits && run > 1;
                frames.push_back(index < wild ? scene(run * streams + index)
                                              : with_patch(scene(index), 3, waits ? 1 : run, 1, 1));
                if (!waits) {
                    runner.stream(index).upload(frames.back());
                }
            }
            const std::pair before(device->calls("sparse conv2d"), device->calls("conv2d"));
            runner.run();
            calls = {device->calls("sparse conv2d") > before.first, device->calls("conv2d") > before.second};
            for (std::size_t index = 0; index < streams; ++index) {
                REQUIRE(largest_difference(runner.stream(index).outputs()[1], dense.infer(frames[index])[1]) < 1e-4);
            }
        }
        return calls;
    };
    CHECK(calls_for(1e-7, 2, Feed::calm) == Calls{.sparse = true, .dense = true});
    CHECK(calls_for(1e-7, 2, Feed::waits) == Calls{.sparse = false, .dense = true});
    CHECK(calls_for(5e-5, 2, Feed::calm) == Calls{.sparse = true, .dense = false});
    CHECK(calls_for(5e-5, 7, Feed::calm) == Calls{.sparse = false, .dense = true});
}

TEST_CASE("In fast mode, streams are within rounding of lone runners") {
    const Network network(test_device(), detector_graph(), {.native_inputs = true});
    check_against_lone_runners(network, std::nullopt, 1e-4);
    check_against_lone_runners(network, ChangeRule::lossless(), 1e-4);
    CHECK(check_against_lone_runners(network, ChangeRule::lossless().without_back_off(), 1e-4).work_share < 0.9);
}

TEST_CASE("Attention takes all streams in one call, and keeps them apart") {
    const net::Blueprint blueprint(test_device(), {.graph = attention_graph()}, {});
    for (const bool sparse : {false, true}) {
        const net::Schedule& schedule = blueprint.schedule(sparse);
        CHECK(std::ranges::count_if(schedule.steps, [&](const net::Step& step) {
                  return step.op->name() == Attention::op_name && net::batched_step(schedule, step, 3);
              }) == 1);
    }
    const Network network(test_device(), attention_graph());
    check_against_lone_runners(network, std::nullopt, 1e-4);
    check_against_lone_runners(network, ChangeRule::lossless().without_back_off(), 1e-4);
}

TEST_CASE("Frames on the device give what uploads give, in any layout") {
    const auto& device = test_device();
    for (const Precision precision : {Precision::f32, Precision::f16}) {
        const NetworkOptions plain{precision, Mode::exact};
        const Network native(device, detector_graph(),
                             {precision, Mode::exact, true, true, precision == Precision::f32});
        const DType dtype = precision == Precision::f32 ? DType::float32 : DType::float16;
        const ChangeRule rule{.level = 8, .radius = 1, .back_off = false};
        Runner uploaded(Network(device, detector_graph(), plain), rule), in_place(native, rule), written(native, rule);
        const std::array layouts = {TensorDesc::contiguous(dtype, frame_shape),
                                    TensorDesc::channels_last(dtype, frame_shape),
                                    TensorDesc::contiguous(DType::float32, frame_shape)};
        for (std::size_t index = 0; index < 7; ++index) {
            const HostTensor values = with_patch(scene(1), 2, 5 * static_cast<std::int64_t>(index), 4, 0.5F);
            const std::vector frame = {convert(device->upload(values), layouts[index % layouts.size()])};
            const std::vector<HostTensor> expected = uploaded.infer(values);
            in_place.run(frame);
            written.stream(0).write(frame[0]);
            written.run();
            CHECK(same_bits(in_place.outputs(), expected));
            CHECK(same_bits(written.outputs(), expected));
        }
        CHECK(in_place.output_tensors()[0].dtype() == dtype);
        CHECK(in_place.statistics().work_share == uploaded.statistics().work_share);
        CHECK_THROWS_WITH(in_place.run(), "nothing was uploaded to the input 'x'");
        CHECK_THROWS_AS(in_place.run(std::vector{device->upload(filled({1, 3, 24, 39}, 0))}), Error);
    }
}

TEST_CASE("Outputs that are left in place hold what their copies would") {
    Graph graph = detector_graph();
    const Value extra = graph.input("y", frame_shape);
    const Value odd = conv(graph, "odd", extra, 13);
    graph.output("once", odd);
    graph.output("twice", odd);
    graph.output("part", graph.slice("first channels", conv(graph, "wide", extra, 16), 1, 0, 9));
    graph.output("unchanged", extra);
    for (const Precision precision : {Precision::f32, Precision::f16}) {
        const Network copying(test_device(), graph, {precision, Mode::exact});
        const NetworkOptions options{.precision = precision, .mode = Mode::exact, .outputs_in_place = true};
        const Network network(test_device(), graph, options);
        CHECK(network.layers().size() == copying.layers().size() - 2);
        const ChangeRule rule{.level = 4, .radius = 1, .layer_threshold = 0.05F};
        Runner expected(copying, rule), found(network, rule);
        for (std::int64_t index = 0; index < 6; ++index) {
            for (Runner* runner : {&expected, &found}) {
                runner->upload(with_patch(scene(1), 2, 5 * index, 4, 0.5F));
                runner->upload(with_patch(scene(2), 3, 4 * index, 4, 0.5F), Layout::nchw, 1);
                runner->run();
            }
            CHECK(same_bits(found.outputs(), expected.outputs()));
        }
        const Network detector(test_device(), detector_graph(), options);
        check_against_lone_runners(detector, std::nullopt, 0);
        check_against_lone_runners(detector, rule, 0);
    }
}

TEST_CASE("Each sparse layer takes all streams in one call on a GPU, and one at a time on the CPU") {
    const std::shared_ptr<Device> device = open_device(test_device()->name());
    std::map<std::string, std::int64_t> largest_batches;
    for (const std::string op : {"detect_changes", "conv2d", "pool2d", "copy"}) {
        device->add_kernel({op, "spy", [&, op](Device& /*device*/, const Problem& problem) {
                                if (problem.options.sparse) {
                                    largest_batches[op] = std::max(largest_batches[op], problem.outputs[0].shape[0]);
                                }
                                return Offer::decline("it only looks");
                            }});
    }
    const Runner runner(Network(device, detector_graph()), {.rule = ChangeRule::lossless(), .streams = 5});
    const std::int64_t batch = device->name() == "cpu" ? 1 : 5;
    CHECK(largest_batches == std::map<std::string, std::int64_t>{
                                 {"detect_changes", batch}, {"conv2d", batch}, {"pool2d", batch}, {"copy", batch}});
}

TEST_CASE("A held stream does no work, and an idle runner none at all") {
    Runner runner(Network(test_device(), detector_graph()),
                  {.rule = ChangeRule::lossless().without_back_off(), .streams = 2});
    runner.run();
    CHECK(runner.statistics().frames == 0);
    for (unsigned frame = 0; frame < 4; ++frame) {
        runner.stream(frame == 0 ? 1 : 0).upload(scene(frame));
        runner.run();
    }
    CHECK(runner.stream(0).age() == 3);
    CHECK(runner.stream(1).age() == 1);
    CHECK(runner.stream(1).statistics().dense_frames == 1);
    runner.stream(1).clear_statistics();
    runner.stream(1).upload(scene(0));
    runner.run();
    CHECK(runner.stream(1).statistics().layers[1].work_share == 0);
    CHECK(runner.stream(0).statistics().layers[1].work_share == 1);
}

TEST_CASE("Inputs and outputs are tensors on the runner's queue") {
    for (const bool native : {false, true}) {
        const Network network(test_device(), detector_graph(), {Precision::f16, Mode::exact, native});
        Runner lone(Network(test_device(), detector_graph(), {Precision::f16, Mode::exact}));
        for (const auto& rule : {std::optional<ChangeRule>(), std::optional(ChangeRule::lossless())}) {
            Runner runner(network, {.rule = rule, .streams = 2});
            CHECK(runner.input_tensor().dtype() == (native ? DType::float16 : DType::float32));
            runner.queue().write(runner.input_tensor().slice(0, 1, 1), scene(1));
            runner.stream(1).mark_written();
            runner.stream(0).upload(scene(2));
            runner.run();
            CHECK(same_bits({runner.queue().read(runner.output_tensors()[0].slice(0, 1, 1)),
                             runner.queue().read(runner.stream(1).output_tensors()[1])},
                            lone.infer(scene(1))));
            CHECK(same_bits(runner.outputs(), lone.infer(scene(2))));
        }
    }
}

TEST_CASE("A rule changes between frames, for all layers or for one") {
    const Network network(test_device(), detector_graph(), {.mode = Mode::exact});
    CHECK(network.layers()[1].has_threshold);
    CHECK_FALSE(network.layers().back().has_threshold);
    Runner dense(network);
    Runner runner(network, ChangeRule{.layer_thresholds = {{"first", 50.0F}}, .back_off = false, .sweep_period = 0});
    RunnerStream stream = runner.stream(0);
    const std::vector<HostTensor> first = runner.infer(scene(1));
    CHECK(same_bits(runner.infer(scene(2)), first));

    stream.refresh();
    CHECK(same_bits(runner.infer(scene(2)), dense.infer(scene(2))));
    CHECK(stream.ran_dense());
    CHECK_FALSE(same_bits(runner.infer(scene(3)), dense.infer(scene(3))));
    CHECK_FALSE(stream.ran_dense());
    // What the old threshold held back is published too.
    stream.set_rule({.back_off = false});
    CHECK(same_bits(runner.infer(scene(3)), dense.outputs()));

    stream.set_rule({.radius = 2, .back_off = false});
    for (int frame = 0; frame <= Activity::lag; ++frame) {
        runner.infer(with_patch(scene(3), 9, 9, 1, 2));
    }
    const Activity activity = stream.activity().value();
    CHECK(activity.frame == stream.age() - 1 - Activity::lag);
    CHECK(activity.changed_share == 25.0 / (24 * 40));
    CHECK(activity.work_share > activity.changed_share);
    CHECK(activity.work_share < 0.2);
}

TEST_CASE("A stream backs off while everything changes, and comes back") {
    const Network network(test_device(), detector_graph(), {.mode = Mode::exact});
    Runner dense(network, {.keep_layers = true});
    Runner runner(network, ChangeRule::lossless());
    const auto play = [&](unsigned frames, const auto& frame_at) {
        runner.clear_statistics();
        for (unsigned frame = 0; frame < frames; ++frame) {
            REQUIRE(same_bits(runner.infer(frame_at(frame)), dense.infer(frame_at(frame))));
        }
        return runner.statistics();
    };
    const auto calm = [](unsigned frame) { return with_patch(scene(0), 3, frame % 30, 2, 1); };
    const auto cuts = [](unsigned frame) { return scene(frame / 5); };
    CHECK(play(30, cuts).dense_frames == 1);

    const Statistics wild = play(40, scene);
    CHECK(wild.dense_frames >= 36);
    CHECK(wild.layers[1].path == Path::dense);
    CHECK(runner.stream(0).is_backed_off());
    CHECK(runner.stream(0).activity().value().changed_share == 1);
    CHECK(same_bits({runner.read_layer(1)}, {dense.read_layer(1)}));

    CHECK(play(30, calm).dense_frames < 20);
    const Statistics later = play(10, calm);
    CHECK(later.dense_frames == 0);
    CHECK(later.layers[1].path == Path::sparse);
}

TEST_CASE("A thin network backs off at a share of change at which a wide one still gains") {
    const auto backs_off = [](std::int64_t channels) {
        Graph graph;
        Value x = graph.input("x", {1, 1, 16, 16});
        for (int layer = 0; layer < 16; ++layer) {
            x = graph.conv2d("", x, filled({channels, graph.shape(x)[1], 1, 1}, 1.0F / float(channels)));
        }
        graph.output("y", x);
        Runner runner(Network(test_device(), graph, {.mode = Mode::exact}), ChangeRule::lossless());
        for (int frame = 0; frame < 12; ++frame) {
            runner.infer(with_patch(filled({1, 1, 16, 16}, 0), 0, 0, 11, float(frame % 2)));
        }
        return runner.stream(0).is_backed_off();
    };
    CHECK(backs_off(4));
    CHECK_FALSE(backs_off(128));
}

TEST_CASE("A network that costs little more than reading its input runs sparse while little changes") {
    for (const std::int64_t side : {128, 1024}) {
        const Shape shape = {1, 3, side, side};
        Graph graph;
        graph.output("y", graph.conv2d("", graph.input("x", shape), filled({8, 3, 1, 1}, 1)));
        Runner runner(Network(test_device(), graph, {.mode = Mode::exact}), ChangeRule::lossless());
        for (int frame = 0; frame < 6; ++frame) {
            runner.infer(with_patch(filled(shape, 0), 0, 0, side / 8, float(frame % 2)));
            CHECK_FALSE(runner.stream(0).is_backed_off());
        }
    }
}

TEST_CASE("Few changed pixels that reach everything do not lure a stream back") {
    const Network network(test_device(), detector_graph(), {.mode = Mode::exact});
    Runner runner(network, ChangeRule::lossless());
    const HostTensor frame = scene(1);
    for (int index = 0; index < 300; ++index) {
        for (std::int64_t pixel = 0; pixel < 24 * 40; pixel += 7) {
            frame.set(pixel, index % 2);
        }
        runner.upload(frame);
        runner.run();
    }
    CHECK(runner.statistics().dense_frames > 285);
}

TEST_CASE("A runner of streams refuses wrong calls") {
    const Network network(test_device(), detector_graph());
    CHECK_ERROR(Runner(network, {.streams = 0}), "from 1 to 4096 streams, not 0");
    Runner runner(network, {.rule = ChangeRule::typical(), .streams = 2});
    CHECK_ERROR(runner.stream(2), "no stream 2");
    CHECK_ERROR(runner.stream(1).outputs(), "no frame has run");
    CHECK_ERROR(runner.stream(1).mark_written(1), "no input 1");
    CHECK_ERROR(runner.stream(1).set_rule({.layer_thresholds = {{"frist", 1.0F}}}), "'frist', which is no layer");
    CHECK_ERROR(runner.stream(1).set_rule({.layer_thresholds = {{"first#9", 1.0F}}}), "'first#9', which is no layer");
    CHECK_ERROR(runner.stream(1).set_rule({.layer_thresholds = {{"first", NAN}}}), "the layer 'first'");
    CHECK(runner.stream(1).rule() == ChangeRule::typical());
    CHECK_ERROR(Runner(network).stream(0).set_rule({}), "a dense runner has no change rule");
}

TEST_SUITE("data") {
    TEST_CASE("Exported models run as streams, and keep little beside their activations") {
        for (const std::string name : {"yolox_nano.onnx", "ultraface-RFB-320.onnx", "yolo-fastest-1.1-xl.cfg"}) {
            INFO(name);
            const Network network(test_device(), load_model(data_file("models/" + name)),
                                  {Precision::f16, Mode::exact});
            CHECK(double(network.memory().sparse_runner) <= 1.2 * double(network.memory().kept_activations));
            Runner runner(network, {.rule = ChangeRule::typical(), .streams = 2});
            Runner lone(network, ChangeRule::typical());
            const float range = network.model().input.range();
            const HostTensor still = random_tensor(input_shape(network.model()), 1, 0, range);
            runner.upload(filled(still.shape(), 0));
            for (const HostTensor& frame : {still, with_patch(still, 50, 60, 20, range)}) {
                runner.stream(1).upload(frame);
                runner.run();
                CHECK(same_bits(runner.stream(1).outputs(), lone.infer(frame)));
            }
        }
    }
}

} // namespace convoy::testing
