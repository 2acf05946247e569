// A runner that keeps pictures as 8-bit samples, against one that is given the same pictures as floats.

#include "net/frames.hpp"

#include <convoy/core/error.hpp>

namespace convoy::testing {
namespace {

struct Setting {
    const char* name;
    std::int64_t width, height, channels;
    bool starts_with_convolution;
};

constexpr Setting settings[] = {{"aligned rows", 160, 96, 3, true},
                                {"odd rows", 131, 101, 3, true},
                                {"grey", 130, 99, 1, true},
                                {"a pool first", 144, 98, 3, false}};

/// Its scale is a power of two, so that floats hold each difference of samples exactly.
Model model_for(const Setting& setting) {
    Graph graph;
    Value x = graph.input("picture", {1, setting.channels, setting.height, setting.width});
    if (!setting.starts_with_convolution) {
        x = graph.pool2d("pool", x, {.stride = 2});
    }
    x = graph.conv2d("stem", x, random_tensor({16, setting.channels, 3, 3}, 1), random_tensor({16}, 2),
                     {.stride = 2, .padding = 1, .activation = ActivationKind::swish});
    graph.output("y", graph.conv2d("last", x, random_tensor({8, 16, 3, 3}, 3, -0.1F, 0.1F), {}, {.stride = 2}));
    return {.graph = graph,
            .input = {.width = setting.width,
                      .height = setting.height,
                      .channels = setting.channels,
                      .scale = 1.0F / 256,
                      .mean = {0.5F, 0.5F, 0.5F},
                      .fill = 114,
                      .resizing = Resizing::opencv}};
}

/// A textured scene with noise that grows from frame to frame, and a faint square that moves.
class Camera {
public:
    Camera(std::int64_t width, std::int64_t height, unsigned seed)
        : width_(width), height_(height), random_(seed + 1), pixels_(3 * width * height) {}

    RgbView next() {
        const std::int64_t noise = frame_ / 2, left = width_ - 14 - 9 * (frame_ / 2 * 2),
                           top = height_ - 14 - 5 * (frame_ / 2);
        for (std::int64_t at = 0; at < std::ssize(pixels_); ++at) {
            const std::int64_t x = at / 3 % width_, y = at / 3 / width_;
            const bool in_square = x >= left && x < left + 14 && y >= top && y < top + 14 && at % 3 == frame_ / 2 % 3;
            const std::int64_t grain = noise > 1 ? std::int64_t(random_() % noise) : 0;
            pixels_[at] = std::uint8_t((x * 3 + y * (at % 3 + 1)) % 170 + (in_square ? 6 + 3 * (x - left) : 0) + grain);
        }
        ++frame_;
        return {pixels_.data(), width_, height_};
    }

private:
    std::int64_t width_, height_, frame_ = 0;
    std::minstd_rand random_;
    std::vector<std::uint8_t> pixels_;
};

void write_floats(Runner& runner, std::size_t stream, const RgbView& picture) {
    Preprocessor preprocessor(runner.network().model().input);
    preprocessor.enqueue(runner.queue(), picture, runner.stream(stream).input_tensor());
    runner.stream(stream).mark_written();
    runner.synchronize();
}

std::string kernel_of(Runner& runner, const std::string& layer) {
    const Statistics statistics = runner.statistics();
    return std::ranges::find(statistics.layers, layer, [](const auto& each) { return each.layer.name; })->kernel;
}

constexpr Needs needs_samples{"kernels for 8-bit samples",
                              [] { return Network(test_device(), model_for(settings[0])).takes_samples(); }};

void compare_with_floats(const Network& network, const std::optional<ChangeRule>& rule, double tolerance) {
    const InputFormat& format = network.model().input;
    Runner samples(network, {.rule = rule, .streams = 2}), floats(network, {.rule = rule, .streams = 2});
    std::array cameras = {Camera(format.width, format.height, 0), Camera(format.width + 21, format.height - 9, 1)};
    std::int64_t changed = 0, still = 0;
    for (int frame = 0; frame < 10; ++frame) {
        CAPTURE(frame);
        for (std::size_t stream = 0; stream < (frame == 4 ? 1 : 2); ++stream) {
            const RgbView picture = cameras[stream].next();
            samples.stream(stream).write_picture(picture);
            write_floats(floats, stream, picture);
        }
        samples.run();
        floats.run();
        for (std::size_t stream = 0; stream < 2; ++stream) {
            const HostTensor mask = samples.stream(stream).changed_pixels();
            REQUIRE(same_bits({mask}, {floats.stream(stream).changed_pixels()}));
            CHECK(largest_difference(samples.stream(stream).outputs()[0], floats.stream(stream).outputs()[0]) <=
                  tolerance);
            const auto* bits = static_cast<const std::uint8_t*>(mask.data());
            changed += frame > 0 ? std::count(bits, bits + mask.elements(), 1) : 0;
            still += std::count(bits, bits + mask.elements(), 0);
        }
    }
    CHECK(changed > 0);
    CHECK((still > 0) == rule.has_value());
    if (rule) {
        CHECK(same_bits({samples.stream(1).read_layer(0)}, {floats.stream(1).read_layer(0)}));
    }
}

} // namespace

TEST_CASE("Samples give the masks and the outputs of floats" * needs_samples) {
    ChangeRule adaptive = ChangeRule::typical().without_back_off();
    adaptive.layer_threshold = 0;
    adaptive.sweep_period = 8;
    const std::optional<ChangeRule> rules[] = {std::nullopt, ChangeRule::lossless().without_back_off(),
                                               ChangeRule{.level = 9, .radius = 2, .back_off = false}, adaptive};
    for (const Setting& setting : settings) {
        CAPTURE(setting.name);
        for (const auto& [options, tolerance] : {std::pair(NetworkOptions{.mode = Mode::exact}, 0.0),
                                                 {{Precision::f16, Mode::exact}, 0.0},
                                                 {{Precision::f32}, 1e-5},
                                                 {{Precision::f16}, 5e-3}}) {
            const Network network(test_device(), model_for(setting), options);
            for (const std::optional<ChangeRule>& rule : rules) {
                CAPTURE(&rule - rules);
                compare_with_floats(network, rule, tolerance);
            }
        }
    }
}

TEST_CASE("The first layer reads the samples, and keeps its name" * needs_samples) {
    Runner runner(Network(test_device(), model_for(settings[0]), {Precision::f16}));
    runner.stream(0).write_picture(Camera(160, 96, 0).next());
    runner.run();
    CHECK(kernel_of(runner, "picture") == "none");
    CHECK(kernel_of(runner, "stem") != "general");
    const HostTensor floats = runner.queue().read(runner.input_tensor());
    CHECK(root_mean_square(floats) == 0);
    CHECK(root_mean_square(runner.queue().read(runner.stream(0).input_values())) > 0.1);
}

TEST_CASE("Floats and pictures can follow each other on one runner") {
    for (const Setting& setting : {settings[0], settings[3]}) {
        const Network network(test_device(), model_for(setting));
        Runner mixed(network, {.rule = ChangeRule::lossless().without_back_off(), .streams = 3}), dense(network);
        Camera camera(setting.width, setting.height, 0);
        std::array<HostTensor, 3> expected;
        // Each stream gets a picture, floats or nothing.
        for (const std::string_view turn : {"ppp", "pp-", "pf-", "p-p", "fpp", "ppp"}) {
            CAPTURE(turn);
            for (std::size_t stream = 0; stream < 3; ++stream) {
                if (turn[stream] != '-') {
                    const RgbView picture = camera.next();
                    turn[stream] == 'p' ? mixed.stream(stream).write_picture(picture)
                                        : write_floats(mixed, stream, picture);
                    write_floats(dense, 0, picture);
                    dense.run();
                    expected[stream] = dense.outputs()[0];
                }
            }
            mixed.run();
            for (std::size_t stream = 0; stream < 3; ++stream) {
                CHECK(largest_difference(mixed.stream(stream).outputs()[0], expected[stream]) < 1e-5);
            }
        }
        CHECK(mixed.stream(0).statistics().frames == 6);
    }
}

TEST_CASE("Darknet's resizing keeps its fractions") {
    Model model = model_for(settings[0]);
    model.input.resizing = Resizing::darknet;
    CHECK(stays_in_8_bits(model.input, 160, 96));
    CHECK(!stays_in_8_bits(model.input, 161, 96));
    Runner pictures(Network(test_device(), model), ChangeRule::lossless()), floats(pictures.network());
    for (const std::int64_t width : {160, 161, 160}) {
        Camera camera(width, 96, 0);
        const RgbView picture = camera.next();
        pictures.stream(0).write_picture(picture);
        write_floats(floats, 0, picture);
        pictures.run();
        floats.run();
        CHECK(largest_difference(pictures.outputs()[0], floats.outputs()[0]) < 1e-5);
    }
    model.input = {.width = 8, .height = 8, .fit = Fit::letterbox, .resizing = Resizing::opencv};
    CHECK(stays_in_8_bits(model.input, 20, 20));
    CHECK(!stays_in_8_bits(model.input, 20, 10)); // Its bars are 127.5.
}

TEST_CASE("Audits find the same with samples as with floats" * needs_samples) {
    const Network network(test_device(), model_for(settings[0]), {.mode = Mode::exact});
    const RunnerOptions options{.rule = ChangeRule::typical().without_back_off(),
                                .keep = default_keep(network.model())};
    Runner samples(network, options), floats(network, options);
    Preprocessor preprocessor(network.model().input);
    const Tensor staged = test_device()->empty(TensorDesc::channels_last(DType::uint8, {1, 3, 96, 160}));
    Camera camera(160, 96, 0);
    for (int frame = 0; frame < 24; ++frame) {
        const RgbView picture = camera.next();
        preprocessor.enqueue(samples.queue(), picture, staged);
        samples.stream(0).write(staged);
        write_floats(floats, 0, picture);
        samples.run();
        floats.run();
        REQUIRE(same_bits(samples.outputs(), floats.outputs()));
    }
    const Audits found = samples.statistics().audits.value(), expected = floats.statistics().audits.value();
    CHECK(found.agreement.frames > 0);
    CHECK(found.agreement.frames == expected.agreement.frames);
    CHECK(found.agreement.loss.error == expected.agreement.loss.error);
    CHECK_ERROR(samples.stream(0).write(staged.slice(2, 0, 5)), "the samples are");
}

} // namespace convoy::testing
