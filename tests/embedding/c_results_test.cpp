#include "embedding/c_handles.hpp"
#include "onnx/model_writer.hpp"

#include <numbers>

namespace convoy::testing {
namespace {

/// A model of constant outputs, which has run on a picture of twice its size.
struct ConstantModel : ModelWriter {
    /// Two boxes of the first class, which overlap by 0.6, and one of the second.
    void add_boxes(const std::vector<float>& extras) {
        constexpr std::int64_t cells = 42;
        const std::int64_t fields = 6 + std::ssize(extras);
        HostTensor list(DType::float32, {1, cells, fields});
        auto next = list.floats().begin();
        for (const auto& box :
             {std::array<float, 6>{16, 16, 16, 8, 0.9F, 0.8F}, {20, 16, 16, 8, 0.6F, 0}, {48, 16, 8, 8, 0, 0.5F}}) {
            next = std::ranges::copy(extras, std::ranges::copy(box, next).out).out;
        }
        output(floats(list));
    }

    void run(const std::string& key, const std::string& value, convoy_model_options options) {
        input({1, 3, 32, 64});
        const auto entry = [](const std::string& name, const std::string& words) {
            return field(14, field(1, name) + field(2, words));
        };
        const auto path = folder.write("m.onnx", bytes() + entry("names", "{0: 'cat', 1: 'dog'}") + entry(key, value));
        options = sized(options);
        convoy_model* loaded = nullptr;
        REQUIRE_OK(convoy_model_load(open_c_device().get(), path.c_str(), &options, &loaded));
        model.reset(loaded, convoy_model_release);
        runner = create_c_runner(model.get());
        const std::vector<std::uint8_t> pixels(std::size_t{128} * 64);
        const auto picture = sized(convoy_picture{0, CONVOY_PICTURE_GREY, 128, 64, {pixels.data()}});
        REQUIRE_OK(convoy_runner_write_picture(runner.get(), 0, &picture));
        REQUIRE_OK(convoy_runner_run(runner.get()));
    }

    std::size_t detect(float nms = CONVOY_FROM_MODEL) {
        std::size_t found = 0;
        REQUIRE_OK(convoy_runner_detect(runner.get(), 0, CONVOY_FROM_MODEL, nms, &objects, &found));
        return found;
    }

    std::shared_ptr<convoy_model> model;
    std::shared_ptr<convoy_runner> runner;
    const convoy_detection* objects = nullptr;
    std::size_t count = 0;
};

constexpr convoy_model_options yolov8 = {.decoder = CONVOY_DECODER_YOLOV8};

TEST_CASE_FIXTURE(ConstantModel, "C gets a model's names and defaults, and chooses classes") {
    add_boxes({});
    run("task", "detect", yolov8);
    CHECK(convoy_model_class_count(model.get()) == 2);
    CHECK(std::string(convoy_model_class_name(model.get(), 1)) == "dog");
    CHECK(convoy_model_class_name(model.get(), 2) == nullptr);
    CHECK(detect() == 3);
    CHECK(detect(0.45F) == 2);

    const std::array classes = {"dog", "cow"};
    REQUIRE_OK(convoy_runner_select_classes(runner.get(), classes.data(), 1));
    CHECK_FAILS(convoy_runner_select_classes(runner.get(), classes.data(), 2), CONVOY_INVALID_ARGUMENT, "'cow'");
    REQUIRE(detect() == 1);
    CHECK(objects->class_index == 1);
    convoy_mask mask{};
    CHECK_FAILS(convoy_runner_mask(runner.get(), 0, 1, &mask), CONVOY_INVALID_ARGUMENT, "no object 1");
    REQUIRE_OK(convoy_runner_select_classes(runner.get(), nullptr, 0));
    CHECK(detect() == 3);
}

TEST_CASE_FIXTURE(ConstantModel, "C gets key points") {
    add_boxes({10, 12, 0.5F});
    run("kpt_shape", "[1, 3]", yolov8);
    detect();
    const convoy_keypoint* points = nullptr;
    REQUIRE_OK(convoy_runner_keypoints(runner.get(), 0, 2, &points, &count));
    REQUIRE(count == 1);
    CHECK(std::array{points->x, points->y, points->score} == std::array{20.F, 24.F, 0.5F});
}

TEST_CASE_FIXTURE(ConstantModel, "C gets corners") {
    add_boxes({std::numbers::pi_v<float> / 2});
    run("task", "obb", yolov8);
    detect();
    const convoy_point* corners = nullptr;
    REQUIRE_OK(convoy_runner_corners(runner.get(), 0, 0, &corners, &count));
    REQUIRE(count == 4);
    CHECK(corners[1].x == doctest::Approx(40));
    CHECK(corners[1].y == doctest::Approx(48));
}

TEST_CASE_FIXTURE(ConstantModel, "C gets masks") {
    add_boxes({2});
    HostTensor left_of_16(DType::float32, {1, 1, 8, 16});
    for (std::int64_t cell = 0; cell < left_of_16.elements(); ++cell) {
        left_of_16.set(cell, 3.5 - double(cell % 16));
    }
    output(floats(left_of_16));
    run("task", "segment", yolov8);
    detect();
    convoy_mask mask{};
    REQUIRE_OK(convoy_runner_mask(runner.get(), 0, 0, &mask));
    REQUIRE(Shape{mask.left, mask.top, mask.width, mask.height} == Shape{16, 24, 32, 16});
    for (std::int64_t pixel = 0; pixel < mask.width * mask.height; ++pixel) {
        REQUIRE(mask.pixels[pixel] == (pixel % mask.width < 16 ? 1 : 0));
    }
}

TEST_CASE_FIXTURE(ConstantModel, "C gets a classifier's probabilities, and names from a file") {
    output(floats(HostTensor({1, 2}, {0, std::log(3.F)})));
    const auto names = folder.write("data.yaml", "names: [a, b]");
    run("task", "classify", {.names = names.c_str()});
    CHECK(std::string(convoy_model_class_name(model.get(), 1)) == "b");
    std::array<float, 2> probabilities{};
    REQUIRE_OK(convoy_runner_classify(runner.get(), 0, probabilities.data(), 2));
    CHECK(probabilities[1] == doctest::Approx(0.75));
    CHECK_FAILS(convoy_runner_classify(runner.get(), 0, probabilities.data(), 1), CONVOY_INVALID_ARGUMENT, "not 1");
}

} // namespace
} // namespace convoy::testing
