#include "net/scenes.hpp"
#include "replaced.hpp"
#include "vulkan/runtime/hardware.hpp"

#include <atomic>

namespace convoy::testing {
namespace {

using vulkan::vk;

constexpr std::int64_t side = 128, streams = 5;

/// A box for each cell of a grid.
Model small_detector() {
    constexpr std::int64_t classes = 4, fields = 4 + classes;
    Model model{.input = {.width = side, .height = side},
                .heads = {{.kind = HeadKind::yolov8, .classes = classes, .best_class_only = true}}};
    Graph& graph = model.graph;
    Value x = graph.input("picture", {1, 3, side, side});
    x = graph.conv2d("first", x, random_tensor({16, 3, 3, 3}, 1), {},
                     {.padding = 1, .activation = ActivationKind::swish});
    x = graph.conv2d("cells", x, random_tensor({fields, 16, 4, 4}, 2, -0.1F, 0.1F), filled({fields}, -3),
                     {.stride = 4, .activation = ActivationKind::sigmoid});
    graph.output("list", graph.reshape("flat", x, {1, fields, side * side / 16}));
    return model;
}

// In a run of its own, since a device keeps the shaders of earlier tests.
TEST_CASE("no shader is compiled once a runner is made" * doctest::test_suite("loading") * doctest::skip()) {
    static const PFN_vkCreateComputePipelines real = vk().CreateComputePipelines;
    static std::atomic<int> compiled = 0;
    const Replaced counted(vk().CreateComputePipelines, [](auto... arguments) {
        ++compiled;
        return real(arguments...);
    });
    for (const Precision precision : {Precision::f16, Precision::f32}) {
        const int before = compiled;
        const Network network(test_device(), small_detector(), {precision});
        Runner runner(network, {.rule = ChangeRule{.level = 8, .radius = 1, .layer_threshold = 0.1F, .adaptive = true},
                                .streams = streams,
                                .keep = default_keep(network.model())});
        const int at_load = compiled;
        CHECK(at_load > before);

        std::vector<std::uint8_t> pixels(3 * 4 * side * side, 100);
        for (std::int64_t frame = 0; frame < 40; ++frame) {
            for (std::int64_t stream = frame > 0 && frame % 3 == 0 ? 2 : 0; stream < streams; ++stream) {
                // One stream is resized. The last changes throughout, so that it backs off; later, so do the others.
                const std::int64_t size = stream == 1 ? 2 * side : side;
                std::vector<std::uint8_t> own = pixels;
                std::fill_n(own.begin(), stream == streams - 1 || frame > 24 ? own.size() : 600, frame * 97 % 256);
                runner.stream(stream).write_picture(RgbView{own.data(), size, size});
            }
            runner.run();
        }
        const Statistics statistics = runner.statistics();
        CHECK(statistics.dense_frames < statistics.frames);
        CHECK(statistics.backed_off_frames > 0);
        CHECK(statistics.audits.value().dense_frames > 0);

        // Floats in place of pictures, another radius, and all of the outputs.
        runner.stream(0).set_rule({.level = 4, .radius = 5});
        runner.stream(0).upload(random_tensor({1, 3, side, side}, 3, 0, 1));
        runner.run();
        runner.stream(0).outputs();
        test_device()->record({}); // Waits for the compilers.
        CHECK(compiled == at_load);
    }
}

} // namespace
} // namespace convoy::testing
