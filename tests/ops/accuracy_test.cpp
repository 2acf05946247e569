// The typical error of fast mode's long sums, which the table's worst-case bounds say little about.

#include "ops/harness/by_hand.hpp"
#include "support/testing.hpp"

#include <convoy/ops/deform_conv2d.hpp>
#include <convoy/ops/functions.hpp>

#include <cmath>

namespace convoy::cases {
namespace {

Tensor uniform_tensor(const Shape& shape, DType dtype, Random& random, double low, double high) {
    Values values(element_count(shape));
    for (double& value : values) {
        value = random.real(low, high);
    }
    return tensor_of(shape, values, dtype);
}

/// The norm of the difference from the same op in float64, over the norm of that result.
double relative_error(const Op& op, const std::vector<Tensor>& inputs) {
    std::vector<Input> wide;
    wide.reserve(inputs.size());
    for (const Tensor& input : inputs) {
        wide.emplace_back(convert(input, TensorDesc::contiguous(DType::float64, input.shape())));
    }
    const Values found = values_of(evaluate(op, {inputs.begin(), inputs.end()})[0]);
    const Values right = values_of(evaluate(op, wide)[0]);
    double error = 0;
    double size = 0;
    for (std::size_t index = 0; index < right.size(); ++index) {
        error += (found[index] - right[index]) * (found[index] - right[index]);
        size += right[index] * right[index];
    }
    return std::sqrt(error / size);
}

TEST_CASE("HarDNet's longest sum keeps the accuracy of float32") {
    // With terms of one sign, a sum that rounds towards zero shrinks.
    for (const double low : {-1.0, 0.0}) {
        Random random("hardnet");
        std::vector<Tensor> inputs;
        for (const std::int64_t channels : {48, 82, 138, 236, 480}) {
            inputs.push_back(uniform_tensor({1, channels, 8, 8}, DType::float32, random, low, 1));
        }
        inputs.push_back(uniform_tensor({32, 984, 3, 3}, DType::float32, random, low, 1));
        const double error = relative_error(Conv2d({.padding = 1}, {.images = 5}), inputs);
        MESSAGE("values from ", low, ": relative error ", error);
        CHECK(error < 3e-6);
    }
}

TEST_CASE("a long deformable sum keeps the accuracy of float32") {
    for (const double low : {-1.0, 0.0}) {
        Random random("deform");
        const auto draw = [&](const Shape& shape, double from, double to) {
            return uniform_tensor(shape, DType::float32, random, from, to);
        };
        const double error = relative_error(DeformConv2d({.padding = 1}, {.mask = true}),
                                            {draw({1, 512, 8, 8}, low, 1), draw({1, 18, 8, 8}, -3, 3),
                                             draw({32, 512, 3, 3}, low, 1), draw({1, 9, 8, 8}, 0, 1)});
        MESSAGE("values from ", low, ": relative error ", error);
        CHECK(error < 3e-6);
    }
}

TEST_CASE("a float16 deformable convolution is within an epsilon of the true result") {
    Random random("deform");
    const auto draw = [&](const Shape& shape, double low, double high) {
        return uniform_tensor(shape, DType::float16, random, low, high);
    };
    const double error = relative_error(DeformConv2d({.padding = 1}, {.mask = true}),
                                        {draw({1, 128, 12, 12}, -1, 1), draw({1, 18, 12, 12}, -3, 3),
                                         draw({16, 128, 3, 3}, -1, 1), draw({1, 9, 12, 12}, 0, 1)});
    MESSAGE("relative error ", error);
    CHECK(error < 0x1p-10);
}

} // namespace
} // namespace convoy::cases
