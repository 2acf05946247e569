// The ops as a C++ user meets them: plain functions, their errors, and a sparse network built by hand.

#include "ops/table/resident.hpp"
#include "support/testing.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>
#include <convoy/ops/update_thresholds.hpp>

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

using detail::UpdateThresholds;

using testing::test_device;
using Floats = std::vector<float>;

Tensor on_device(Shape shape, Floats values) { return test_device()->upload({std::move(shape), std::move(values)}); }

Tensor blank(Shape shape, DType dtype = DType::float32) {
    return test_device()->empty(TensorDesc::contiguous(dtype, std::move(shape)));
}

Floats values_of(const Tensor& tensor) {
    const HostTensor values = test_device()->create_stream()->read(tensor).converted(DType::float32);
    return {values.floats().begin(), values.floats().end()};
}

TEST_CASE("the plain functions give values worked out by hand") {
    const Tensor image = on_device({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6});
    const Tensor difference = on_device({1, 1, 1, 2}, {1, -2});
    CHECK(values_of(conv2d(image, difference)) == Floats{-3, -4, -6, -7});
    CHECK(values_of(conv2d(image, difference, on_device({1}, {4}),
                           {.stride = {1, 2}, .padding = {0, 1}, .activation = ActivationKind::relu})) ==
          Floats{2, 0, 0, 0});
    CHECK(values_of(conv2d(image, difference, {}, {.dilation = 2}, {Mode::exact})) == Floats{-5, -8});
    CHECK(values_of(pool2d(image, {.stride = 1})) == Floats{5, 6});
    CHECK(values_of(pool2d(image, {.kind = PoolKind::average, .ceil_mode = true})) == Floats{3, 4.5});
    CHECK(values_of(upsample2d(difference, {2, 2})) == Floats{1, 1, -2, -2, 1, 1, -2, -2});
    CHECK(values_of(concat({difference, image.slice(2, 1, 1).slice(3, 0, 2, 2)})) == Floats{1, -2, 4, 6});
    CHECK(values_of(binary(BinaryKind::subtract, image, on_device({2, 1}, {1, 4}))) == Floats{0, 1, 2, 0, 1, 2});
    CHECK(values_of(activate(difference, {ActivationKind::leaky_relu, 0.25F})) == Floats{1, -0.5});
    CHECK(values_of(evaluate(Shuffle2d::space_to_depth(1, 2), {image.slice(3, 1, 2)})[0]) == Floats{2, 3, 5, 6});
    CHECK(values_of(convert(on_device({2}, {2049, 1e6F}), TensorDesc::contiguous(DType::float16, {2}))) ==
          Floats{2048, INFINITY});
}

TEST_CASE("the plain functions take views, and keep channels last") {
    const Tensor ones = on_device({1}, {1});
    const Tensor sums = conv2d(ones.broadcast({1, 2, 2, 3}), ones.broadcast({1, 2, 3, 3}), {}, {.padding = 1});
    CHECK(values_of(sums) == Floats{8, 12, 8, 8, 12, 8});

    const Tensor pixels = on_device({1, 1, 2, 2}, {1, 2, 3, 4}).permuted({0, 3, 1, 2});
    const Tensor mixed = conv2d(pixels, on_device({2, 2, 1, 1}, {1, 1, 0, 1}));
    CHECK(mixed.desc().is_channels_last());
    CHECK(values_of(mixed) == Floats{3, 7, 2, 4});
    CHECK(conv2d(blank({0, 2, 5, 5}), blank({4, 2, 3, 3})).shape() == Shape{0, 4, 3, 3});
}

TEST_CASE("a wrong call names the op and both sides") {
    const Tensor image = blank({1, 4, 5, 5});
    const Tensor weight = blank({6, 4, 3, 3});
    const auto check = [](const std::string& message, std::initializer_list<const char*> parts) {
        for (const char* part : parts) {
            CHECK_MESSAGE(message.find(part) != std::string::npos, message, " lacks ", std::string(part));
        }
        CHECK(message.find('\n') == std::string::npos);
    };
    using testing::error_of;
    check(error_of([&] { conv2d(image, blank({6, 3, 3, 3})); }), {"conv2d", "[6, 3, 3, 3]", "[1, 4, 5, 5]"});
    check(error_of([&] { conv2d(image, weight, blank({5})); }), {"conv2d", "[5]", "[6, 4, 3, 3]"});
    check(error_of([&] { conv2d(image, weight, {}, {.dilation = 3}); }), {"conv2d", "7", "[1, 4, 5, 5]"});
    check(error_of([&] { conv2d(image, weight, {}, {.groups = 4}); }), {"conv2d", "4 groups", "6 output"});
    check(error_of([&] { concat({image, blank({1, 4, 5, 6})}); }), {"concat", "[1, 4, 5, 5]", "[1, 4, 5, 6]"});
    check(error_of([&] { binary(BinaryKind::add, image, blank({4})); }), {"binary", "[1, 4, 5, 5]", "[4]"});
    check(error_of([&] { binary(BinaryKind::add, image, blank({5}, DType::float16)); }),
          {"binary", "float32", "float16"});
    check(error_of([&] {
              evaluate(Conv2d({}, {.residual = true}), {image, weight, image});
          }),
          {"conv2d", "[1, 4, 5, 5]", "[1, 6, 3, 3]"});
    check(error_of([&] {
              prepare(Conv2d(), {image, weight}, {blank({1, 6, 5, 5})});
          }),
          {"conv2d", "[1, 6, 5, 5]", "[1, 6, 3, 3]"});
    check(error_of([&] {
              evaluate(UpdateThresholds(), {blank({2}), blank({1}), blank({6, 1}), image});
          }),
          {"update_thresholds", "2 streams", "[1, 4, 5, 5]"});
    if (test_device()->name() != "cpu") {
        check(error_of([&] { conv2d(image, open_device("cpu")->empty(weight.desc())); }),
              {"conv2d", "cpu", test_device()->name().c_str()});
    }
}

TEST_CASE("options and operands out of range are refused") {
    const Tensor image = blank({1, 4, 5, 5});
    const Tensor weight = blank({6, 4, 3, 3});
    constexpr std::int64_t huge = std::numeric_limits<std::int64_t>::max();
    CHECK_ERROR(conv2d(image, weight, {}, {.stride = 0}), "conv2d: the stride");
    CHECK_ERROR(conv2d(image, weight, {}, {.padding = -1}), "conv2d: the padding");
    CHECK_ERROR(conv2d(image, weight, {}, {.dilation = huge}), "conv2d: the dilation");
    CHECK_ERROR(conv2d(image, weight, {}, {.groups = 0}), "conv2d: 0 groups");
    CHECK_ERROR(conv2d(image, weight, {}, {.residual_activation = ActivationKind::relu}), "needs a residual");
    CHECK_ERROR(conv2d(blank({4, 5, 5}), weight), "conv2d: needs an [N, C, H, W] image");
    CHECK_ERROR(conv2d(blank({1, 4, 0, 5}), weight), "conv2d: the channels, height and width");
    CHECK_ERROR(conv2d(blank({1, 4, 5, 5}, DType::uint8), weight), "conv2d: needs a floating type");
    CHECK_ERROR(conv2d(image, blank({6, 4, 0, 3})), "conv2d: the kernel");
    CHECK_ERROR(conv2d(image, Tensor()), "conv2d: an input is unset");
    CHECK_ERROR(pool2d(image, {.kernel_size = 6}), "pool2d: a window");
    CHECK_ERROR(upsample2d(image, 0), "resample2d: cannot repeat");
    CHECK_ERROR(upsample2d(image, huge), "resample2d: cannot repeat");
    CHECK_ERROR(concat({}), "concat:");
    CHECK_ERROR(concat(std::vector(65, image)), "concat: takes 1 to 64");
    CHECK_ERROR(evaluate(Resample2d({{1, {5}}, {1, {0}}}), {image}), "resample2d: index 5");
    CHECK_ERROR(evaluate(Shuffle2d::space_to_depth(4, 2), {image}), "shuffle2d: blocks of 2");
    CHECK_ERROR(evaluate(DetectChanges({-1}), {image}), "detect_changes: the radius");
    CHECK_ERROR(activate(blank({3}, DType::float64), ActivationKind::tanh, {Mode::exact}), "no exact mode in float64");
    CHECK_ERROR(prepare(Copy(), {image}, {image}), "do not run in place");
}

/// Detection, a convolution, a pool and upsampling, and a joining convolution with a residual.
class SmallNetwork {
public:
    static constexpr std::int64_t height = 24, width = 40;

    SmallNetwork(DType dtype, Mode mode, bool sparse)
        : frame(blank({1, 3, height, width})), threshold(blank({1})),
          recomputed(test_device()->zeros(TensorDesc::contiguous(DType::int64, {1}))), dtype_(dtype), mode_(mode),
          sparse_(sparse) {
        cases::Random random("weights");
        const auto weight = [&](const Shape& shape) {
            return repeating_values(DType::float32, element_count(shape), cases::uniform(0.2, 1), mode == Mode::fast,
                                    random)
                .reshaped(shape);
        };
        const Node published = add(DetectChanges(), {{frame}}, frame.shape());
        const Node features = add(Conv2d({.padding = 1, .activation = ActivationKind::relu}),
                                  {published, {weight({16, 3, 3, 3})}}, {1, 16, height, width});
        const Shape halved{1, 16, height / 2, width / 2};
        const Node pooled = add(Pool2d(), {features}, halved);
        const Node grown = add(Resample2d::upsample(halved, 2), {pooled}, {1, 16, height, width});
        const Node last = add(Conv2d({.padding = 1}, {.images = 2, .residual = true}),
                              {grown, published, {weight({16, 19, 3, 3})}, features}, {1, 16, height, width});
        output = std::get<Tensor>(last.value);
        recording_ = test_device()->record(calls_);
    }

    HostTensor run(Stream& stream, const HostTensor& values, float level) const {
        stream.write(frame, values);
        stream.write(threshold, HostTensor({1}, {level}));
        stream.fill_span(recomputed, 0);
        stream.replay(*recording_);
        return stream.read(output);
    }

    Tensor frame, threshold, recomputed, output;

private:
    struct Node {
        Input value;
        Tensor mask;
    };

    Node add(const Op& op, const std::vector<Node>& sources, const Shape& shape) {
        const Tensor result =
            test_device()->empty(TensorDesc::channels_last(dtype_, shape, test_device()->pixel_alignment()));
        Changes changes{
            {}, test_device()->empty(mask_desc(shape)), threshold, calls_.size() == 1 ? recomputed : Tensor()};
        std::vector<Input> inputs;
        for (const Node& source : sources) {
            if (source.mask) {
                changes.inputs.push_back({inputs.size(), source.mask});
            }
            inputs.push_back(source.value);
        }
        calls_.push_back(prepare(op, inputs, {result}, sparse_ ? std::optional(changes) : std::nullopt, {mode_}));
        return {result, changes.output};
    }

    DType dtype_;
    Mode mode_;
    bool sparse_;
    std::vector<Call> calls_;
    std::shared_ptr<const Recording> recording_;
};

TEST_CASE("a sparse network built by hand follows the dense one, and skips what did not change") {
    constexpr std::int64_t width = SmallNetwork::width;
    const auto stream = test_device()->create_stream();
    for (const auto& [dtype, mode] : {std::pair{DType::float32, Mode::exact},
                                      {DType::float16, Mode::exact},
                                      {DType::float32, Mode::fast},
                                      {DType::float16, Mode::fast}}) {
        const SmallNetwork sparse(dtype, mode, true);
        const SmallNetwork dense(dtype, mode, false);
        cases::Random random("frame");
        // Fast mode gets whole numbers, on which it too must match exactly.
        const HostTensor frame = repeating_values(DType::float32, dense.frame.desc().elements(), cases::uniform(1, 3),
                                                  mode == Mode::fast, random)
                                     .reshaped(dense.frame.shape());
        const auto check_frame = [&](const char* what, float threshold, std::int64_t first_layer_pixels) {
            cases::Findings findings;
            const HostTensor found = sparse.run(*stream, frame, threshold);
            compare_spans(found, dense.run(*stream, frame, 0), found.desc(), findings);
            CHECK_MESSAGE(findings.empty(), text(found.desc(), ", ", what, findings.report()));
            CHECK_MESSAGE(stream->read(sparse.recomputed).get(0) == first_layer_pixels, std::string(what));
        };
        check_frame("the first frame", refresh_threshold, SmallNetwork::height * width);
        check_frame("the same again", 0, 0);
        frame.floats()[10 * width + 32] += 5;
        frame.floats()[0] += 5;
        check_frame("a pixel inside and one in a corner", 0, 9 + 4);
        frame.floats()[5 * width + 7] = NAN;
        check_frame("a NaN arrives", 0, 9);
        check_frame("it stays", 0, 0);
        frame.floats()[5 * width + 7] = 1;
        check_frame("it goes", 0, 9);
        CHECK(std::ranges::none_of(values_of(sparse.output), [](float value) { return std::isnan(value); }));

        // Steps below the threshold add up, since each is compared with what was published.
        for (const std::int64_t expected : {0, 0, 9}) {
            frame.floats()[12 * width + 20] += 1;
            sparse.run(*stream, frame, 2.5F);
            CHECK(stream->read(sparse.recomputed).get(0) == expected);
        }
    }
}

} // namespace
} // namespace convoy
