// The vectorised kernels must give the bits of the general ones, for any shape, layout, mask and number of threads.

#include "cpu/sparse/dirty_pixels.hpp"
#include "trial.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/concat.hpp>
#include <convoy/ops/conv2d.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/functions.hpp>
#include <convoy/ops/geometry.hpp>
#include <convoy/ops/pointwise.hpp>
#include <convoy/ops/pool2d.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>
#include <convoy/ops/softmax.hpp>
#include <convoy/ops/upsampled_conv2d.hpp>

#include <numbers>

namespace convoy {
namespace {

using testing::compare_trials;
using testing::Trial;

/// Adds images that have the shape's channels in all, and returns their number.
std::size_t add_joined_images(Trial& trial, Shape shape) {
    std::size_t images = 0;
    for (std::int64_t left = shape[1]; left > 0; left -= shape[1], ++images) {
        shape[1] = trial.chance(3) ? trial.between(1, left) : left;
        trial.add_input(shape);
    }
    return images;
}

Conv2d make_conv(Trial& trial, std::int64_t groups, const Shape& weight, const Shape& image) {
    Conv2dOptions options{trial.size(trial.one_of({1, 3})), trial.chance(3) ? 0 : trial.padding(),
                          trial.size(trial.one_of({1, 2})), groups, trial.activation()};
    Conv2dOperands operands{add_joined_images(trial, image), !trial.chance(3)};
    trial.add_input(weight, trial.chance(2));
    if (operands.bias) {
        trial.add_input({weight[0]}, trial.chance(2));
    }
    if (image[2] > 4 && image[3] > 4 && weight[2] <= 3 && weight[3] <= 3 && trial.chance(2)) {
        const Window window = make_window("test", TensorDesc::contiguous(DType::float32, image), {weight[2], weight[3]},
                                          options.stride, options.padding, options.dilation);
        trial.add_input({image[0], weight[0], window.rows.output, window.columns.output});
        operands.residual = true;
        options.residual_activation = trial.activation();
    }
    return Conv2d(options, operands);
}

TEST_CASE("convolution") {
    compare_trials(150, [](Trial& trial) {
        const std::int64_t groups = trial.one_of({1, 1, 2, 5});
        const std::int64_t inputs = trial.between(1, 12);
        const std::int64_t filters = groups == 1 ? trial.channels() : groups * trial.between(1, 18);
        const Size2d kernel = trial.size(trial.one_of({1, 3, 4}));
        return make_conv(trial, groups, {filters, inputs, kernel.height, kernel.width},
                         trial.image_shape(groups * inputs));
    });
}

TEST_CASE("convolution with weights beyond the cache") {
    compare_trials(6, [](Trial& trial) { return make_conv(trial, 1, {67, 130, 3, 3}, {1, 130, 7, 17}); });
}

TEST_CASE("convolution of images that every thread has a part in") {
    compare_trials(12, [](Trial& trial) { return make_conv(trial, 1, {9, 2, 2, 2}, {2, 2, 90, 70}); });
}

TEST_CASE("convolution of many small images, each with its own threshold") {
    compare_trials(20, [](Trial& trial) {
        return make_conv(trial, 1, {19, 3, 1, 1}, {41, 3, 2, trial.between(1, 5)});
    });
}

TEST_CASE("depthwise convolution") {
    compare_trials(150, [](Trial& trial) {
        const std::int64_t channels = trial.channels();
        const Size2d kernel = trial.chance(3) ? trial.size(5) : trial.one_of({3, 3, 5, 7});
        return make_conv(trial, channels, {channels, 1, kernel.height, kernel.width}, trial.image_shape(channels));
    });
}

TEST_CASE("convolution of upsampled images, over several batches of pixels") {
    compare_trials(40, [](Trial& trial) {
        const Size2d factor = trial.size(4);
        const std::int64_t images = trial.between(1, 2), channels = trial.between(14, 20), filters = trial.channels();
        const std::int64_t height = trial.between(1, 7), width = trial.between(1, trial.one_of({5, 60}));
        const std::int64_t kernel = filters < 9 ? trial.one_of({1, 3}) : 1;
        trial.add_input({images, channels, height, width});
        trial.add_input({images, 3, height * factor.height, width * factor.width});
        trial.add_input({filters, channels + 3, kernel, kernel}, trial.chance(2));
        return UpsampledConv2d(Conv2d({.padding = kernel / 2, .activation = trial.activation()}, {.images = 2}),
                               {factor, 1});
    });
}

TEST_CASE("fast convolutions, oneDNN's among them, do not depend on the number of threads") {
    struct Layer {
        std::int64_t channels, filters, side, kernel, groups;
    };
    for (const Layer layer : {Layer{3, 16, 130, 3, 1}, {16, 8, 130, 1, 1}, {12, 12, 130, 3, 12}, {700, 100, 1, 1, 1}}) {
        const auto image = [&](std::int64_t channels) {
            return TensorDesc::channels_last(DType::float32, {1, channels, layer.side, layer.side});
        };
        Trial trial(1);
        trial.add_laid_out(image(layer.channels));
        trial.add_input({layer.filters, layer.channels / layer.groups, layer.kernel, layer.kernel}, true);
        trial.check_fast_repeats(Conv2d({.padding = layer.kernel / 2, .groups = layer.groups}), image(layer.filters));
    }
}

TEST_CASE("pooling") {
    compare_trials(200, [](Trial& trial) {
        trial.add_input(trial.image_shape(trial.channels()));
        return Pool2d({trial.one_of({PoolKind::max, PoolKind::average, PoolKind::average_with_padding}),
                       trial.size(trial.one_of({4, 7})), trial.size(trial.one_of({1, 3})), trial.padding(),
                       trial.size(trial.one_of({1, 2})), trial.chance(2)});
    });
}

AxisSampling random_sampling(Trial& trial, std::int64_t size) {
    if (trial.chance(2)) {
        return trial.chance(2) ? AxisSampling::repeat(size, trial.between(1, 3))
                               : AxisSampling::range(size, trial.between(-3, 3), size + 2, trial.between(1, 2));
    }
    AxisSampling axis{.taps = static_cast<std::int32_t>(trial.between(1, 3))};
    for (std::int64_t count = axis.taps * trial.between(1, 2 * size); count > 0; --count) {
        axis.indices.push_back(static_cast<std::int32_t>(trial.between(AxisSampling::outside, size - 1)));
        axis.weights.push_back(static_cast<float>(trial.between(-9, 9)) / 7);
    }
    return axis;
}

TEST_CASE("resampling") {
    compare_trials(150, [](Trial& trial) {
        const Shape shape = trial.image_shape(trial.channels());
        trial.add_input(shape);
        return Resample2d({random_sampling(trial, shape[2]), random_sampling(trial, shape[3]), 1.5F});
    });
}

TEST_CASE("shuffles") {
    compare_trials(60, [](Trial& trial) {
        Shuffle2dOptions options{trial.between(1, 3), trial.between(1, 3)};
        Shape shape = trial.image_shape(trial.channels());
        shape[2] *= options.input_block;
        shape[3] *= options.input_block;
        trial.add_input(shape);
        const auto below = [&](std::int64_t end) { return static_cast<std::int32_t>(trial.between(0, end - 1)); };
        for (std::int64_t count = options.output_block * options.output_block * trial.channels(); count > 0; --count) {
            options.sources.push_back({below(shape[1]), below(options.input_block), below(options.input_block)});
        }
        return Shuffle2d(options);
    });
}

TEST_CASE("shuffles of whole pixels") {
    compare_trials(20, [](Trial& trial) {
        const auto channels = static_cast<std::int32_t>(trial.channels());
        Shuffle2dOptions options{1, 2};
        trial.add_input(trial.image_shape(4 * channels));
        for (std::int32_t channel = 0; channel < 4 * channels; ++channel) {
            options.sources.push_back({channel});
        }
        return Shuffle2d(options);
    });
}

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

TEST_CASE("elementwise ops") {
    compare_trials(150, [](Trial& trial) {
        const Shape shape = trial.image_shape(trial.channels());
        Shape other = shape;
        for (std::int64_t& size : other) {
            size = trial.chance(4) ? 1 : size;
        }
        other.erase(other.begin(), other.begin() + (trial.chance(4) ? trial.between(1, 3) : 0));
        const bool swapped = trial.chance(3);
        trial.add_input(swapped ? other : shape);
        trial.add_input(swapped ? shape : other);
        return Binary(static_cast<BinaryKind>(trial.between(0, static_cast<int>(BinaryKind::prelu))),
                      trial.activation());
    });
    compare_trials(150, [](Trial& trial) {
        trial.add_input(trial.image_shape(trial.channels()));
        return Activate(trial.activation());
    });
}

TEST_CASE("copies") {
    compare_trials(100, [](Trial& trial) {
        trial.add_input(trial.image_shape(trial.chance(4) ? 3 : trial.channels()));
        return Copy();
    });
    compare_trials(50, [](Trial& trial) {
        add_joined_images(trial, trial.image_shape(trial.channels()));
        return Concat();
    });
}

/// Of one to five axes, of which one is long.
Shape array_shape(Trial& trial) {
    Shape shape(trial.between(1, 5));
    std::ranges::generate(shape, [&] { return trial.between(1, trial.one_of({3, 6})); });
    shape[trial.between(0, std::ssize(shape) - 1)] = trial.between(1, trial.one_of({40, 700}));
    return shape;
}

Shape with_ones(Trial& trial, Shape shape) {
    std::ranges::replace_if(
        shape, [&](std::int64_t) { return trial.chance(4); }, 1);
    return shape;
}

TEST_CASE("copies and arithmetic at any rank, with the axes in any order") {
    compare_trials(150, [](Trial& trial) {
        trial.permute_axes();
        trial.add_input(array_shape(trial));
        return Copy();
    });
    compare_trials(150, [](Trial& trial) {
        trial.permute_axes();
        const Shape shape = array_shape(trial);
        trial.add_input(with_ones(trial, shape));
        trial.add_input(with_ones(trial, shape));
        return Binary(BinaryKind::subtract, trial.activation());
    });
}

TEST_CASE("pointwise functions") {
    compare_trials(150, [](Trial& trial) {
        const auto kind = static_cast<PointwiseKind>(trial.between(0, static_cast<int>(PointwiseKind::select)));
        const Shape shape = trial.chance(2) ? array_shape(trial) : trial.image_shape(trial.channels());
        for (int inputs = kind == PointwiseKind::select ? 3 : 2; inputs > 0; --inputs) {
            trial.add_input(with_ones(trial, shape));
        }
        return Pointwise(kind);
    });
}

TEST_CASE("softmax") {
    compare_trials(150, [](Trial& trial) {
        trial.permute_axes();
        const Shape shape = array_shape(trial);
        trial.add_input(shape);
        return Softmax({static_cast<std::size_t>(trial.between(0, std::ssize(shape) - 1))});
    });
}

TEST_CASE("reductions") {
    compare_trials(250, [](Trial& trial) {
        trial.permute_axes();
        const Shape shape = array_shape(trial);
        trial.add_input(shape);
        ReduceOptions options{
            static_cast<ReduceKind>(trial.between(0, static_cast<int>(ReduceKind::maximum))), {}, 0.5F};
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
            options.axes.insert(options.axes.end(), trial.chance(2) ? 1 : 0, axis);
        }
        return Reduce(options);
    });
}

TEST_CASE("fast softmax and reductions do not depend on the number of threads") {
    Trial trial(1);
    trial.add_laid_out(TensorDesc::contiguous(DType::float32, {201, 777}));
    trial.check_fast_repeats(Softmax({1}), TensorDesc::contiguous(DType::float32, {201, 777}));
    trial.check_fast_repeats(Reduce({ReduceKind::sum, {0, 1}}), TensorDesc::contiguous(DType::float32, {1, 1}));
}

TEST_CASE("change detection") {
    compare_trials(200, [](Trial& trial) {
        trial.add_input(trial.image_shape(trial.chance(2) ? trial.one_of({1, 3}) : trial.channels()));
        return DetectChanges({trial.one_of({0, 0, 1, 3, 40})});
    });
}

bool is_reached(const Reach& reach, const Tensor& mask, std::size_t row, std::size_t column) {
    const Span rows = reach.rows.spans[row];
    const Span columns = reach.columns.spans[column];
    bool reached = false;
    for (std::int32_t tap = 0; tap < rows.count * columns.count; ++tap) {
        const std::int32_t y = rows.first + tap / columns.count * reach.rows.step;
        const std::int32_t x = columns.first + tap % columns.count * reach.columns.step;
        reached |= (mask.data<std::uint32_t>()[y * mask.shape()[2] + x / 32] >> (x % 32) & 1U) != 0;
    }
    return reached;
}

TEST_CASE("masks grow by words as they would bit by bit") {
    for (int seed = 0; seed < 500; ++seed) {
        CAPTURE(seed);
        Trial trial(seed);
        const Shape image{1, 1, 5, trial.between(1, trial.one_of({200, 1200}))};
        const Size2d kernel{trial.between(1, 3), trial.between(1, trial.one_of({3, 70}))};
        const Size2d dilation = trial.size(trial.one_of({1, 2}));
        const std::int64_t extent = (kernel.width - 1) * dilation.width;
        const std::int64_t before = trial.between(0, extent);
        const Reach reach =
            window_reach(make_window("test", TensorDesc::contiguous(DType::float32, image), kernel, trial.size(3),
                                     {1, before, 1, extent - before + trial.between(0, 2)}, dilation));
        const Tensor mask = trial.random_mask(image);
        const cpu::MaskGrowth growth(reach, image[3]);
        for (std::size_t row = 0; row < reach.rows.spans.size(); ++row) {
            std::vector<std::uint32_t> expected((reach.columns.spans.size() + 31) / 32);
            std::vector<std::uint32_t> found = expected;
            for (std::size_t column = 0; column < reach.columns.spans.size(); ++column) {
                expected[column / 32] |= (is_reached(reach, mask, row, column) ? 1U : 0U) << (column % 32);
            }
            growth.add_reached(mask.data<std::uint32_t>(), static_cast<std::int32_t>(row), found.data());
            REQUIRE((found == expected));
        }
    }
}

} // namespace
} // namespace convoy
