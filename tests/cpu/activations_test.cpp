#include "cpu/runtime/cpu_device.hpp"

#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/functions.hpp>

#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

namespace convoy {
namespace {

TEST_CASE("fast mode's quick activations are accurate over all of their range") {
    std::vector<float> values = {0, NAN, INFINITY, -1e30F, 1e30F, -1e-30F};
    for (int step = -3000; step <= 3000; ++step) {
        values.push_back(static_cast<float>(step) / 29);
    }
    const auto device = cpu::open_device(0);
    const auto stream = device->create_stream();
    const Tensor input = device->upload(HostTensor({1, 1, 1, std::ssize(values)}, values));
    const Tensor output = device->empty(input.desc());
    const auto activated = [&](ActivationKind kind) {
        stream->enqueue(prepare(Conv2d({.activation = kind}), {input, HostTensor({1, 1, 1, 1}, {1.0F})}, {output}));
        return stream->read(output);
    };
    const HostTensor swish = activated(ActivationKind::swish);
    const HostTensor gelu = activated(ActivationKind::gelu);
    const HostTensor mish = activated(ActivationKind::mish);
    const HostTensor gelu_tanh = activated(ActivationKind::gelu_tanh);
    for (std::int64_t index = 0; index < std::ssize(values); ++index) {
        const double x = values[index];
        const auto is_near = [&](double found, double expected, double error) {
            return std::isnan(x) ? std::isnan(found) : found == expected || std::abs(found - expected) <= error;
        };
        CAPTURE(x);
        const double gated = x / (1 + std::exp(-x));
        CHECK(is_near(swish.get(index), gated, 0x1p-21 * std::abs(gated) + 0x1p-119));
        CHECK(is_near(gelu.get(index), x * std::erfc(-x / std::sqrt(2)) / 2, 0x1p-22 * std::min(std::abs(x), 1e4)));
        const double soft = x * std::tanh(std::log1p(std::exp(x)));
        CHECK(is_near(mish.get(index), soft, 0x1p-21 * std::abs(soft) + 0x1p-119));
        const double cubic = std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x);
        CHECK(is_near(gelu_tanh.get(index), x / (1 + std::exp(-cubic)), 0x1p-22 * std::min(std::abs(x), 1e4)));
    }
}

} // namespace
} // namespace convoy
