// A `Detector` that reads a runner's last convolutions, against one that reads the model's own list of boxes.

#include "frames.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/detection.hpp>
#include <convoy/ops/softmax.hpp>

namespace convoy::testing {
namespace {

constexpr std::int64_t classes = 3, bins = 4, points = 2;

struct Form {
    std::int64_t batch = 1;
    /// The convolutions with windows in a branch. Only the last two can keep to the cells that pass.
    int depth = 2;
    /// One convolution gives the distances and the classes.
    bool is_joint = false;
};

/// A small YOLOv8 with key points.
class Builder {
public:
    explicit Builder(const Form& form) : form_(form) {}

    Model build() {
        Value features = conv(graph_.input("picture", {form_.batch, 3, height, width}), 8, 3, 2);
        std::vector<Value> sides, logits, places;
        std::vector<float> columns, rows, strides;
        for (std::int64_t stride = 4; stride <= 16; stride *= 2) {
            features = conv(features, 8, 3, 2);
            const Value joint = branch(features, 4 * bins + (form_.is_joint ? classes : 0));
            sides.push_back(flat(graph_.slice("", joint, 1, 0, 4 * bins)));
            logits.push_back(
                flat(form_.is_joint ? graph_.slice("", joint, 1, 4 * bins, classes) : branch(features, classes)));
            places.push_back(flat(branch(features, points)));
            for (std::int64_t cell = 0; cell < width / stride * (height / stride); ++cell) {
                columns.push_back(float(cell % (width / stride)) + 0.5F);
                rows.push_back(std::floor(float(cell * stride) / width) + 0.5F);
                strides.push_back(float(stride));
            }
        }
        const std::int64_t cells = std::ssize(strides);
        columns.insert(columns.end(), rows.begin(), rows.end());
        const Value centres = graph_.constant({{1, 2, cells}, columns}), sizes = graph_.constant({{cells}, strides});

        const Value by_side = graph_.reshape("", graph_.concat("", sides, 2), {form_.batch, 4, bins, cells});
        const Value shares = graph_.apply("", Softmax({1}), {graph_.transpose("", by_side, {0, 2, 1, 3})});
        const Value distances = flat(graph_.conv2d("", shares, {{1, bins, 1, 1}, {0, 1, 2, 3}}), 4);
        const Value first = graph_.binary("", BinaryKind::subtract, centres, graph_.slice("", distances, 1, 0, 2));
        const Value last = plus(centres, graph_.slice("", distances, 1, 2, 2));
        const Value box = graph_.concat("", {graph_.activate("", plus(first, last), {ActivationKind::affine, 0.5F, 0}),
                                             graph_.binary("", BinaryKind::subtract, last, first)});
        const Value scores = graph_.activate("", graph_.concat("", logits, 2), ActivationKind::sigmoid);
        const Value point = times(plus(graph_.concat("", places, 2), centres), sizes);
        graph_.output("list", graph_.concat("", {times(box, sizes), scores, point}));
        return {.graph = graph_,
                .input = {.width = width, .height = height},
                .heads = {{.kind = HeadKind::yolov8,
                           .classes = classes,
                           .has_bounded_scores = true,
                           .best_class_only = true,
                           .extras = Extras::keypoints,
                           .extra_fields = points,
                           .keypoint_fields = 2}}};
    }

    static constexpr std::int64_t height = 64, width = 160;

private:
    Value conv(Value x, std::int64_t filters, std::int64_t side, std::int64_t stride) {
        const std::int64_t channels = graph_.shape(x)[1];
        const float bound = 3 / std::sqrt(float(channels * side * side));
        return graph_.conv2d("", x, random_tensor({filters, channels, side, side}, ++seed_, -bound, bound), {},
                             {.stride = stride, .padding = side / 2, .activation = ActivationKind::tanh});
    }

    Value branch(Value x, std::int64_t filters) {
        for (int layer = 0; layer < form_.depth; ++layer) {
            x = conv(x, 8, 3, 1);
        }
        return graph_.conv2d("", x, random_tensor({filters, 8, 1, 1}, ++seed_), filled({filters}, -2));
    }

    Value flat(Value x, std::int64_t fields = 0) {
        const Shape shape = graph_.shape(x);
        fields = fields > 0 ? fields : shape[1];
        return graph_.reshape("", x, {form_.batch, fields, element_count(shape) / form_.batch / fields});
    }
    Value plus(Value a, Value b) { return graph_.binary("", BinaryKind::add, a, b); }
    Value times(Value a, Value b) { return graph_.binary("", BinaryKind::multiply, a, b); }

    Form form_;
    Graph graph_;
    unsigned seed_ = 0;
};

const DetectionOptions unsuppressed = {.threshold = 0.4F, .nms = 0};

HostTensor frame_of(const Model& model, std::int64_t number) {
    return with_patch(random_tensor(input_shape(model), 7, 0, 1), 3 * number, 11 * number, 20, 1);
}

/// From the list of boxes that a new dense runner gives.
std::vector<Detection> expected_in(const Network& network, const HostTensor& frame, std::int64_t image = 0) {
    return detect(network.device(), network.model(), Runner(network).infer(frame), unsuppressed, image);
}

void check_same(const std::vector<Detection>& found, const std::vector<Detection>& expected) {
    REQUIRE(expected.size() > 2);
    CHECK(found.size() == expected.size());
    for (const Detection& wanted : expected) {
        CHECK(std::ranges::any_of(found, [&](const Detection& other) {
            const auto near = [](float a, float b) { return std::abs(a - b) < 2e-3; };
            return other.class_index == wanted.class_index && near(other.score, wanted.score) &&
                   near(other.box.left, wanted.box.left) && near(other.box.top, wanted.box.top) &&
                   near(other.box.right, wanted.box.right) && near(other.box.bottom, wanted.box.bottom) &&
                   near(other.keypoints.at(0).x, wanted.keypoints.at(0).x) &&
                   near(other.keypoints.at(0).y, wanted.keypoints.at(0).y);
        }));
    }
}

std::int64_t skipped_convolutions(Runner& runner) {
    return std::ranges::count_if(runner.statistics().layers, [](const LayerStatistics& entry) {
        return entry.layer.op == "conv2d" && entry.kernel == "none" && entry.work_share == 0;
    });
}

const ChangeRule lossless = ChangeRule::lossless().without_back_off();

} // namespace

TEST_SUITE("quick") {
    TEST_CASE("a detector on a runner finds what the model's own list holds, while its layers are skipped") {
        // On each level, two branches of up to three convolutions; and one convolution over the bins.
        for (const auto& [form, skipped] :
             {std::pair(Form{}, 19), {{.batch = 2, .depth = 0}, 7}, {{.depth = 3}, 19}, {{.is_joint = true}, 10}}) {
            const Network network(test_device(), Builder(form).build());
            for (const std::optional<ChangeRule>& rule : {std::optional<ChangeRule>(), std::optional(lossless)}) {
                Runner runner(network, {.rule = rule});
                Detector detector(runner, unsuppressed);
                for (std::int64_t number = 0; number < 3; ++number) {
                    const HostTensor frame = frame_of(network.model(), number);
                    runner.upload(frame);
                    runner.run();
                    const std::int64_t image = number % form.batch;
                    check_same(detector.detect(runner.queue(), image), expected_in(network, frame, image));
                }
                CHECK(skipped_convolutions(runner) == skipped);
            }
        }
    }
}

TEST_CASE("outputs that are asked for late are those of the last frame, and of every frame after it") {
    const Network network(test_device(), Builder({}).build());
    for (const std::optional<ChangeRule>& rule : {std::optional<ChangeRule>(), std::optional(lossless)}) {
        Runner runner(network, {.rule = rule, .streams = 3});
        Detector detector(runner, unsuppressed);
        std::vector<HostTensor> last(3);
        for (std::int64_t number = 0; number < 7; ++number) {
            for (std::int64_t stream = 0; stream < 3; ++stream) {
                if (number == 0 || (number + stream) % 3 != 0) {
                    runner.stream(stream).upload(last[stream] = frame_of(network.model(), number + stream));
                }
            }
            runner.run();
            CHECK((skipped_convolutions(runner) > 0) == (number <= 3));
            for (std::int64_t stream = 0; stream < 3; ++stream) {
                if (number >= 3) {
                    const HostTensor expected = Runner(network).infer(last[stream])[0];
                    CHECK(largest_difference(runner.stream(stream).outputs()[0], expected) < 2e-3);
                }
                check_same(detector.detect(runner.queue(), stream), expected_in(network, last[stream]));
            }
        }
    }
}

TEST_CASE("a runner whose outputs were handed out keeps them up to date beside a detector") {
    const Network network(test_device(), Builder({}).build());
    Runner runner(network, lossless);
    const Tensor list = runner.output_tensors()[0];
    const Detector detector(runner, unsuppressed);
    const HostTensor frame = frame_of(network.model(), 1);
    runner.upload(frame);
    runner.run();
    CHECK(largest_difference(runner.queue().read(list), Runner(network).infer(frame)[0]) < 2e-3);
}

TEST_CASE("no layer that a detector replaces has a threshold, which audits would never see") {
    const Network network(test_device(), Builder({}).build());
    CHECK(std::ranges::count_if(network.layers(), &Layer::is_replaced_by_detector) > 20);
    CHECK(std::ranges::none_of(
        network.layers(), [](const Layer& layer) { return layer.is_replaced_by_detector && layer.has_threshold; }));
}

TEST_CASE("layers that are read beside a detector are those of the last frame, wherever that lay") {
    const Network network(test_device(), Builder({}).build());
    Runner runner(network, lossless);
    const Detector detector(runner, unsuppressed);
    const HostTensor last = frame_of(network.model(), 2);
    const std::array frames = {test_device()->upload(frame_of(network.model(), 0)), test_device()->upload(last)};
    for (const Tensor& frame : frames) {
        runner.run({&frame, 1});
    }
    CHECK(same_bits({runner.read_layer(0)}, {last}));
    CHECK(skipped_convolutions(runner) > 0);
    CHECK(largest_difference(runner.read_layer(network.layers().size() - 1), Runner(network).infer(last)[0]) < 2e-3);
    CHECK(same_bits({runner.read_layer(0)}, {last}));
}

TEST_CASE("what was decoded ahead gives way to a later frame") {
    const Network network(test_device(), Builder({}).build());
    Runner runner(network, {.rule = lossless, .streams = 2});
    Detector detector(runner, unsuppressed);
    for (std::int64_t number = 0; number < 3; ++number) {
        runner.stream(number % 2).upload(frame_of(network.model(), number));
        runner.run();
        if (number < 2) {
            detector.decode(runner.queue());
        }
    }
    check_same(detector.detect(runner.queue(), 1), expected_in(network, frame_of(network.model(), 1)));
    check_same(detector.detect(runner.queue(), 0), expected_in(network, frame_of(network.model(), 2)));
}

TEST_CASE("more candidates than the lists have room for are all found") {
    const Network network(test_device(), Builder({}).build());
    Runner runner(network);
    Detector detector(runner, {.threshold = 0, .nms = 0});
    runner.upload(frame_of(network.model(), 0));
    runner.run();
    CHECK(std::ssize(detector.detect(runner.queue())) == runner.outputs()[0].shape()[2]);
}

TEST_CASE("a frame that changes nothing runs no layer" * needs_cpu) {
    const Network network(test_device(), Builder({}).build());
    Runner runner(network, {.rule = lossless, .streams = 2});
    Detector detector(runner, unsuppressed);
    const auto timed_layers = [&](std::int64_t first, std::int64_t second) {
        runner.clear_statistics();
        runner.stream(0).upload(frame_of(network.model(), first));
        runner.stream(1).upload(frame_of(network.model(), second));
        runner.run_timed();
        check_same(detector.detect(runner.queue(), 0), expected_in(network, frame_of(network.model(), first)));
        check_same(detector.detect(runner.queue(), 1), expected_in(network, frame_of(network.model(), second)));
        return std::ranges::count_if(runner.statistics().layers,
                                     [](const LayerStatistics& entry) { return entry.seconds > 0; });
    };
    const std::int64_t all = timed_layers(0, 0);
    CHECK(all > 10);
    CHECK(timed_layers(0, 0) == 1); // The input's test.
    CHECK(timed_layers(0, 1) == all);
    CHECK(timed_layers(0, 1) == 1);
    runner.stream(0).refresh();
    CHECK(timed_layers(0, 1) == all);
}

} // namespace convoy::testing
