// The deformable ops and the convolutions' gradients as a C++ user meets them. The table has the layouts, types,
// batches and geometries.

#include "ops/harness/by_hand.hpp"
#include "ops/table/deform_case.hpp"
#include "ops/table/resident.hpp"
#include "support/testing.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cases {
namespace {

using testing::test_device;

constexpr PlanOptions both_modes[] = {{Mode::fast}, {Mode::exact}};
constexpr Activation leaky = {ActivationKind::leaky_relu, 0.25F};

/// A deformable convolution by a weight of one, and an aggregation of one tap: both give the sample itself.
struct SingleTap {
    Tensor image, dy, dx, mask;

    Tensor forward(bool aggregates, const PlanOptions& plan) const {
        return aggregates ? deform_aggregate(image, concat({dx, dy}), mask, {.kernel_size = 1}, plan)
                          : deform_conv2d(image, concat({dy, dx}), tensor_of({1, 1, 1, 1}, {1}), mask, {}, {}, plan);
    }
    /// The gradients of the image, dy, dx and the mask.
    SingleTap backward(bool aggregates, const Tensor& gradient, const PlanOptions& plan) const {
        const std::vector<Tensor> found =
            aggregates
                ? deform_aggregate_backward(gradient, image, concat({dx, dy}), mask, {.kernel_size = 1}, {}, plan)
                : deform_conv2d_backward(gradient, image, concat({dy, dx}), tensor_of({1, 1, 1, 1}, {1}), mask, {}, {},
                                         {.weight = false}, {}, plan);
        return {found[0], found[1].slice(1, aggregates ? 1 : 0, 1), found[1].slice(1, aggregates ? 0 : 1, 1), found[2]};
    }
};

void for_each_op_and_mode(const std::function<void(bool aggregates, const PlanOptions&)>& action) {
    for (const bool aggregates : {false, true}) {
        for (const PlanOptions& plan : both_modes) {
            INFO(text(aggregates ? "aggregation" : "convolution", plan.mode == Mode::exact ? ", exact" : ", fast"));
            action(aggregates, plan);
        }
    }
}

TEST_CASE("a sample follows the border rule, whatever its offset") {
    struct Row {
        double dy, sample, by_dy;
    };
    const Row rows[] = {{0, 5, -5},   {0.5, 2.5, -5}, {-0.75, 1.25, 5}, {-1, 0, 0},        {1, 0, 0},
                        {1e30, 0, 0}, {-1e30, 0, 0},  {infinity, 0, 0}, {-infinity, 0, 0}, {not_a_number, 0, 0}};
    const auto one = [](double value) { return tensor_of({1, 1, 1, 1}, {value}); };
    for_each_op_and_mode([&](bool aggregates, const PlanOptions& plan) {
        for (const Row& row : rows) {
            CAPTURE(row.dy);
            const SingleTap op{one(5), one(row.dy), one(0), one(1)};
            CHECK(values_of(op.forward(aggregates, plan)) == Values{row.sample});
            const SingleTap gradients = op.backward(aggregates, one(1), plan);
            CHECK(values_of(gradients.image) == Values{row.sample / 5});
            CHECK(values_of(gradients.dy) == Values{row.by_dy});
            CHECK(values_of(gradients.dx) == Values{-row.sample});
            CHECK(values_of(gradients.mask) == Values{row.sample});
        }
    });
}

TEST_CASE("a small offset counts far along a row of 16-bit values") {
    const Shape row{1, 1, 1, 4100};
    for_each_op_and_mode([&](bool aggregates, const PlanOptions& plan) {
        for (const DType dtype : {DType::float16, DType::bfloat16}) {
            const SingleTap op{tensor_of(row, {8, 0}, dtype), tensor_of(row, {0}, dtype), tensor_of(row, {0.25}, dtype),
                               tensor_of(row, {1}, dtype)};
            Values expected = values_of(tensor_of(row, {6, 2}));
            expected.back() = 0;
            CHECK((values_of(op.forward(aggregates, plan)) == expected));
        }
    });
}

TEST_CASE("the image's gradient keeps infinities, and small values beside huge ones") {
    // The fourth and fifth samples land on one pixel. The second image has nothing huge.
    const Shape shape{2, 1, 1, 7};
    const SingleTap op{tensor_of(shape, {1}), tensor_of(shape, {0}), tensor_of(shape, {0, 0, 0, 0, -1, 0, 0}),
                       tensor_of(shape, {1})};
    const auto passed = [&](bool aggregates, const PlanOptions& plan, const Values& gradient) {
        return values_of(op.backward(aggregates, tensor_of(shape, gradient), plan).image);
    };
    for_each_op_and_mode([&](bool aggregates, const PlanOptions& plan) {
        const Values found = passed(aggregates, plan, {infinity, 0, 3, infinity, -infinity, 5, -infinity});
        CHECK(found[0] == infinity);
        CHECK(found[2] == 3);
        CHECK(std::isnan(found[3]));
        CHECK(found[5] == 5);
        CHECK(found[6] == -infinity);
    });
    const double fine = 1 + 0x1p-23;
    for (const bool aggregates : {false, true}) {
        const Values found =
            passed(aggregates, {Mode::exact},
                   {0x1p100, 0x1p30 * fine, 0, 0x1p100, -0x1p100, 0, 0, 0x1p-100 * fine, 0x1p-149, 0, 0, 0, 0, 0});
        CHECK(Values(found.begin(), found.begin() + 4) == Values{0x1p100, 0x1p30 * fine, 0, 0});
        CHECK(Values(found.begin() + 7, found.begin() + 9) == Values{0x1p-100 * fine, 0x1p-149});
    }
}

TEST_CASE("the gradient of a sum is broadcast, and counts each tap's pixels") {
    const Tensor ones = tensor_of({1}, {1}).broadcast({1, 1, 10, 10});
    const Tensor weight = tensor_of({1, 1, 3, 3}, {1});
    const Tensor bias = tensor_of({1}, {0});
    const Values counts{81, 90, 81, 90, 100, 90, 81, 90, 81};
    for (const PlanOptions& plan : both_modes) {
        const auto plain = cat_conv2d_backward(ones, {ones}, weight, bias, {.padding = 1}, {}, {}, plan);
        const auto deformed = deform_conv2d_backward(ones, ones, tensor_of({1}, {0}).broadcast({1, 18, 10, 10}), weight,
                                                     {}, bias, {.padding = 1}, {.offset = false}, {}, plan);
        const auto aggregated = deform_aggregate_backward(ones, ones, tensor_of({1, 18, 10, 10}, {0}),
                                                          ones.broadcast({1, 9, 10, 10}), {.padding = 1}, {}, plan);
        const Values windows = values_of(cat_conv2d({ones}, weight, {}, {.padding = 1}));
        for (const std::vector<Tensor>& gradients : {plain, deformed}) {
            CHECK((values_of(gradients[0]) == windows));
            CHECK(values_of(gradients[1]) == counts);
            CHECK(values_of(gradients[2]) == Values{100});
        }
        CHECK((values_of(aggregated[0]) == windows));
    }
}

TEST_CASE("with zero offsets, deformable convolution is plain convolution") {
    Random random("zero offsets");
    const auto draw = [&](const Shape& shape) { return tensor_of(shape, drawn(shape, random), DType::float64); };
    const Tensor image = draw({2, 12, 9, 8});
    const Tensor weight = draw({10, 6, 3, 2});
    const Tensor bias = draw({10});
    const Tensor plain = cat_conv2d({image.slice(1, 0, 5), image.slice(1, 5, 7)}, weight, bias,
                                    {{2, 1}, {2, 0, 1, 1}, {2, 1}, 2, leaky});
    const Tensor offset = tensor_of({2, 2 * 3 * 6, plain.shape()[2], plain.shape()[3]}, {0}, DType::float64);
    const Values expected = values_of(plain);
    const Values found =
        values_of(deform_conv2d(image, offset, weight, {}, bias, {{2, 1}, {2, 0, 1, 1}, {2, 1}, leaky}));
    CHECK(std::ranges::equal(found, expected, [](double a, double b) { return std::abs(a - b) <= 1e-12; }));
}

TEST_CASE("a concatenating convolution takes more images than its op") {
    Random random("many images");
    const auto draw = [&](const Shape& shape) { return tensor_of(shape, drawn(shape, random)); };
    const PlanOptions exact{Mode::exact};
    for (const std::int64_t count : {64, 65, 200}) {
        const Tensor whole = draw({2, count / 2 * 3 + count % 2, 3, 4});
        const auto parts_of = [&](const Tensor& joined) {
            std::vector<Tensor> parts;
            for (std::int64_t part = 0; part < count; ++part) {
                parts.push_back(joined.slice(1, part / 2 * 3 + part % 2, 1 + part % 2));
            }
            return parts;
        };
        const Tensor weight = draw({5, whole.shape()[1], 2, 2});
        const Tensor output = cat_conv2d({whole}, weight, {}, {}, exact);
        CHECK((values_of(cat_conv2d(parts_of(whole), weight, {}, {}, exact)) == values_of(output)));

        const auto plain = cat_conv2d_backward(output, {whole}, weight, {}, {}, {}, {}, exact);
        std::vector<Tensor> expected = parts_of(plain[0]);
        expected.push_back(plain[1]);
        expected.erase(expected.begin());
        const auto found = cat_conv2d_backward(output, parts_of(whole), weight, {}, {}, {~std::uint64_t{1}}, {}, exact);
        CHECK(std::ranges::equal(found, expected, {}, values_of, values_of));
    }
}

TEST_CASE("gradients match finite differences in float64") {
    const ConvLayer odd{{6}, 4, {5, 4}, {3, 2}, 1, {2, 1}, Padding2d(2, 0, 1, 1), {2, 1}, 2, true, leaky};
    ConvLayer joined = odd;
    joined.channels = {1, 3, 2};
    check_differences(conv_backward_case(joined));
    check_differences(conv_backward_case({{2}, 3, 3, 3, 2, 1, {}, 1, 1, false, ActivationKind::relu}));
    check_differences(deform_backward_case({odd, 3}));
    check_differences(deform_backward_case({{{2}, 2, {2, 3}, 3, 2}, 1, false}));
    check_differences(aggregate_backward_case({2, 2, {3, 4}, Packing::separate, 1, {3, 2}, {1, 2}, {}, 1, 0.7F}));
    check_differences(aggregate_backward_case(
        {.groups = 1, .width = 3, .size = 3, .kernel = {1, 3}, .scale = 2, .remove_center = true}));
}

TEST_CASE("exact gradients repeat, and do not depend on the rest of the batch") {
    // The images are large enough for the batch to be summed in two rounds, and their few samples collide.
    const Shape shape{3, 1, 1450, 1450};
    const DeformAggregateOptions options{.kernel_size = 7, .stride = 700, .offset_scale = 0.125F};
    Random random("repeat");
    const auto draw = [&](const Shape& sizes) { return tensor_of(sizes, drawn(sizes, random)); };
    const Tensor image = draw({1, 1, 1, 1450}).broadcast(shape);
    const Tensor packed = draw({3, 3 * 49, 3, 3});
    const Tensor gradient = draw({3, 1, 3, 3});
    const auto last_of = [&](std::int64_t first) {
        const auto part = [&](const Tensor& tensor) { return tensor.slice(0, first, 3 - first); };
        const auto found =
            deform_aggregate_backward(part(gradient), part(image), part(packed), {}, options, {}, {Mode::exact});
        return values_of(found[0].slice(0, 2 - first, 1).slice(2, 695, 16));
    };
    const Values once = last_of(0);
    CHECK(std::ranges::count(once, 0) < std::ssize(once));
    CHECK((last_of(0) == once));
    CHECK((last_of(2) == once));
}

TEST_CASE("a wrong deformable or backward call names the op and both sides") {
    const auto blank = [](const Shape& shape, DType dtype = DType::float32) { return tensor_of(shape, {0}, dtype); };
    const Tensor image = blank({1, 4, 12, 12});
    const Tensor weight = blank({6, 4, 3, 3});
    const Tensor offset = blank({1, 18, 10, 10});
    const Tensor mask = blank({1, 9, 10, 10});
    const Tensor output = blank({1, 6, 10, 10});
    const char* op = "deform_conv2d";
    check_error(
        [&] {
            deform_conv2d(image, blank({1, 18, 20, 20}), weight);
        },
        {op, "[1, 18, 20, 20]", "[1, 18, 10, 10]"});
    check_error(
        [&] {
            deform_conv2d(image, blank({2, 18, 10, 10}), weight);
        },
        {op, "[2, 18, 10, 10]", "[1, 4, 12, 12]"});
    check_error([&] { deform_conv2d(image, mask, weight); }, {op, "[1, 9, 10, 10]", "[6, 4, 3, 3]"});
    check_error(
        [&] {
            deform_conv2d(image, blank({1, 54, 10, 10}), weight);
        },
        {op, "3 offset groups", "[1, 4, 12, 12]"});
    check_error([&] { deform_conv2d(image, offset, blank({6, 3, 3, 3})); }, {op, "[6, 3, 3, 3]", "[1, 4, 12, 12]"});
    check_error([&] { deform_conv2d(image, offset, blank({6, 8, 3, 3})); }, {op, "[6, 8, 3, 3]", "[1, 4, 12, 12]"});
    check_error([&] { deform_conv2d(image, offset, blank({6, 1, 3, 3})); }, {op, "[6, 1, 3, 3]", "[1, 4, 12, 12]"});
    check_error([&] { deform_conv2d(image, offset, weight, offset); },
                {op, "mask", "[1, 18, 10, 10]", "[1, 9, 10, 10]"});
    check_error([&] { deform_conv2d(image, offset, weight, mask, blank({5})); }, {op, "[5]", "[6, 4, 3, 3]"});
    check_error(
        [&] {
            deform_conv2d(image, blank({1, 18, 10, 10}, DType::float16), weight);
        },
        {op, "float16", "float32"});

    op = "deform_aggregate";
    check_error([&] { deform_aggregate(image, offset, mask, {.groups = 2}); },
                {op, "[1, 18, 10, 10]", "[1, 36, 10, 10]"});
    check_error([&] { deform_aggregate(image, offset, mask, {.groups = 3}); }, {op, "3 groups", "[1, 4, 12, 12]"});
    check_error([&] { deform_aggregate(image, offset, {}, {}); }, {op, "[1, 18, 10, 10]", "[1, 32, 10, 10]"});
    check_error(
        [&] {
            deform_aggregate(image, offset, mask, {.kernel_size = {3, 2}, .remove_center = true});
        },
        {op, "3x2"});
    check_error([&] { deform_aggregate(image, offset, mask, {.offset_scale = INFINITY}); }, {op, "scale", "inf"});
    check_error([&] { deform_aggregate_backward(output, image, offset, mask, {}); },
                {"deform_aggregate_backward", "[1, 6, 10, 10]", "[1, 4, 10, 10]"});
    check_error(
        [&] {
            deform_conv2d_backward(output, image, blank({1, 18, 20, 20}), weight);
        },
        {"deform_conv2d_backward", "[1, 18, 20, 20]", "[1, 18, 10, 10]"});

    op = "conv2d_backward";
    const auto through = [&](Activation activation, const Tensor& forward_output) {
        cat_conv2d_backward(output, {image}, weight, {}, {.activation = activation}, {}, forward_output);
    };
    check_error([&] { through(ActivationKind::relu, {}); }, {op, "relu", "the forward's output"});
    check_error([&] { through(ActivationKind::relu, mask); }, {op, "[1, 9, 10, 10]", "[1, 6, 10, 10]"});
    check_error([&] { through(ActivationKind::mish, output); }, {op, "mish"});
    check_error([&] { through({ActivationKind::leaky_relu, -1}, output); }, {op, "slope -1"});
    check_error(
        [&] {
            cat_conv2d_backward(blank({1, 6, 10, 10}, DType::float16), {image}, weight);
        },
        {op, "float16", "float32"});
    check_error([&] { cat_conv2d_backward(output, {image, image}, weight); }, {op, "[6, 4, 3, 3]", "8 channels"});
    check_error([&] { cat_conv2d_backward(output, {image}, weight, {}, {}, {0, false}); }, {op, "no gradient"});
    check_error(
        [&] {
            evaluate(Conv2dBackward({}, {.residual = true}), {output, image, weight, output});
        },
        {op, "residual"});
    if (test_device()->name() != "cpu") {
        check_error([&] { deform_conv2d(image, open_device("cpu")->empty(offset.desc()), weight); },
                    {"deform_conv2d", "cpu", test_device()->name().c_str()});
    }
}

/// Runs the whole batch, and then its last image alone. The output's gradient is zero for the other images, so that
/// the weight's is the same for both.
void check_last_image(const Case& tested) {
    INFO(tested.name);
    const bool on_cpu = test_device()->name() == "cpu";
    const bool backward = dynamic_cast<const Backward*>(tested.op.get()) != nullptr;
    const Variant variant{
        on_cpu ? Precision::f32 : Precision::f16, Mode::fast, false, Data::integers, Layout::nhwc, Layout::nhwc};
    const auto stream = test_device()->create_stream();
    std::vector<Input> inputs = resident_inputs(*stream, tested, variant);
    const std::int64_t last = tested.inputs[0].shape[0] - 1;
    if (backward) {
        stream->fill_span(std::get<Tensor>(inputs[0]).slice(0, 0, last), 0);
    }
    if (backward && on_cpu) {
        // One image stands for all, which halves the memory.
        Tensor& image = std::get<Tensor>(inputs[1]);
        image = convert(image.slice(0, last, 1), image.slice(0, last, 1).desc()).broadcast(image.shape());
    }
    const std::vector<Tensor> outputs = poisoned_outputs(*stream, tested, variant);
    const Call call = prepare(*tested.op, inputs, outputs);
    stream->enqueue(call);
    stream->synchronize();

    for (Input& input : inputs) {
        if (auto* tensor = std::get_if<Tensor>(&input)) {
            *tensor = tensor->slice(0, last, 1);
        }
    }
    const std::vector<Tensor> expected = evaluate(*tested.op, inputs, {Mode::exact});
    Findings findings;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
        const Tensor found =
            outputs[index].shape() == expected[index].shape() ? outputs[index] : outputs[index].slice(0, last, 1);
        compare_spans(stream->read(found), stream->read(expected[index]),
                      TensorDesc::contiguous(found.dtype(), found.shape()), findings);
    }
    CHECK_MESSAGE(findings.empty(), findings.report());
}

TEST_CASE("deformable ops and gradients past 2^31 elements" * doctest::test_suite("large") * doctest::skip()) {
    // The first would overflow a column buffer, and the others' images overflow by themselves.
    for (const ConvLayer& conv : {ConvLayer{{64}, 8, 342, 3, 32}, ConvLayer{{32}, 8, {1025, 1024}, 3, 66, 4},
                                  ConvLayer{{64}, 8, {1025, 1024}, 3, 33}}) {
        const AggregateLayer aggregate{1, conv.channels[0], conv.size, Packing::padded, conv.batch, 3, conv.stride};
        for (const Case& tested : {deform_case({conv}), deform_backward_case({conv}), conv_backward_case(conv),
                                   aggregate_case(aggregate), aggregate_backward_case(aggregate)}) {
            check_last_image(tested);
        }
    }
}

} // namespace
} // namespace convoy::cases
