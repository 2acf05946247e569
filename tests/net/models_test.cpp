// Whole models against Darknet's own results.

#include "net/frames.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/backends/threads.hpp>
#include <convoy/core/error.hpp>
#include <convoy/net/detection.hpp>
#include <convoy/net/npy.hpp>
#include <convoy/net/preprocess.hpp>

#include <nlohmann/json.hpp>

#include <fstream>

#define STBI_ONLY_PNG
#define STB_IMAGE_IMPLEMENTATION
#include <stb_image.h>

namespace convoy::testing {
namespace {

namespace fs = std::filesystem;

const fs::path cases_folder = "tests/data/darknet";

std::vector<fs::path> darknet_cases() {
    std::vector<fs::path> folders;
    for (const fs::directory_entry& entry : fs::directory_iterator(cases_folder)) {
        if (entry.is_directory()) {
            folders.push_back(entry.path());
        }
    }
    REQUIRE(folders.size() == 13);
    return folders;
}

void check_outputs(const std::vector<HostTensor>& outputs, const fs::path& folder) {
    const auto file = [&](std::size_t index) { return folder / text("output", index, ".npy"); };
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        CHECK(largest_difference(outputs[index], read_npy(file(index))) <= 1e-4);
    }
    CHECK(!fs::exists(file(outputs.size())));
}

void check_detections(const Model& model, const std::vector<HostTensor>& outputs, const fs::path& file,
                      float score_tolerance, float box_tolerance) {
    const nlohmann::json expected = nlohmann::json::parse(std::ifstream(file));
    const std::vector<Detection> found =
        detect(*test_device(), model, outputs, {.threshold = expected["threshold"].get<float>()});
    REQUIRE(!found.empty());
    CHECK(found.size() == expected["detections"].size());
    CHECK(std::ranges::is_sorted(found, std::greater(), &Detection::score));
    for (const nlohmann::json& wanted : expected["detections"]) {
        const auto box = wanted["box"].get<std::vector<float>>();
        const auto matches = [&](const Detection& detection) {
            const auto [left, top, right, bottom] = detection.box;
            return detection.class_index == wanted["class"].get<std::int64_t>() &&
                   std::abs(detection.score - wanted["score"].get<float>()) <= score_tolerance &&
                   largest_difference({{4}, {left, top, right, bottom}}, {{4}, box}) <= box_tolerance;
        };
        CHECK_MESSAGE(std::ranges::any_of(found, matches), wanted.dump());
    }
}

/// A square that moves over a still frame, then rests.
std::vector<HostTensor> moving_square(const HostTensor& still, std::int64_t side) {
    const HostTensor last = with_patch(still, side, 2 * side, side, 0.2F);
    return {still, with_patch(still, 0, 0, side, 0.9F), with_patch(still, 1, side, side, 0.9F), last, last};
}

/// One thread of the CPU, dense, is what every other way of running must equal.
void check_exact_mode(const Model& model, const std::vector<HostTensor>& frames, Precision precision) {
    const NetworkOptions options{precision, Mode::exact};
    const Network network(test_device(), model, options);
    const std::shared_ptr<Device> cpu = open_device("cpu");
    set_threads(*cpu, 1);
    Runner reference(Network(cpu, model, options));
    Runner dense(network);
    Runner lossless(network, ChangeRule::lossless().without_back_off());
    for (const HostTensor& frame : frames) {
        const std::vector<HostTensor> expected = reference.infer(frame);
        CHECK(same_bits(dense.infer(frame), expected));
        CHECK(same_bits(lossless.infer(frame), expected));
    }
    CHECK(lossless.statistics().work_share < 0.85);
}

/// The error's root mean square, over that of the float32 outputs.
void check_reduced_precisions(const Model& model, const HostTensor& frame, double rounding_steps) {
    const std::vector<HostTensor> expected = Runner(Network(test_device(), model)).infer(frame);
    for (const auto& [precision, rounding] :
         {std::pair(Precision::tf32, 0x1p-11), {Precision::f16, 0x1p-11}, {Precision::bf16, 0x1p-8}}) {
        const std::string name = name_of(precision);
        INFO(name);
        const Network network(test_device(), model, {precision});
        Runner lossless(network, ChangeRule::lossless().without_back_off());
        lossless.infer(with_patch(frame, 0, 0, 2, 0.5F));
        for (const std::vector<HostTensor>& outputs : {Runner(network).infer(frame), lossless.infer(frame)}) {
            for (std::size_t index = 0; index < outputs.size(); ++index) {
                const std::span<float> error = outputs[index].floats();
                std::ranges::transform(error, expected[index].floats(), error.begin(), std::minus());
                CHECK(root_mean_square(outputs[index]) <=
                      rounding_steps * rounding * root_mean_square(expected[index]));
            }
        }
    }
}

HostTensor dog_picture(const InputFormat& format) {
    int width = 0;
    int height = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load(data_file("images/dog-320.png").c_str(), &width, &height, nullptr, 3), stbi_image_free);
    REQUIRE_MESSAGE(bool(pixels), "cannot read images/dog-320.png");
    const Tensor input =
        test_device()->empty(TensorDesc::contiguous(DType::float32, {1, 3, format.height, format.width}));
    const std::unique_ptr<Stream> stream = test_device()->create_stream();
    Preprocessor preprocessor(format);
    preprocessor.enqueue(*stream, RgbView{pixels.get(), width, height}, input);
    return stream->read(input);
}

} // namespace

TEST_CASE("Darknet's cases match, dense and sparse") {
    for (const fs::path& folder : darknet_cases()) {
        INFO(folder.string());
        const Network network(test_device(), load_model(folder / "model.cfg"));
        const HostTensor input = read_npy(folder / "input.npy");
        const std::vector<HostTensor> outputs = Runner(network).infer(input);
        check_outputs(outputs, folder);
        if (!network.model().heads.empty()) {
            check_detections(network.model(), outputs, folder / "detections.json", 1e-4F, 0.01F);
        }

        Runner sparse(network, ChangeRule::lossless().without_back_off());
        CHECK(largest_difference(sparse.infer(with_patch(input, 0, 0, 1, 5))[0], outputs[0]) > 1e-4);
        sparse.clear_statistics();
        check_outputs(sparse.infer(input), folder);
        CHECK(sparse.statistics().work_share > 0);
        CHECK(sparse.statistics().work_share < 0.9);
    }
}

TEST_CASE("Darknet's cases have the same bits in exact mode, however they run") {
    for (const fs::path& folder : darknet_cases()) {
        INFO(folder.string());
        for (const Precision precision : {Precision::f32, Precision::f16}) {
            check_exact_mode(load_model(folder / "model.cfg"), moving_square(read_npy(folder / "input.npy"), 2),
                             precision);
        }
    }
}

TEST_CASE("Darknet's cases stay near float32 in the other precisions") {
    for (const fs::path& folder : darknet_cases()) {
        INFO(folder.string());
        check_reduced_precisions(load_model(folder / "model.cfg"), read_npy(folder / "input.npy"), 4);
    }
}

TEST_CASE("Each image of a batch gets Darknet's result") {
    for (const fs::path& folder : darknet_cases()) {
        INFO(folder.string());
        const Network network(test_device(), load_model(folder / "model.cfg", {.batch = 3}));
        const HostTensor batch = random_tensor(input_shape(network.model()), 1);
        const HostTensor input = read_npy(folder / "input.npy");
        Runner sparse(network, ChangeRule::lossless().without_back_off());
        sparse.infer(batch);
        std::ranges::copy(input.floats(), batch.floats().begin() + input.elements());
        for (std::vector<HostTensor> outputs : {Runner(network).infer(batch), sparse.infer(batch)}) {
            if (!network.model().heads.empty()) {
                CHECK(detect(*test_device(), network.model(), outputs, {}, 1).size() ==
                      detect(*test_device(), network.model(),
                             Runner(Network(test_device(), load_model(folder / "model.cfg"))).infer(input))
                          .size());
            }
            for (HostTensor& output : outputs) {
                Shape shape = output.shape();
                shape[0] = 1;
                const auto middle = output.floats().subspan(element_count(shape), element_count(shape));
                output = HostTensor(shape, {middle.begin(), middle.end()});
            }
            check_outputs(outputs, folder);
        }
    }
}

TEST_SUITE("data") {
    TEST_CASE("Yolo-Fastest finds what Darknet finds") {
        for (const std::string name : {"yolo-fastest-1.1", "yolo-fastest-1.1-xl"}) {
            INFO(name);
            const Model model = load_model(data_file("models/" + name + ".cfg"));
            CHECK(read_class_names(data_file("models/coco.names"), model.classes())[16] == "dog");
            for (const Mode mode : {Mode::fast, Mode::exact}) {
                if (mode == Mode::exact && test_device()->name().starts_with("vulkan")) {
                    continue;
                }
                Runner runner(Network(test_device(), model, {.mode = mode}));
                check_detections(model, runner.infer(dog_picture(model.input)),
                                 data_file("expected/" + name + ".dog-320.json"), 0.002F, 0.5F);
            }
        }
    }

    TEST_CASE("Yolo-Fastest has the same bits in exact mode, however it runs") {
        const Model model = load_model(data_file("models/yolo-fastest-1.1-xl.cfg"));
        check_exact_mode(model, moving_square(dog_picture(model.input), 12), Precision::f32);
    }

    TEST_CASE("Yolo-Fastest stays near float32 in the other precisions") {
        const Model model = load_model(data_file("models/yolo-fastest-1.1.cfg"));
        check_reduced_precisions(model, dog_picture(model.input), 16);
    }

    TEST_CASE("Yolo-Fastest refuses a size that its strides do not divide") {
        CHECK_ERROR(load_model(data_file("models/yolo-fastest-1.1.cfg"), {.width = 100, .height = 100}),
                    "cannot take an input of 100x100: it meets layers of 8x8 and 7x7; try a multiple of 32");
    }

    TEST_CASE("Darknet's shipped networks run on random weights, or are refused with the cause") {
        int ran = 0;
        for (const fs::directory_entry& entry : fs::directory_iterator(data_file("darknet-cfg"))) {
            const std::string name = entry.path().stem();
            INFO(name);
            if (name == "yolov3-tiny_xnor" || name == "yolov3-tiny_occlusion_track") {
                CHECK_ERROR(load_model(entry.path()), name.ends_with("xnor") ? "XNOR layers" : "recurrent layers");
                continue;
            }
            const std::int64_t side = name == "alexnet" ? 67 : 64;
            Runner runner(Network(test_device(),
                                  load_model(entry.path(), {.width = side, .height = side, .random_weights_seed = 1})),
                          {.keep_layers = true});
            const Shape shape = input_shape(runner.network().model());
            const HostTensor dark = runner.infer(random_tensor(shape, 1, 0, 0.5F))[0];
            const HostTensor bright = runner.infer(random_tensor(shape, 2, 0, 1))[0];
            CHECK(largest_difference(dark, bright) > 0.01 * root_mean_square(bright));

            // Well inside the range of float16.
            double least = INFINITY;
            double most = 0;
            for (std::size_t index = 0; index < runner.network().layers().size(); ++index) {
                if (runner.network().layers()[index].op == "conv2d") {
                    const double scale = root_mean_square(runner.read_layer(index));
                    REQUIRE(std::isfinite(scale));
                    least = std::min(least, scale);
                    most = std::max(most, scale);
                }
            }
            CHECK(least > 0.02);
            CHECK(most < 100);
            ++ran;
        }
        CHECK(ran == 21);
    }
}

} // namespace convoy::testing
