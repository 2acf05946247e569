// From pictures to a network's input, and from its outputs to boxes in those pictures.

#include "net/frames.hpp"

#include <convoy/net/detection.hpp>
#include <convoy/net/preprocess.hpp>

namespace convoy::testing {
namespace {

using Floats = std::vector<float>;

bool near(const HostTensor& values, const Floats& expected) {
    return largest_difference(values.reshaped({values.elements()}), {{std::ssize(expected)}, expected}) < 1e-3;
}

bool near(const Box& box, const Floats& expected) {
    return near(HostTensor({4}, {box.left, box.top, box.right, box.bottom}), expected);
}

/// [1, H, W, C]
template <class View> HostTensor preprocessed(Preprocessor& preprocessor, const View& picture, const Shape& shape) {
    const Tensor target = test_device()->empty(TensorDesc::channels_last(DType::float32, shape));
    const std::unique_ptr<Stream> stream = test_device()->create_stream();
    preprocessor.enqueue(*stream, picture, target);
    return stream->read(target.permuted({0, 2, 3, 1}));
}

HostTensor preprocess(const RgbView& picture, const InputFormat& format) {
    Preprocessor preprocessor(format);
    return preprocessed(preprocessor, picture, {1, format.channels, format.height, format.width});
}

/// A 100x100 network with a single cell.
Model detector(HeadKind kind, std::int64_t classes, std::size_t anchors = 1) {
    return {.input = {.width = 100, .height = 100},
            .heads = {{.kind = kind, .classes = classes, .anchors = std::vector<Anchor>(anchors, {40, 20})}}};
}

std::vector<Detection> detect_cell(const Model& model, const Floats& fields, const DetectionOptions& options = {}) {
    const HostTensor output({1, std::ssize(fields), 1, 1}, fields);
    return detect(*test_device(), model, {&output, 1}, options);
}

} // namespace

TEST_CASE("A letterbox's bars must be finite") {
    const std::uint8_t pixel[] = {1, 2, 3};
    CHECK_ERROR(preprocess({pixel, 1, 1}, {.width = 3, .height = 1, .fit = Fit::letterbox, .fill = INFINITY}),
                "must be finite");
}

TEST_CASE("Pictures take a scale that Vulkan refuses in exact mode") {
    const std::uint8_t pixel[] = {1, 2, 3};
    const HostTensor scaled = preprocess({pixel, 1, 1}, {.width = 1, .height = 1, .scale = 0x1p-40F});
    for (int channel = 0; channel < 3; ++channel) {
        CHECK(scaled.get(channel) == pixel[channel] * 0x1p-40);
    }
}

TEST_CASE("Pictures are stretched corner on corner") {
    const std::uint8_t pixels[] = {0, 1, 2, 100, 1, 2, 77, /**/ 40, 1, 2, 240, 1, 2, 77};
    const RgbView picture{pixels, 2, 2, 7};
    const HostTensor stretched = preprocess(picture, {.width = 3, .height = 3, .scale = 1});
    const Floats red = {0, 50, 100, 20, 95, 170, 40, 140, 240};
    for (int pixel = 0; pixel < 9; ++pixel) {
        CHECK(stretched.get(3 * pixel) == red[pixel]);
        CHECK(stretched.get(3 * pixel + 2) == 2);
    }
    CHECK(near(preprocess(picture, {.width = 2, .height = 1}),
               {0, 1 / 255.0F, 2 / 255.0F, 100 / 255.0F, 1 / 255.0F, 2 / 255.0F}));
    CHECK(near(preprocess(picture, {1, 1, 3, ChannelOrder::bgr, 2, {1, 2, 3}, {1, 1, 2}}), {3, 0, -1.5}));
    CHECK(
        near(preprocess({pixels + 3, 1, 1}, {.width = 2, .height = 1, .channels = 1, .scale = 1}), {30.715F, 30.715F}));
    CHECK_ERROR(preprocess(picture, {.width = 2, .height = 2, .channels = 4}), "4 input channels");
    CHECK_ERROR(preprocess(picture, {.width = 2, .height = 2, .deviation = {1, 0, 1}}), "deviation");
    CHECK_ERROR(preprocess({pixels, 0, 2}, {.width = 2, .height = 2}), "cannot fit a picture of 0x2");
    CHECK_ERROR(preprocess({pixels, 2, 2, 5}, {.width = 2, .height = 2}), "rows shorter than its width");
    Preprocessor preprocessor({.width = 2, .height = 2});
    CHECK_ERROR(preprocessed(preprocessor, picture, {1, 3, 3, 3}), "becomes [1, 3, 2, 2], not");
}

TEST_CASE("One preprocessor takes planes however they lie in memory") {
    // Black and white on the left, and BT.601's red on the right.
    const Floats expected = {0, 0, 0, 255, 255, 255, 254, 0, 0, /**/ 255, 255, 255, 0, 0, 0, 254, 0, 0};
    Preprocessor preprocessor({.width = 3, .height = 2, .scale = 1});
    const auto colours = [&](const auto& picture) { return preprocessed(preprocessor, picture, {1, 3, 2, 3}); };
    const std::uint8_t i420[] = {16, 235, 81, 235, 16, 81, /**/ 128, 90, /**/ 128, 240};
    const std::uint8_t yv12[] = {16, 235, 81, 235, 16, 81, /**/ 128, 240, /**/ 128, 90};
    const std::uint8_t nv12[] = {16, 235, 81, 7, 235, 16, 81, 7, /**/ 128, 128, 90, 240};
    CHECK(near(colours(YuvView{3, 2, {i420}, {i420 + 6}, {i420 + 8}}), expected));
    CHECK(near(colours(YuvView{3, 2, {yv12}, {yv12 + 8}, {yv12 + 6}}), expected));
    CHECK(near(colours(YuvView{3, 2, {nv12, 4}, {nv12 + 8, 4, 2}, {nv12 + 9, 4, 2}}), expected));
    CHECK(near(colours(RgbView{i420, 1, 1}),
               {16, 235, 81, 16, 235, 81, 16, 235, 81, 16, 235, 81, 16, 235, 81, 16, 235, 81}));
    CHECK(near(colours(YuvView{1, 1, {i420}}), Floats(18, 0)));
    CHECK(near(colours(YuvView{1, 1, {i420}, {}, {}, {.full_range = true}}), Floats(18, 16)));
    CHECK_ERROR(colours(YuvView{3, 2, {i420}, {i420 + 6}}), "no pixels");
    CHECK_ERROR(colours(YuvView{3, 2, {i420}, {}, {}, {.x_shift = 40}}), "chroma shifts");
}

TEST_CASE("A letterbox keeps the aspect, and boxes find their way back") {
    const std::vector<std::uint8_t> white(3 * 10, 255);
    InputFormat format{.width = 3, .height = 3, .channels = 1, .fit = Fit::letterbox};
    CHECK(near(preprocess({white.data(), 5, 2}, format), {0.5, 0.5, 0.5, 1, 1, 1, 0.5, 0.5, 0.5}));
    CHECK(near(preprocess({white.data(), 1, 10}, format), {0.5, 1, 0.5, 0.5, 1, 0.5, 0.5, 1, 0.5}));
    format.fit = Fit::letterbox_top_left;
    CHECK(near(preprocess({white.data(), 2, 3}, format), {1, 1, 0.5, 1, 1, 0.5, 1, 1, 0.5}));

    format = {.width = 100, .height = 100, .fit = Fit::letterbox};
    CHECK(near(to_source({10, 30, 120, 80}, format, 400, 200), {40, 20, 400, 200}));
    format.fit = Fit::stretch;
    CHECK(near(to_source({-10, 30, 50, 80}, format, 400, 200), {0, 60, 200, 160}));
}

TEST_CASE("Each kind of head follows its formula") {
    const float three_quarters = std::log(3.0F);
    Model yolo = detector(HeadKind::yolo, 3);
    yolo.heads[0].scale_xy = 1.2F;
    auto found = detect_cell(yolo, {three_quarters, 0, std::log(2.0F), 0, 0, three_quarters, 0, 30});
    REQUIRE(found.size() == 2); // Class 1 is at the threshold, not above it.
    CHECK(found[0].class_index == 2);
    CHECK(found[1].score == doctest::Approx(0.375));
    CHECK(near(found[0].box, {40, 40, 120, 60}));

    found = detect_cell(detector(HeadKind::gaussian_yolo, 1), {0, 0, three_quarters, 0, 0, -30, 0, -30, 30, 0});
    REQUIRE(found.size() == 1);
    CHECK(found[0].score == doctest::Approx(0.5 * 0.75));
    CHECK(near(found[0].box, {30, 65, 70, 85}));

    found = detect_cell(detector(HeadKind::region, 1), {0, 0, 0, 0, -three_quarters, 2});
    REQUIRE(found.size() == 1);
    CHECK(found[0].score == doctest::Approx(0.5));
    CHECK_ERROR(detect_cell(yolo, {0, 0}), "1 boxes of 3 classes");
}

TEST_CASE("Suppression goes by class and by kind") {
    // Two boxes 10 apart overlap by 0.6, and (100 / 2900)^0.6 is 0.133.
    Model model = detector(HeadKind::yolo_new_coords, 2, 2);
    const Floats fields = {0.5, 0.5, 0.5, 0.5, 1, 0.9F, 0, /**/ 0.6F, 0.5, 0.5, 0.5, 1, 0.8F, 0.7F};
    CHECK(detect_cell(model, fields, {.nms = 0.5F}).size() == 2);
    CHECK(detect_cell(model, fields, {.nms = 0.61F}).size() == 3);
    CHECK(detect_cell(model, fields, {.nms = 0}).size() == 3);
    model.suppression_exponent = 0.6F;
    CHECK(detect_cell(model, fields, {.nms = 0.47F}).size() == 3);
    CHECK(detect_cell(model, fields, {.nms = 0.46F}).size() == 2);
}

TEST_CASE("Values that are not finite give no box") {
    for (const HeadKind kind : {HeadKind::yolo, HeadKind::yolo_new_coords, HeadKind::region}) {
        REQUIRE(detect_cell(detector(kind, 1), Floats(6, 1)).size() == 1);
        for (std::size_t field = 0; field < 6; ++field) {
            Floats fields(6, 1);
            fields[field] = NAN;
            CHECK(detect_cell(detector(kind, 1), fields).empty());
        }
        CHECK(detect_cell(detector(kind, 1), {1, 1, 1e30F, 1, 1, 1}).empty());
    }
}

TEST_CASE("A score outside 0 to 1 is an error") {
    const auto found_in = [](HeadKind kind, const Floats& fields) {
        Model model = detector(kind, 2);
        model.heads[0].transposed = kind == HeadKind::yolov8;
        const HostTensor list({1, 1, std::ssize(fields)}, fields);
        return detect(*test_device(), model, {&list, 1}).size();
    };
    CHECK(found_in(HeadKind::yolov8, {50, 50, 9, 9, 0, 1, -7}) == 1); // The last field is no class.
    CHECK_ERROR(found_in(HeadKind::yolov8, {50, 50, 9, 9, 0, 2.5}), "a score of 2.5");
    CHECK_ERROR(found_in(HeadKind::yolov8, {50, 50, 9, 9, -3, 0.5}), "a score of -3");
    CHECK_ERROR(found_in(HeadKind::yolov5, {50, 50, 9, 9, 2, 0.25, 0}), "a score of 2");
    CHECK_ERROR(detect_cell(detector(HeadKind::yolo_new_coords, 1), {1, 1, 1, 1, 1, 3}), "a score of 3");
}

TEST_CASE("A flood of boxes is cut to the best") {
    const Model model = detector(HeadKind::yolo, 10);
    const HostTensor output = random_tensor({1, 15, 20, 20}, 1, -1, 3);
    const auto all = detect(*test_device(), model, {&output, 1}, {.nms = 0});
    const auto best = detect(*test_device(), model, {&output, 1}, {.nms = 0, .max_candidates = 50});
    REQUIRE(all.size() > 1000);
    REQUIRE(best.size() == 50);
    CHECK(std::ranges::equal(best, std::span(all).first(50), {}, &Detection::score, &Detection::score));
}

TEST_CASE("A detector gives each image that is asked for what it would get alone") {
    Model model = detector(HeadKind::yolo, 3);
    model.heads.push_back(model.heads[0]);
    model.heads[1].output = 1;
    const std::vector<HostTensor> outputs = {random_tensor({3, 8, 4, 5}, 1, -2, 2),
                                             random_tensor({3, 8, 20, 9}, 2, -1, 3)};
    const std::vector<Tensor> on_device = {test_device()->upload(outputs[0]), test_device()->upload(outputs[1])};
    const std::unique_ptr<Stream> stream = test_device()->create_stream();
    Detector together(model, on_device);
    for (const Shape& images : {Shape{2, 0}, Shape{1}, Shape{}, Shape{0, 1, 2}}) {
        const auto found = together.detect(*stream, images);
        REQUIRE(found.size() == images.size());
        for (std::size_t index = 0; index < images.size(); ++index) {
            const std::int64_t image = images[index];
            const auto alone =
                Detector(model, {on_device[0].slice(0, image, 1), on_device[1].slice(0, image, 1)}).detect(*stream);
            CHECK(alone.size() > 100);
            CHECK(std::ranges::equal(found[index], alone, {}, &Detection::score, &Detection::score));
        }
    }
    CHECK_ERROR(together.detect(*stream, 3), "no image 3");
    CHECK_ERROR(Detector(model, {on_device[0]}), "reads output 1");
}

TEST_CASE("A classifier's best classes come first") {
    const HostTensor output({2, 4, 1, 1}, {9, 9, 9, 9, 0.2F, NAN, 0.7F, 0.2F});
    const std::vector<ClassScore> top = top_classes(output, 5, 1);
    REQUIRE(top.size() == 3);
    CHECK(top[0].class_index == 2);
    CHECK(top[1].class_index == 0);
    CHECK(top_classes(output, 2).size() == 2);
}

} // namespace convoy::testing
