// Involution as a C++ user meets it. The table has the layouts, types, batches and geometries.

#include "ops/harness/by_hand.hpp"
#include "ops/harness/scoreboard.hpp"
#include "ops/table/involution_case.hpp"
#include "ops/table/resident.hpp"
#include "support/testing.hpp"

#include <convoy/backends/backends.hpp>

#include <algorithm>

namespace convoy::cases {
namespace {

using testing::test_device;

Tensor blank(const Shape& shape, DType dtype = DType::float32) { return tensor_of(shape, {0}, dtype); }

Tensor packed(const Tensor& view) { return convert(view, TensorDesc::contiguous(view.dtype(), view.shape())); }

Tensor channels_last(const Tensor& image) {
    return convert(image, TensorDesc::channels_last(image.dtype(), image.shape()));
}

TEST_CASE("involution gives values worked out by hand") {
    const Tensor image = tensor_of({1, 2, 1, 3}, {1, 2, 3, 4, 5, 6});
    // The first pixel takes its right neighbour, the second twice itself, and the third all three taps.
    const Tensor kernel = tensor_of({1, 1, 1, 3, 1, 3}, {0, 0, 1, 0, 2, 1, 1, 0, 1});
    const Tensor bias = tensor_of({2}, {10, 20});
    CHECK(values_of(involution2d(image, kernel)) == Values{2, 4, 5, 5, 10, 11});
    CHECK(values_of(involution2d(image, kernel.reshaped({1, 3, 1, 3}), {.kernel_size = {{1, 3}}}, bias)) ==
          Values{12, 14, 15, 25, 30, 31});
    CHECK(values_of(involution2d(image, kernel.slice(5, 0, 2, 2), {.stride = 2})) == Values{2, 5, 5, 11});

    const auto gradients = involution2d_backward(tensor_of({1}, {1}).broadcast(image.shape()), image, kernel, {}, bias);
    CHECK(values_of(gradients[0]) == Values{0, 4, 1, 0, 4, 1});
    CHECK(values_of(gradients[1]) == Values{0, 5, 7, 5, 7, 9, 7, 9, 0});
    CHECK(values_of(gradients[2]) == Values{3, 3});
}

TEST_CASE("involution and its gradients take views as they take copies") {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
        Random random("views");
        const auto whole = [&](const Shape& shape) {
            Values values(element_count(shape));
            std::ranges::generate(values, [&] { return static_cast<double>(random.integer(-2, 2)); });
            return tensor_of(shape, values, dtype);
        };
        const Tensor image = whole({2, 40, 9, 6}).slice(1, 3, 32).permuted({0, 1, 3, 2});
        const Tensor gradient = tensor_of({1}, {2}, dtype).broadcast(image.shape());
        const Shape shape{2, 2, 3, 5, 6, 9};
        const Tensor pixels_first = whole({2, 6, 9, 2, 3, 5}).permuted({0, 3, 4, 5, 1, 2});
        for (const Tensor& kernel :
             {pixels_first, whole({2, 3, 5, 1, 1}).broadcast(shape), whole({1, 6, 9}).broadcast(shape),
              whole({2, 2, 5, 5, 8, 11}).slice(2, 1, 3).slice(4, 1, 6).slice(5, 1, 9)}) {
            CHECK((values_of(involution2d(image, kernel)) == values_of(involution2d(packed(image), packed(kernel)))));
            const auto found = involution2d_backward(gradient, image, kernel);
            const auto expected = involution2d_backward(packed(gradient), packed(image), packed(kernel));
            CHECK((values_of(found[0]) == values_of(expected[0])));
            CHECK((values_of(found[1]) == values_of(expected[1])));
        }
        CHECK(involution2d_backward(gradient, image, pixels_first)[1].strides() == pixels_first.strides());
        CHECK(involution2d(channels_last(image), pixels_first).desc().is_channels_last());
    }
}

TEST_CASE("the fused involution has the exact bits of its two steps") {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16, DType::float64}) {
        Random random("fused");
        const auto draw = [&](const Shape& shape) { return tensor_of(shape, drawn(shape, random), dtype); };
        const Tensor image = draw({2, 32, 9, 11});
        const Tensor hidden = draw({2, 8, 5, 6});
        const Tensor weight = draw({50, 8, 1, 1});
        const Tensor bias = draw({50});
        const Involution2dOptions options{.stride = 2, .kernel_size = 5};
        const Tensor kernel = conv2d(hidden, weight, bias, {}, {Mode::exact});
        CHECK((values_of(fused_involution2d(image, hidden, weight, bias, options, {Mode::exact})) ==
               values_of(involution2d(image, kernel, options, {}, {Mode::exact}))));
    }
}

TEST_CASE("involution's gradients match finite differences in float64") {
    check_differences(involution_backward_case({{2, 4, 3, 4}, 2, 3, 1, {}, 1, true}));
    check_differences(involution_backward_case({{1, 6, 7, 5}, 2, {3, 2}, {2, 1}, {{2, 0, 1, 1}}, {2, 3}, true, true}));
    check_differences(involution_backward_case({{1, 2, 5, 5}, 1, 5, 3}));
}

TEST_CASE("a wrong involution names the op and both sides") {
    const Tensor image = blank({1, 32, 7, 7});
    const Tensor kernel = blank({1, 2, 3, 3, 7, 7});
    const char* op = Involution2d::op_name;
    check_error(
        [&] {
            involution2d(image, blank({1, 2, 7, 7, 3, 3}), {.stride = 2});
        },
        {op, "[1, 32, 7, 7]", "[1, 2, 7, 7, 3, 3]", "[1, 2, 7, 7, 4, 4]"});
    check_error([&] { involution2d(image, blank({2, 2, 3, 3, 7, 7})); }, {op, "[1, 32, 7, 7]", "[2, 2, 3, 3, 7, 7]"});
    check_error([&] { involution2d(image, blank({1, 3, 3, 3, 7, 7})); }, {op, "3 groups", "[1, 32, 7, 7]"});
    check_error([&] { involution2d(image, blank({1, 0, 3, 3, 7, 7})); }, {op, "0 groups"});
    check_error([&] { involution2d(image, blank({1, 2, 9, 7, 7})); }, {op, "[1, 2, 9, 7, 7]", "[1, 32, 7, 7]"});
    check_error([&] { involution2d(image, blank({1, 18, 7, 7})); }, {op, "kernel_size"});
    check_error([&] { involution2d(image, blank({1, 18, 7, 7}), {.kernel_size = 5}); }, {op, "[1, 18, 7, 7]", "5x5"});
    check_error([&] { involution2d(image, kernel, {.kernel_size = 5}); }, {op, "[1, 2, 3, 3, 7, 7]", "5x5"});
    check_error([&] { involution2d(image, kernel, {.stride = 0}); }, {op, "stride"});
    check_error([&] { involution2d(image, kernel, {.dilation = std::int64_t{1} << 62}); }, {op, "dilation"});
    check_error([&] { involution2d(image, kernel, {}, blank({2})); }, {op, "[2]", "[1, 32, 7, 7]"});
    check_error(
        [&] {
            involution2d_backward(blank({1, 32, 4, 4}), image, kernel);
        },
        {Involution2dBackward::op_name, "[1, 32, 4, 4]", "[1, 32, 7, 7]"});

    const auto fused = [&](const Tensor& hidden, const Shape& weight) {
        return [=] { fused_involution2d(image, hidden, blank(weight), {}, {.kernel_size = 3}); };
    };
    const char* fused_op = FusedInvolution2d::op_name;
    check_error(fused(blank({1, 8, 4, 4}), {18, 8}), {fused_op, "[1, 8, 4, 4]", "[1, 32, 7, 7]"});
    check_error(fused(blank({1, 8, 7, 7}), {18, 4}), {fused_op, "[1, 8, 7, 7]", "[18, 4]"});
    check_error(fused(blank({1, 8, 7, 7}, DType::float16), {18, 8}), {fused_op, "float16", "float32"});
    if (test_device()->name() != "cpu") {
        const Tensor elsewhere = open_device("cpu")->zeros(kernel.desc());
        check_error([&] { involution2d(image, elsewhere); }, {op, "cpu", test_device()->name().c_str()});
    }
}

/// Checks the last image against a run on it alone, whose offsets are small.
std::optional<Findings> check_last_image(Stream& stream, const Case& tested, const Kernel& kernel,
                                         const std::vector<Input>& inputs, const std::vector<Tensor>& outputs) {
    const auto last_of = [](const Tensor& tensor) { return tensor.slice(0, tensor.shape()[0] - 1, 1); };
    const std::optional<Call> call = prepare_with(kernel.name, *tested.op, inputs, outputs, {});
    if (!call) {
        return std::nullopt;
    }
    std::vector<Input> alone = inputs;
    for (Input& input : alone) {
        if (const auto* tensor = std::get_if<Tensor>(&input)) {
            input = last_of(*tensor);
        }
    }
    const std::vector<Tensor> expected = evaluate(*tested.op, alone, {Mode::exact});
    for (const Tensor& output : outputs) {
        stream.fill_span(last_of(output), poison_byte);
    }
    stream.enqueue(*call);
    Findings findings;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        compare_samples(stream, last_of(outputs[index]), expected[index], 0, 64, findings);
    }
    return findings;
}

TEST_CASE("involutions past 2^31 elements" * doctest::test_suite("large") * doctest::skip()) {
    const auto stream = test_device()->create_stream();
    Scoreboard scoreboard(120);
    // The image, the kernel and the output each pass 2^31 elements. One buffer of 4.4 GB serves as every input.
    const InvolutionLayer layer{{131, 16, 1024, 1023}, 1, 4, 1, {{1, 1, 2, 2}}};
    Tensor values;
    for (const Case& tested :
         {involution_case(layer), fused_involution_case(layer, 16), involution_backward_case(layer, {.kernel = false}),
          involution_backward_case(layer, {.image = false})}) {
        for (const Layout layout : {Layout::nhwc, Layout::nchw}) {
            const Variant variant{Precision::f16, Mode::fast, false, Data::integers, layout, layout};
            if (!values) {
                values = std::get<Tensor>(resident_inputs(*stream, {.inputs = {{layer.image}}}, variant)[0]);
            }
            std::vector<Input> inputs;
            for (const auto& [desc, offset] : variant.place_inputs(tested)) {
                const Tensor view(values.buffer(), desc);
                inputs.push_back(desc.shape == layer.image ? Input(view) : Input(stream->read(view)));
            }
            const std::vector<Tensor> outputs = poisoned_outputs(*stream, tested, variant);
            for (const Kernel* kernel : selected_kernels(*test_device(), tested)) {
                if (kernel->name != "general" || (test_device()->name() != "cpu" && layout == Layout::nchw)) {
                    scoreboard.run(*kernel, tested, variant,
                                   [&] { return check_last_image(*stream, tested, *kernel, inputs, outputs); });
                }
            }
        }
    }
}

} // namespace
} // namespace convoy::cases
