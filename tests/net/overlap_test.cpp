// How often the host waits for an asynchronous device, and that frames which overlap give what they give one by one.

#include "deferred_device.hpp"
#include "scenes.hpp"

namespace convoy::testing {
namespace {

using Objects = std::vector<std::vector<Detection>>;

constexpr std::int64_t side = 32, classes = 2, prototypes = 4;

/// A box for each pixel, whose scores rise with the brightness around it.
Model small_detector(bool has_masks) {
    const std::int64_t extras = has_masks ? prototypes : 0, fields = 4 + classes + extras;
    Model model{.input = {.width = side, .height = side, .channels = 1},
                .heads = {{.kind = HeadKind::yolov8,
                           .classes = classes,
                           .best_class_only = true,
                           .extras = has_masks ? Extras::mask_weights : Extras::none,
                           .extra_fields = extras,
                           .prototypes = 1}}};
    Graph& graph = model.graph;
    const Value picture = graph.input("picture", {1, 1, side, side});
    const HostTensor weight = random_tensor({fields, 1, 3, 3}, 1), bias = filled({fields}, 0);
    const HostTensor gains = filled({fields, 1}, 1);
    for (std::int64_t field = 0; field < 4 + classes; ++field) {
        if (field < 4) {
            gains.set(field, field < 2 ? side : side / 2);
        } else {
            std::ranges::fill(weight.floats().subspan(9 * field, 9), 1.0F);
            bias.set(field, -6.5);
        }
    }
    const Value cells =
        graph.conv2d("cells", picture, weight, bias, {.padding = 1, .activation = ActivationKind::sigmoid});
    graph.output("list", graph.binary("scaled", BinaryKind::multiply,
                                      graph.reshape("flat", cells, {1, fields, side * side}), graph.constant(gains)));
    if (has_masks) {
        graph.output("prototypes", graph.conv2d("masks", picture, random_tensor({prototypes, 1, 3, 3}, 2, -0.5F, 1), {},
                                                {.padding = 1, .activation = ActivationKind::tanh}));
    }
    return model;
}

HostTensor frame_of(std::int64_t number, float brightness = 0) {
    return Scene{.height = side, .width = side, .brightness = brightness}.frame(number);
}

std::vector<float> numbers_of(const Objects& objects) {
    std::vector<float> numbers;
    for (const std::vector<Detection>& image : objects) {
        numbers.push_back(float(image.size()));
        for (const Detection& object : image) {
            numbers.insert(numbers.end(),
                           {float(object.class_index), object.score, object.box.left, object.box.bottom});
            if (object.mask) {
                numbers.insert(numbers.end(), object.mask->logits.begin(), object.mask->logits.end());
            }
        }
    }
    return numbers;
}

Network exact(std::shared_ptr<Device> device, const Model& model) {
    return {std::move(device), model, {.mode = Mode::exact}};
}

RunnerOptions audited(const Network& network, std::size_t streams = 1) {
    const Keep keep = default_keep(network.model());
    return {.rule = ChangeRule::cautious(network, keep).without_back_off(), .streams = streams, .keep = keep};
}

void check_same_decisions(Runner& runner, Runner& reference) {
    const Statistics found = runner.statistics(), expected = reference.statistics();
    CHECK(found.dense_frames == expected.dense_frames);
    CHECK(found.work_share == expected.work_share);
    CHECK(expected.audits.value().agreement.frames >= 3);
    CHECK(found.audits.value().agreement.frames == expected.audits.value().agreement.frames);
    CHECK(found.audits.value().agreement.risk.error == expected.audits.value().agreement.risk.error);
    for (std::size_t stream = 0; stream < runner.stream_count(); ++stream) {
        CHECK(runner.stream(stream).rule() == reference.stream(stream).rule());
        CHECK(runner.stream(stream).statistics().audits.value().agreement.risk.error ==
              reference.stream(stream).statistics().audits.value().agreement.risk.error);
    }
}

/// Of one channel.
void give(RunnerStream stream, const HostTensor& frame, bool as_picture) {
    if (!as_picture) {
        stream.upload(frame);
        return;
    }
    std::vector<std::uint8_t> samples;
    for (const float value : frame.floats()) {
        samples.insert(samples.end(), 3, static_cast<std::uint8_t>(255 * std::clamp(value, 0.0F, 1.0F)));
    }
    stream.write_picture(RgbView{samples.data(), int(frame.shape()[3]), int(frame.shape()[2])});
}

const std::array<std::int64_t, 1> first_image = {0};

} // namespace

TEST_SUITE("quick") {
    TEST_CASE("a detector's frame has one wait, and runs while the last one is suppressed" * needs_cpu) {
        constexpr std::int64_t frames = 80;
        for (const bool has_masks : {false, true}) {
            CAPTURE(has_masks);
            const Network network = exact(std::make_shared<DeferredDevice>(), small_detector(has_masks));
            Runner runner(network, audited(network)),
                reference(exact(test_device(), network.model()), audited(network));
            Detector detector(runner), reference_detector(reference);
            const DeferredStream& queue = DeferredStream::of(runner.queue());

            Detector::Suppression last;
            std::vector<float> expected;
            std::int64_t frames_with_more_waits = 0;
            for (std::int64_t number = 0; number < frames; ++number) {
                CAPTURE(number);
                const std::int64_t waits = queue.waits();
                runner.upload(frame_of(number));
                runner.run();
                if (last && number % 2 == 0) { // While the device has yet to run this frame.
                    CHECK(numbers_of(last()) == expected);
                    CHECK_FALSE(queue.is_idle());
                }
                Detector::Suppression next = detector.collect(runner.queue(), first_image);
                if (last && number % 2 == 1) { // Once this frame has overwritten the outputs.
                    CHECK(numbers_of(last()) == expected);
                }
                runner.stream(0).misses_keep();
                last = std::move(next);
                CHECK((number == 0 || queue.waits() - waits <= 2));
                frames_with_more_waits += number > 0 && queue.waits() - waits > 1 ? 1 : 0;

                reference.upload(frame_of(number));
                reference.run();
                expected = numbers_of(reference_detector.detect(reference.queue(), first_image));
                REQUIRE(expected[0] > 0);
            }
            // An audit, and the first frame's baseline, is launched in one frame and compared in the next.
            CHECK(frames_with_more_waits <= 2 * (runner.statistics().audits.value().agreement.frames + 1));
            CHECK(frames_with_more_waits < frames / 2);
            check_same_decisions(runner, reference);
        }
    }

    TEST_CASE("without audits, a run waits for nothing and its results take one wait" * needs_cpu) {
        const Network network = exact(std::make_shared<DeferredDevice>(), small_detector(false));
        for (const std::optional<ChangeRule>& rule :
             {std::optional<ChangeRule>(), std::optional(ChangeRule::typical().without_back_off())}) {
            Runner runner(network, {.rule = rule, .streams = 3});
            Detector detector(runner);
            const DeferredStream& queue = DeferredStream::of(runner.queue());
            for (std::int64_t number = 0; number < 8; ++number) {
                const std::int64_t waits = queue.waits();
                for (std::size_t stream = 0; stream < runner.stream_count(); ++stream) {
                    runner.stream(stream).upload(frame_of(number));
                }
                runner.run();
                detector.decode(runner.queue());
                CHECK(queue.waits() == waits);
                detector.collect(runner.queue(), std::array<std::int64_t, 3>{0, 1, 2});
                CHECK((number == 0 || queue.waits() == waits + 1));
            }
        }
    }

    TEST_CASE("a sudden crowd of candidates is collected whole" * needs_cpu) {
        const Network network = exact(std::make_shared<DeferredDevice>(), small_detector(false));
        Runner runner(network);
        Detector detector(runner, {.nms = 0});
        std::vector<Detector::Suppression> collected;
        for (const float brightness : {-200.0F, 200.0F, -200.0F, 200.0F}) { // The lists overflow only once.
            runner.upload(frame_of(0, brightness));
            runner.run();
            collected.push_back(detector.collect(runner.queue(), first_image));
        }
        CHECK(collected[0]()[0].empty());
        CHECK(collected[1]()[0].size() >= (side - 2) * (side - 2));
        CHECK(collected[2]()[0].empty());
        CHECK(numbers_of(collected[3]()) == numbers_of(collected[1]()));
    }

    TEST_CASE("the policy decides alike however late the device runs and however the inputs are written" * needs_cpu) {
        for (const auto& [streams, writes_tensor] : {std::pair(1, false), {1, true}, {3, false}}) {
            const Network network = exact(std::make_shared<DeferredDevice>(), small_filter(48, 64));
            Runner runner(network, audited(network, streams));
            Runner reference(exact(test_device(), network.model()), audited(network, streams));
            const Tensor input = writes_tensor ? runner.input_tensor() : Tensor();
            for (std::int64_t number = 0; number < 90; ++number) {
                // Some runs have a frame of every stream, and some of only the first.
                for (int stream = 0; stream < (number % 3 == 0 ? 1 : streams); ++stream) {
                    const HostTensor frame = Scene{.backdrop = number < 50 ? 7U : 8U}.frame(number + stream);
                    if (input) {
                        runner.queue().write(input, frame);
                        runner.stream(0).mark_written();
                    } else {
                        runner.stream(stream).upload(frame);
                    }
                    reference.stream(stream).upload(frame);
                }
                runner.run();
                reference.run();
                if (number == 70) {
                    runner.stream(0).reset();
                    reference.stream(0).reset();
                } else if (number % 11 == 0) {
                    CHECK(same_bits(runner.outputs(), reference.outputs()));
                }
            }
            check_same_decisions(runner, reference);
        }
    }

    TEST_CASE("several streams' audits run as batches, and each finds what it would alone" * needs_cpu) {
        constexpr std::size_t streams = 11;
        for (const Model& model : {small_detector(false), small_detector(true), small_filter(160, 32)}) {
            // Calls are so slow to start on the one device that all streams make a batch, and on the other a few.
            for (const double call_seconds : {1e-3, 1e-5}) {
                CAPTURE(call_seconds);
                const auto device = std::make_shared<DeferredDevice>(call_seconds);
                const Network network = exact(device, model);
                Runner runner(network, audited(network, streams));
                Runner reference(exact(test_device(), model), audited(network, streams));
                const Scene scene{model.input.height, model.input.width};
                for (std::int64_t number = 0; number < 60; ++number) {
                    for (std::size_t stream = 0; stream < streams; ++stream) {
                        // Every third stream starts late, and the first floats end the samples in mid-audit.
                        if (stream % 3 != 1 || number >= std::int64_t(stream) / 3) {
                            const HostTensor frame = scene.frame(number + 5 * std::int64_t(stream));
                            give(runner.stream(stream), frame, number < 19);
                            give(reference.stream(stream), frame, number < 19);
                        }
                    }
                    runner.run();
                    reference.run();
                }
                check_same_decisions(runner, reference);
                const auto batches = double(device->calls("conv2d")) /
                                     double(std::ranges::count(network.layers(), "conv2d", &Layer::op));
                CHECK(batches >= 1);
                CHECK(
                    (call_seconds < 1e-3 || 3 * batches < double(runner.statistics().audits.value().agreement.frames)));
            }
        }
    }

    TEST_CASE("boxes and masks can be suppressed after later frames have run") {
        const Network network(test_device(), small_detector(true));
        Runner runner(network);
        Detector detector(runner), at_once(runner);
        std::vector<std::pair<Detector::Suppression, Objects>> frames;
        for (std::int64_t number = 0; number < 4; ++number) {
            runner.upload(frame_of(number));
            runner.run();
            frames.emplace_back(detector.collect(runner.queue(), first_image),
                                at_once.detect(runner.queue(), first_image));
        }
        for (const auto& [suppress, expected] : frames) {
            REQUIRE(expected[0].at(0).mask);
            CHECK(numbers_of(suppress()) == numbers_of(expected));
        }
    }
}

} // namespace convoy::testing
