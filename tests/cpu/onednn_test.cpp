// oneDNN computes a convolution in pieces, which must fit together.

#include "support/testing.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/backends/threads.hpp>
#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/functions.hpp>

#include <omp.h>

#include <algorithm>
#include <random>

namespace convoy {
namespace {

/// Their sums are exact in any order.
HostTensor small_integers(const Shape& shape, int seed) {
    HostTensor values(DType::float32, shape);
    std::minstd_rand random(seed);
    std::ranges::generate(values.floats(), [&] { return static_cast<float>(random() % 7) - 3; });
    return values;
}

void check_pieces(const Shape& image, const Shape& weight, const Conv2dOptions& options) {
    INFO(to_string(image), " by ", to_string(weight));
    const std::shared_ptr<Device> device = open_device("cpu");
    set_threads(*device, 3);
    const auto stream = device->create_stream();
    const auto packed = [](const Shape& shape) { return TensorDesc::channels_last(DType::float32, shape); };
    const auto upload = [&](const Shape& shape) {
        return convert(device->upload(small_integers(shape, 1)), packed(shape));
    };
    const Shape shape = Conv2d(options).outputs(std::vector{packed(image), packed(weight)})[0].shape;
    const std::vector<Tensor> inputs = {upload(image), {}, {}, upload(shape)};
    const auto run = [&](std::string_view kernel) {
        const auto plan =
            device->plan(Conv2d(options, {.bias = true, .residual = true}),
                         {packed(image), small_integers(weight, 2), small_integers({weight[0]}, 3), packed(shape)},
                         {packed(shape)}, {}, kernel);
        const Tensor output = device->zeros(packed(shape));
        stream->enqueue(
            *plan, {inputs, {output}, device->empty(TensorDesc::contiguous(DType::uint8, {plan->scratch_bytes()}))});
        return stream->read(output);
    };
    const int host_threads = omp_get_max_threads();
    const HostTensor found = run("onednn"), expected = run("general");
    CHECK(std::ranges::equal(found.floats(), expected.floats()));
    CHECK(omp_get_max_threads() == host_threads);
}

#if defined(CONVOY_WITH_ONEDNN) && defined(__x86_64__)
constexpr bool has_onednn = true;
#else
constexpr bool has_onednn = false;
#endif

TEST_CASE("oneDNN's pieces join up" * doctest::skip(!has_onednn)) {
    const Activation leaky{ActivationKind::leaky_relu, 0.5F};
    check_pieces({1, 16, 61, 40}, {32, 16, 3, 3}, {.padding = 1, .activation = leaky});
    check_pieces({2, 16, 66, 50}, {32, 16, 5, 3}, {.stride = 2, .padding = {1, 0, 2, 1}});
    check_pieces({1, 16, 40, 40}, {32, 16, 3, 3}, {.padding = 2, .dilation = 2, .activation = ActivationKind::relu});
    check_pieces({1, 32, 81, 81}, {64, 32, 1, 1}, {.stride = 2});
    check_pieces({1, 64, 90, 70}, {64, 1, 3, 3}, {.padding = 1, .groups = 64});
    check_pieces({7, 16, 10, 10}, {32, 16, 3, 3}, {.padding = 1});
    check_pieces({3, 256, 1, 1}, {1000, 256, 1, 1}, {.activation = leaky});
    check_pieces({1, 64, 2, 2}, {200, 64, 3, 3}, {.padding = 1});
}

} // namespace
} // namespace convoy
