// A GPU's runtime sets a thread up lazily, so a plan must work as the first call that a thread makes.

#include "ops/table/resident.hpp"
#include "support/testing.hpp"

#include <algorithm>
#include <future>

namespace convoy {
namespace {

using testing::test_device;

HostTensor ones(Shape shape, DType dtype) {
    const HostTensor values(DType::float32, std::move(shape));
    std::ranges::fill(values.floats(), 1.0F);
    return values.converted(dtype);
}

TEST_CASE("each convolution kernel runs as a new thread's first call" * doctest::test_suite("quick")) {
    constexpr std::int64_t channels = 64;
    Device& device = *test_device();
    const auto stream = device.create_stream();
    int kernels_run = 0;
    for (const DType dtype : {DType::float32, DType::float16}) {
        const Tensor image = device.upload(ones({2, 18, 34, channels}, dtype)).permuted({0, 3, 1, 2});
        const HostTensor weight = ones({channels, channels, 3, 3}, dtype);
        for (const Kernel& kernel : device.kernels()) {
            if (kernel.op != "conv2d") {
                continue;
            }
            CAPTURE(kernel.name);
            const Tensor output = device.upload({dtype, {2, 16, 32, channels}}).permuted({0, 3, 1, 2});
            const std::optional<Call> call = cases::prepare_with(kernel.name, Conv2d(), {image, weight}, {output}, {});
            if (!call) {
                continue;
            }
            std::async(std::launch::async, [&] { stream->enqueue(*call); }).get();
            const HostTensor sums = stream->read(output).converted(DType::float32);
            CHECK(std::ranges::count(sums.floats(), float{channels * 9}) == sums.elements());
            ++kernels_run;
        }
    }
    CHECK(kernels_run > 0);
}

} // namespace
} // namespace convoy
