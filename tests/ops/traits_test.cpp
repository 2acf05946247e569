#include <convoy/ops/attention.hpp>
#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/norms.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/softmax.hpp>

#include <doctest/doctest.h>

using namespace convoy;

namespace {

bool batches(const Op& op, const std::vector<Shape>& shapes, const std::vector<bool>& is_shared) {
    std::vector<TensorDesc> inputs;
    for (const Shape& shape : shapes) {
        inputs.push_back(TensorDesc::contiguous(DType::float32, shape));
    }
    return op.batches(inputs, is_shared);
}

} // namespace

TEST_CASE("calls can be batched only if no image reads another's values") {
    const Shape image{2, 4, 5, 6};
    CHECK(batches(Softmax({.axis = 1}), {image}, {false}));
    CHECK_FALSE(batches(Softmax({.axis = 0}), {image}, {false}));
    CHECK(batches(Reduce({.axes = {2, 3}}), {image}, {false}));
    CHECK_FALSE(batches(Reduce({.axes = {0, 3}}), {image}, {false}));

    const Binary add(BinaryKind::add);
    CHECK(batches(add, {image, {4, 1, 1}}, {false, true}));
    CHECK_FALSE(batches(add, {image, image}, {false, true}));
    CHECK_FALSE(batches(add, {image, {1, 4, 5, 6}}, {false, false}));
}

TEST_CASE("calls can be batched only if they share their weights") {
    const Shape image{1, 4, 5, 6};
    CHECK(batches(Conv2d(), {image, {8, 4, 1, 1}}, {false, true}));
    CHECK_FALSE(batches(Conv2d(), {image, {8, 4, 1, 1}}, {false, false}));
    CHECK(batches(GroupNorm(), {image, {4}, {4}}, {false, true, true}));
    CHECK_FALSE(batches(GroupNorm(), {image, {4}, {4}}, {false, true, false}));
}

TEST_CASE("weights and biases may have a type of their own, and images may not") {
    const Conv2d conv({}, {.bias = true, .residual = true});
    CHECK_FALSE(conv.takes_any_type(0));
    CHECK(conv.takes_any_type(conv.operands().weight_index()));
    CHECK(conv.takes_any_type(conv.operands().bias_index()));
    CHECK_FALSE(conv.takes_any_type(conv.operands().residual_index()));
    CHECK_FALSE(Attention().takes_any_type(2));
    CHECK(Attention().takes_any_type(Attention::first_bias));
}
