#include "net/frames.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

namespace convoy::testing {
namespace {

const Shape frame_shape = {1, 8, 22, 38};

struct DecoderOptions {
    std::int64_t kernel = 1;
    bool joins = true;
    bool flips = false; ///< The upsampling also reverses the rows.
    bool shows_upsampled = false;
    bool pools_whole = false;
};

/// Two convolutions read an upsampled image, alone or joined to a finer one.
Graph decoder_graph(const DecoderOptions& options = {}) {
    Graph graph;
    const Value fine = graph.conv2d("fine", graph.input("x", frame_shape), random_tensor({8, 8, 1, 1}, 1));
    const Value coarse = graph.conv2d("coarse", fine, random_tensor({16, 8, 2, 2}, 2, -0.2F, 0.2F), {}, {.stride = 2});
    Resample2dOptions sampling = Resample2d::upsample(graph.shape(coarse), 2).options();
    if (options.flips) {
        std::ranges::reverse(sampling.rows.indices);
    }
    const Value upsampled = graph.apply("up", Resample2d(sampling), {coarse});
    const Value whole = options.joins ? graph.concat("join", {upsampled, fine}) : upsampled;
    for (const unsigned reader : {3U, 4U}) {
        const Shape weight = {8, graph.shape(whole)[1], options.kernel, options.kernel};
        graph.output(text('y', reader),
                     graph.conv2d(text("mix", reader), whole, random_tensor(weight, reader, -0.1F, 0.1F),
                                  random_tensor({8}, 5),
                                  {.padding = options.kernel / 2, .activation = ActivationKind::swish}));
    }
    if (options.shows_upsampled) {
        graph.output("shown", upsampled);
    }
    if (options.pools_whole) {
        graph.output("pooled", graph.pool2d("pool", whole));
    }
    return graph;
}

bool has_layer(const Network& network, const char* name) {
    return std::ranges::count(network.layers(), name, &Layer::name) == 1;
}

} // namespace

TEST_CASE("An upsampling is dropped when only convolutions read it") {
    const std::shared_ptr<Device> cpu = open_device("cpu");
    const bool has_vectors = cpu->description().find("no SIMD") == std::string::npos;
    for (const DecoderOptions options : {DecoderOptions{}, {.kernel = 3}, {.kernel = 3, .joins = false}}) {
        const Network in_place(cpu, decoder_graph(options));
        const Network exact(cpu, decoder_graph(options), {.mode = Mode::exact});
        CHECK(has_layer(in_place, "up") != has_vectors);
        CHECK(has_layer(in_place, "mix3"));
        CHECK(has_layer(exact, "up"));
        CHECK(in_place.flops() == exact.flops());
    }
    CHECK(has_layer({cpu, decoder_graph({.flips = true})}, "up"));
    CHECK(has_layer({cpu, decoder_graph({.shows_upsampled = true})}, "up"));
    CHECK(has_layer({cpu, decoder_graph({.pools_whole = true})}, "up"));
}

TEST_CASE("An upsampling that is read in place gives the result of its layers, dense and sparse") {
    for (const Precision precision : {Precision::f32, Precision::f16}) {
        for (const DecoderOptions options : {DecoderOptions{}, {.joins = false}, {.kernel = 3}}) {
            Runner expected(Network(open_device("cpu"), decoder_graph(options), {.mode = Mode::exact}));
            const Network network(test_device(), decoder_graph(options), {.precision = precision});
            Runner dense(network);
            Runner sparse(network, ChangeRule::lossless().without_back_off());
            const double rounding = precision == Precision::f32 ? 1e-4 : 2e-2;
            HostTensor frame = random_tensor(frame_shape, 6);
            for (int step = 0; step < 5; ++step) {
                frame = with_patch(frame, 5 * step, 9 * step, 3, 0.5F);
                const HostTensor wanted = expected.infer(frame)[1];
                CHECK(largest_difference(dense.infer(frame)[1], wanted) < rounding);
                CHECK(largest_difference(sparse.infer(frame)[1], wanted) < rounding);
            }
            CHECK(sparse.statistics().work_share < 0.3);
        }
    }
}

TEST_CASE("An upsampled convolution refuses factors that do not fit its images") {
    const auto image = [](std::int64_t side) { return TensorDesc::contiguous(DType::float32, {1, 2, side, side}); };
    const std::vector inputs = {image(3), image(6), TensorDesc::contiguous(DType::float32, {5, 4, 1, 1})};
    const auto outputs = [&](const std::vector<Size2d>& factors) {
        return UpsampledConv2d(Conv2d({}, {.images = 2}), factors).outputs(inputs);
    };
    CHECK(outputs({2, 1})[0].shape == Shape{1, 5, 6, 6});
    CHECK_ERROR(outputs({2}), "has 1 factors for 2 images");
    CHECK_ERROR(outputs({0, 1}), "cannot upsample");
    CHECK_ERROR(outputs({max_extent, 1}), "cannot upsample");
    CHECK_ERROR(outputs({3, 1}), "differ in more than their channels");
}

} // namespace convoy::testing
