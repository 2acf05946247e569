#include "embedding/c_handles.hpp"
#include "onnx/model_writer.hpp"

#include <convoy/net/preprocess.hpp>
#include <convoy/net/profile.hpp>
#include <convoy/ops/functions.hpp>

namespace convoy::testing {
namespace {

constexpr convoy_status invalid = CONVOY_INVALID_ARGUMENT;

TEST_CASE("a C runner gives the outputs of C++, from the host's or the device's tensors") {
    const auto model = load_c_model(open_c_device().get(), {.exact = 1});
    CHECK(convoy_model_input_count(model.get()) == 1);
    CHECK(convoy_model_output_count(model.get()) == 1);
    convoy_shape shape{};
    REQUIRE_OK(convoy_model_input_shape(model.get(), 0, &shape));
    CHECK(Shape(shape.sizes, shape.sizes + shape.rank) == detector_input);

    Runner reference(exact_detector());
    const HostTensor first = random_tensor(detector_input, 1).converted(DType::float16).converted(DType::float32);
    const HostTensor second = with_patch(first, 3, 4, 2, 0.5F);
    for (const convoy_delta delta : {CONVOY_DELTA_OFF, CONVOY_DELTA_LOSSLESS}) {
        const auto runner = create_c_runner(model.get(), {.delta = delta});
        CHECK(same_bits(infer_in_c(model.get(), runner.get(), dl_tensor(first)), reference.infer(first)));
        if (!shares_memory(*test_device())) {
            continue;
        }
        const Tensor resident =
            convert(test_device()->upload(second), TensorDesc::channels_last(DType::float16, detector_input));
        const std::vector<HostTensor> expected = reference.infer(second);
        CHECK(same_bits(infer_in_c(model.get(), runner.get(), dl_tensor(resident)), expected));

        DLTensor view{};
        REQUIRE_OK(convoy_runner_output(runner.get(), 0, 0, &view));
        const TensorDesc desc{DType::float32, Shape(view.shape, view.shape + view.ndim),
                              Shape(view.strides, view.strides + view.ndim)};
        const Tensor output(test_device()->borrow(view.data, desc.span_bytes()), desc);
        CHECK(same_bits({reference.queue().read(output)}, expected));
    }
}

TEST_CASE("a C runner's streams are apart, and skip what did not change") {
    const auto model = load_c_model(open_c_device().get(), {.width = 192, .height = 128, .exact = 1});
    const Network network = exact_detector({.width = 192, .height = 128});
    const TemporaryFolder folder;
    const std::string profile = folder.path() / "profile.json";
    save_profile({fingerprint(network.model()), ChangeRule::lossless().without_back_off(), {}, 192, 128}, profile);
    const auto runner = create_c_runner(model.get(), {.streams = 2, .profile = profile.c_str()});

    Runner reference(network);
    const HostTensor still = random_tensor({1, 3, 128, 192}, 1);
    for (int frame = 0; frame < 4; ++frame) {
        const HostTensor frames[] = {still, random_tensor(still.shape(), 2 + frame)};
        for (std::size_t stream = 0; stream < 2; ++stream) {
            const DLTensor values = dl_tensor(frames[stream]);
            REQUIRE_OK(convoy_runner_write(runner.get(), stream, 0, &values));
        }
        REQUIRE_OK(convoy_runner_run(runner.get()));
        REQUIRE_OK(convoy_runner_synchronize(runner.get()));
        for (std::size_t stream = 0; stream < 2; ++stream) {
            CHECK(same_bits(read_c_output(model.get(), runner.get(), stream), reference.infer(frames[stream])));
        }
    }
    double shares[2] = {};
    REQUIRE_OK(convoy_runner_work_share(runner.get(), 0, &shares[0]));
    REQUIRE_OK(convoy_runner_work_share(runner.get(), 1, &shares[1]));
    CHECK(shares[0] == doctest::Approx(0.25));
    CHECK(shares[1] == doctest::Approx(1));
    REQUIRE_OK(convoy_runner_time_share(runner.get(), &shares[0]));
    CHECK(std::isnan(shares[0])); // No run but the first was dense.

    std::int64_t verdict = -1, reason = -1;
    double accuracy = 0;
    REQUIRE_OK(convoy_runner_audits(runner.get(), 0, &verdict, &accuracy));
    REQUIRE_OK(convoy_runner_back_off(runner.get(), 0, &reason));
    CHECK((verdict == CONVOY_VERDICT_UNPROVEN && std::isnan(accuracy) && reason == CONVOY_BACK_OFF_NONE));
    const auto unaudited = create_c_runner(model.get(), {.profile = profile.c_str(), .no_audits = 1});
    REQUIRE_OK(convoy_runner_audits(unaudited.get(), 0, &verdict, &accuracy));
    CHECK(verdict == CONVOY_VERDICT_UNAUDITED);

    REQUIRE_OK(convoy_runner_reset(runner.get(), 1));
    const convoy_detection* found = nullptr;
    std::size_t count = 0;
    CHECK_FAILS(convoy_runner_detect(runner.get(), 1, 0.25F, 0.45F, &found, &count), invalid, "no frame has run");
    REQUIRE_OK(convoy_runner_detect(runner.get(), 0, 0.25F, 0.45F, &found, &count));
}

TEST_CASE("pictures of each format give the detections of C++, in their own pixels") {
    const auto c_model = load_c_model(open_c_device().get(), {.exact = 1,
                                                              .channel_order = CONVOY_ORDER_BGR,
                                                              .fit = CONVOY_FIT_LETTERBOX,
                                                              .scale = 0.5F,
                                                              .mean = {60, 0, 70},
                                                              .deviation = {50, 60, 70}});
    const auto c_runner = create_c_runner(c_model.get());
    Model model = load_model(detector_path);
    model.input = {24, 16, 3, ChannelOrder::bgr, 0.5F, {60, 0, 70}, {50, 60, 70}, Fit::letterbox};
    Runner runner(Network(test_device(), model, {.mode = Mode::exact}));
    Detector detector(model, runner.output_tensors(), {.threshold = 0.3F, .nms = 0.6F});

    constexpr std::int64_t width = 30, height = 40, row = 100;
    std::vector<std::uint8_t> samples(3 * height * row);
    std::ranges::generate(samples, std::minstd_rand(1));
    const std::uint8_t *y = samples.data(), *u = y + height * row, *v = u + height * row;
    const auto check = [&](convoy_picture picture, const auto& view) {
        Preprocessor preprocessor(model.input);
        preprocessor.enqueue(runner.queue(), view, runner.input_tensor());
        runner.stream(0).mark_written();
        runner.run();
        const std::vector<Detection> expected = detector.detect(runner.queue());

        picture = sized(picture);
        REQUIRE_OK(convoy_runner_write_picture(c_runner.get(), 0, &picture));
        REQUIRE_OK(convoy_runner_run(c_runner.get()));
        const auto next = sized(convoy_picture{0, CONVOY_PICTURE_GREY, 7, 5, {y}});
        REQUIRE_OK(convoy_runner_write_picture(c_runner.get(), 0, &next));
        const convoy_detection* found = nullptr;
        std::size_t count = 0;
        REQUIRE_OK(convoy_runner_detect(c_runner.get(), 0, 0.3F, 0.6F, &found, &count));
        REQUIRE(count > 0);
        CHECK(std::ranges::equal(std::span(found, count), expected, [&](convoy_detection a, const Detection& b) {
            const Box box = to_source(b.box, model.input, width, height);
            return a.class_index == b.class_index && a.score == b.score && a.left == box.left && a.top == box.top &&
                   a.right == box.right && a.bottom == box.bottom;
        }));
    };
    check({0, CONVOY_PICTURE_RGB, width, height, {y}, {row}}, RgbView{y, width, height, row});
    check({0, CONVOY_PICTURE_GREY, width, height, {y}}, YuvView{width, height, {y}});
    check({0, CONVOY_PICTURE_I420, width, height, {y, u, v}, {row, 0, row}, 0, 1},
          YuvView{width, height, {y, row}, {u}, {v, row}, {.full_range = true}});
    check({0, CONVOY_PICTURE_NV12, width, height, {y, u}, {}, 1},
          YuvView{width, height, {y}, {u, width, 2}, {u + 1, width, 2}, {.shares = bt709}});
}

TEST_CASE("a threshold or an overlap of zero means in C what it does in C++") {
    const auto model = load_c_model(open_c_device().get(), {.exact = 1});
    const auto runner = create_c_runner(model.get());
    const HostTensor frame = random_tensor(detector_input, 1);
    const std::vector<HostTensor> outputs = infer_in_c(model.get(), runner.get(), dl_tensor(frame));
    const convoy_detection* found = nullptr;
    std::size_t count = 0, fewer = 0;
    for (const DetectionOptions& options : {DetectionOptions{0.25F, 0.1F}, {0.25F, 0}, {0, 0}}) {
        REQUIRE_OK(convoy_runner_detect(runner.get(), 0, options.threshold, options.nms, &found, &count));
        CHECK(count == detect(*test_device(), load_model(detector_path), outputs, options).size());
        CHECK(count > std::exchange(fewer, count));
    }
    CHECK_FAILS(convoy_runner_detect(runner.get(), 0, 0, NAN, &found, &count), invalid, "from 0 to 1");
    REQUIRE_OK(convoy_runner_detect(runner.get(), 0, 0, 0, &found, &count));
}

TEST_CASE("a C runner never takes another image of a batch for a stream") {
    ModelWriter writer;
    writer.output(writer.node("Reshape", {writer.input({2, 3, 8, 8}), writer.integers({2, 6, 32})}));
    const std::string path = writer.folder.write("batch.onnx", writer.bytes());
    const auto options = sized(convoy_model_options{.decoder = CONVOY_DECODER_YOLOV8});
    convoy_model* model = nullptr;
    REQUIRE_OK(convoy_model_load(open_c_device().get(), path.c_str(), &options, &model));
    const auto runner = create_c_runner(model, {.streams = 2});
    convoy_model_release(model);

    const HostTensor values = filled({2, 3, 8, 8}, 0.5F);
    const DLTensor frame = dl_tensor(values);
    REQUIRE_OK(convoy_runner_write(runner.get(), 1, 0, &frame));
    REQUIRE_OK(convoy_runner_run(runner.get()));
    const convoy_detection* found = nullptr;
    std::size_t count = 0;
    CHECK_FAILS(convoy_runner_detect(runner.get(), 1, 0.25F, 0.45F, &found, &count), invalid, "a batch of 1, not 2");
}

TEST_CASE("the C API names what is wrong with a device, a model or a frame") {
    const auto open = [](convoy_device_options options) {
        options = sized(options);
        convoy_device* device = nullptr;
        return convoy_device_open(&options, &device);
    };
    CHECK_FAILS(open({.backend = "abacus"}), invalid, "unknown backend 'abacus'");
    CHECK_FAILS(open({.backend = "cpu:1"}), CONVOY_UNAVAILABLE, "one device");
    CHECK_FAILS(open({.threads = -1}), invalid, "`threads`");
    CHECK_FAILS(open({.release = [](void*, void*) {}}), invalid, "go together");

    const auto device = open_c_device();
    const auto load = [&](const char* path, convoy_model_options options) {
        options = sized(options);
        convoy_model* model = nullptr;
        return convoy_model_load(device.get(), path, &options, &model);
    };
    CHECK_FAILS(load(nullptr, {}), invalid, "`path` is null");
    CHECK_FAILS(load("missing.cfg", {}), CONVOY_BAD_FILE, "missing.cfg");
    CHECK_FAILS(load(detector_path, {.precision = 4}), invalid, "there is no precision 4");
    CHECK_FAILS(load(detector_path, {.deviation = {1, 0, 1}}), invalid, "`deviation`");

    const auto model = load_c_model(device.get());
    const auto create = [&](convoy_runner_options options) {
        options = sized(options);
        convoy_runner* runner = nullptr;
        return convoy_runner_create(model.get(), &options, &runner);
    };
    CHECK_FAILS(create({.streams = -1}), invalid, "-1 streams");
    CHECK_FAILS(create({.delta = 4}), invalid, "there is no delta 4");
    CHECK_FAILS(create({.delta = CONVOY_DELTA_OFF, .keep = "0.9"}), invalid, "keep contradicts 'off'");
    CHECK_FAILS(create({.delta = CONVOY_DELTA_AUTO, .profile = "a.json"}), invalid, "a profile contradicts");
    CHECK(create_c_runner(model.get(), {.keep = "0.9"}) != nullptr);
    CHECK_FAILS(create({.delta = CONVOY_DELTA_AUTO, .keep = "most"}), invalid, "most");
    CHECK_FAILS(create({.delta = CONVOY_DELTA_AUTO, .profile = ""}), invalid, "path is empty");
    CHECK_FAILS(create({.profile = "missing.json"}), CONVOY_BAD_FILE, "missing.json");

    const auto runner = create_c_runner(model.get());
    const HostTensor small = filled({1, 3, 8, 8}, 0);
    const DLTensor frame = dl_tensor(small);
    const std::uint8_t samples[4] = {};
    const auto no_chroma = sized(convoy_picture{0, CONVOY_PICTURE_NV12, 2, 2, {samples}});
    CHECK_FAILS(convoy_runner_run(nullptr), invalid, "`runner` is null");
    CHECK_FAILS(convoy_runner_run(runner.get()), invalid, "nothing was uploaded");
    CHECK_FAILS(convoy_runner_write(runner.get(), 0, 0, &frame), invalid, "the network was made for");
    CHECK_FAILS(convoy_runner_write(runner.get(), 1, 0, &frame), invalid, "no stream 1");
    CHECK_FAILS(convoy_runner_write(runner.get(), 0, 1, &frame), invalid, "no input 1");
    CHECK_FAILS(convoy_runner_write_picture(runner.get(), 0, &no_chroma), invalid, "needs 2 planes");
    CHECK_FAILS(convoy_runner_read(runner.get(), 0, 0, small.floats().data(), 1), invalid, "values, not 1");
}

} // namespace
} // namespace convoy::testing
