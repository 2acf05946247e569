// What threads may share. .ci/full runs these under ThreadSanitizer.

#include "embedding/c_handles.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/backends/threads.hpp>
#include <convoy/net/preprocess.hpp>
#include <convoy/ops/conv2d_backward.hpp>
#include <convoy/ops/deform_aggregate.hpp>
#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/involution2d.hpp>
#include <convoy/ops/softmax.hpp>

#include <future>
#include <latch>
#include <random>

namespace convoy::testing {
namespace {

/// Runs the action on three threads at once, each of which gets helpers of its own.
template <class Action> auto on_threads(const Action& action) {
    constexpr int count = 3;
    using Result = decltype(action(0));
    std::latch start(count);
    std::vector<std::future<Result>> futures;
    for (int index = 0; index < count; ++index) {
        futures.push_back(std::async(std::launch::async, [&, index] {
            start.arrive_and_wait();
            return action(index);
        }));
    }
    std::vector<Result> results;
    for (std::future<Result>& future : futures) {
        results.push_back(future.get());
    }
    return results;
}

/// Large enough that the CPU's kernels use their team.
Graph small_network() {
    Graph graph;
    const auto conv = [&](Value x, const Shape& weight, std::int64_t groups = 1) {
        return graph.conv2d("", x, random_tensor(weight, 1, -0.3F, 0.3F), random_tensor({weight[0]}, 2),
                            {.padding = weight[2] / 2, .groups = groups, .activation = ActivationKind::relu});
    };
    const Value stem = conv(graph.input("frame", {1, 3, 64, 96}), {8, 3, 3, 3});
    const Value block = conv(conv(conv(stem, {24, 8, 1, 1}), {24, 1, 3, 3}, 24), {8, 24, 1, 1});
    const Value pooled = graph.pool2d("", graph.binary("", BinaryKind::add, stem, block));
    graph.output("features", conv(graph.concat("", {stem, graph.upsample2d("", pooled, 2)}), {4, 16, 3, 3}));
    return graph;
}

TEST_CASE("threads share a network from before it is planned") {
    const std::vector<RunnerOptions> kinds = {
        {}, {.rule = ChangeRule::lossless().without_back_off()}, {.keep = Keep()}};
    const auto play = [&](const Network& network, int seed) {
        std::vector<HostTensor> outputs;
        for (const RunnerOptions& options : kinds) {
            Runner runner(network, options);
            const HostTensor scene = random_tensor({1, 3, 64, 96}, seed, 0, 1);
            for (int frame = 0; frame < 4; ++frame) {
                outputs.push_back(runner.infer(with_patch(scene, 9 * frame, 7 * frame, 30, 1))[0]);
            }
        }
        return outputs;
    };
    const Network shared(test_device(), small_network(), {.mode = Mode::exact});
    const auto results = on_threads([&](int index) { return play(shared, index); });
    const Network apart(test_device(), small_network(), {.mode = Mode::exact});
    for (int index = 0; index < std::ssize(results); ++index) {
        CHECK(same_bits(results[index], play(apart, index)));
    }
}

std::shared_ptr<Device> cpu_with(int threads) {
    std::shared_ptr<Device> device = open_device("cpu");
    set_threads(*device, threads);
    return device;
}

/// Its dense layers reuse memory at several sizes, in a sparse run too.
Graph network_with_dense_layers() {
    Graph graph = small_network();
    Value values = graph.outputs()[0].value;
    for (const std::int64_t rows : {64, 32, 8}) {
        const Value part = graph.slice("", values, 2, 0, rows);
        values = graph.apply("", Softmax({.axis = 3}), {graph.apply("", Softmax({.axis = 2}), {part})});
    }
    graph.output("shares", values);
    return graph;
}

TEST_CASE("streams on the CPU give the same bits on any number of threads") {
    constexpr int streams = 5;
    const auto play = [&](int threads, RunnerOptions options) {
        options.streams = streams;
        Runner runner(Network(cpu_with(threads), network_with_dense_layers()), options);
        std::vector<HostTensor> outputs;
        for (int frame = 0; frame < 10; ++frame) {
            // The first stream is still, the second is often held, and the last changes everywhere.
            for (int stream = 0; stream < streams; ++stream) {
                const HostTensor scene =
                    random_tensor({1, 3, 64, 96}, stream == streams - 1 ? 9 + frame : stream, 0, 1);
                if (stream != 1 || frame % 3 == 0) {
                    runner.stream(stream).upload(stream == 0 ? scene : with_patch(scene, frame, frame, 6 * stream, 1));
                }
            }
            frame == 4 ? runner.run_timed() : runner.run();
            for (int stream = 0; stream < streams; ++stream) {
                std::ranges::move(runner.stream(stream).outputs(), std::back_inserter(outputs));
            }
        }
        return outputs;
    };
    for (const RunnerOptions& options : {RunnerOptions{}, {.rule = ChangeRule::typical()}, {.keep = Keep()}}) {
        const std::vector<HostTensor> expected = play(1, options);
        for (const int threads : {2, streams, 7}) {
            CHECK(same_bits(play(threads, options), expected));
        }
    }
}

TEST_CASE("layers with many filters and few pixels give the same bits on any number of threads") {
    const Shape shape = {1, 64, 7, 9};
    Graph graph;
    const auto conv = [&](Value x, const Shape& weight, std::int64_t groups) {
        return graph.conv2d("", x, random_tensor(weight, 1, -0.1F, 0.1F), random_tensor({weight[0]}, 2),
                            {.padding = weight[2] / 2, .groups = groups, .activation = ActivationKind::relu});
    };
    const Value wide = conv(graph.input("x", shape), {250, 64, 3, 3}, 1);
    graph.output("y", graph.binary("", BinaryKind::add, wide, conv(wide, {250, 125, 3, 3}, 2)));
    const auto play = [&](int threads, Precision precision) {
        const Network network(cpu_with(threads), graph, {precision});
        Runner dense(network), sparse(network, ChangeRule{.layer_threshold = 0.05F, .back_off = false});
        std::vector<HostTensor> outputs;
        for (int frame = 0; frame < 5; ++frame) {
            const HostTensor values = with_patch(random_tensor(shape, 3, 0, 1), frame, frame, 1 + frame % 3, 1);
            outputs.insert(outputs.end(), {dense.infer(values)[0], sparse.infer(values)[0]});
        }
        return outputs;
    };
    for (const Precision precision : {Precision::f32, Precision::f16}) {
        const std::vector<HostTensor> expected = play(1, precision);
        for (const int threads : {2, 4, 6}) {
            // A new thread has no record of the machine's load, and so uses all its helpers.
            CHECK(same_bits(std::async(std::launch::async, play, threads, precision).get(), expected));
        }
    }
}

TEST_CASE("a thread that has helpers resizes a picture as one that has none") {
    constexpr std::int64_t width = 301, height = 211;
    std::vector<std::uint8_t> pixels(3 * width * height);
    std::ranges::generate(pixels, [random = std::minstd_rand()]() mutable { return std::uint8_t(random() >> 8); });
    const std::shared_ptr<Device> device = cpu_with(5);
    for (const Resizing resizing : {Resizing::opencv, Resizing::pillow_bicubic}) {
        InputFormat format;
        format.width = format.height = 160;
        format.channels = 3;
        format.fit = Fit::letterbox;
        format.resizing = resizing;
        const auto resize = [&](bool starts_helpers) {
            const auto desc = TensorDesc::channels_last(DType::float32, {1, 3, format.height, format.width});
            if (starts_helpers) {
                Runner(Network(device, small_network())).infer(random_tensor({1, 3, 64, 96}, 1));
            }
            const Tensor target = device->zeros(desc);
            const auto stream = device->create_stream();
            Preprocessor(format).enqueue(*stream, RgbView{pixels.data(), width, height}, target);
            return std::vector{stream->read(target)};
        };
        CHECK(same_bits(std::async(std::launch::async, resize, true).get(),
                        std::async(std::launch::async, resize, false).get()));
    }
}

void check_shared_plan(const Op& op, const std::vector<Shape>& shapes, std::size_t constant = SIZE_MAX) {
    INFO(op.name());
    Device& device = *test_device();
    std::vector<Input> inputs;
    for (const Shape& shape : shapes) {
        const HostTensor values = random_tensor(shape, inputs.size());
        if (inputs.size() == constant) {
            inputs.emplace_back(values);
        } else {
            inputs.emplace_back(convert(device.upload(values), TensorDesc::channels_last(DType::float32, shape)));
        }
    }
    const Call call = prepare(op, inputs, evaluate(op, inputs));
    const auto results = on_threads([&](int /*index*/) {
        Arguments own = call.arguments;
        for (Tensor& output : own.outputs) {
            output = device.empty(output.desc());
        }
        own.scratch = own.scratch ? device.empty(own.scratch.desc()) : Tensor();
        const auto stream = device.create_stream();
        stream->enqueue(*call.plan, own);
        std::vector<HostTensor> values;
        for (const Tensor& output : own.outputs) {
            values.push_back(stream->read(output));
        }
        return values;
    });
    const auto stream = device.create_stream();
    for (const std::vector<HostTensor>& values : results) {
        for (std::size_t index = 0; index < values.size(); ++index) {
            const HostTensor expected = stream->read(call.arguments.outputs[index]);
            CHECK(largest_difference(values[index], expected) <= 1e-4 * root_mean_square(expected));
        }
    }
}

TEST_CASE("threads share a plan, each with its own outputs and scratch" * needs_shared_memory) {
    const Shape image = {2, 16, 24, 24}, weight = {16, 16, 3, 3}, offset = {2, 18, 24, 24}, taps = {2, 9, 24, 24};
    check_shared_plan(Conv2d({.padding = 1}), {image, weight}, 1);
    check_shared_plan(Conv2d({.padding = 1}), {image, weight});
    check_shared_plan(Conv2dBackward({.padding = 1}), {image, image, weight});
    check_shared_plan(DeformConv2d({.padding = 1}), {image, offset, weight}, 2);
    check_shared_plan(DeformConv2dBackward({.padding = 1}), {image, image, offset, weight});
    check_shared_plan(DeformAggregate({.padding = 1}), {image, offset, taps});
    check_shared_plan(DeformAggregateBackward({.padding = 1}), {image, image, offset, taps});
    check_shared_plan(Involution2d({.kernel_size = 3}), {image, taps});
    check_shared_plan(Involution2dBackward({.kernel_size = 3}), {image, image, taps});
}

TEST_CASE("threads share a device and a model of the C API, and each has its own last error") {
    const auto device = open_c_device({.threads = 2});
    const auto model = load_c_model(device.get(), {.exact = 1});
    const auto results = on_threads([&](int index) {
        const std::string path = "missing-" + std::to_string(index) + ".cfg";
        convoy_model* missing = nullptr;
        convoy_model_load(device.get(), path.c_str(), nullptr, &missing);
        const auto runner = create_c_runner(model.get(), {.delta = CONVOY_DELTA_LOSSLESS});
        auto outputs = infer_in_c(model.get(), runner.get(), dl_tensor(random_tensor(detector_input, index)));
        CHECK(std::strstr(convoy_last_error(), path.c_str()) != nullptr);
        return outputs;
    });
    Runner reference(exact_detector());
    for (int index = 0; index < std::ssize(results); ++index) {
        CHECK(same_bits(results[index], reference.infer(random_tensor(detector_input, index))));
    }
}

} // namespace
} // namespace convoy::testing
