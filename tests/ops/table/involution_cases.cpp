#include "ops/table/involution_case.hpp"

#include <convoy/core/error.hpp>

#include <array>
#include <cmath>
#include <utility>

namespace convoy::cases {
namespace {

using Index = std::int64_t;

/// A sum of products, with fast mode's bound.
struct Sum {
    double value = 0, magnitude = 0, terms = 0;

    void add(double term) {
        value += term;
        magnitude += std::abs(term);
        ++terms;
    }
    Estimate estimate(bool whole) const { return {value, whole ? 0 : (terms + 2) * magnitude}; }
};

Expected expected_of(const Shape& shape, const std::vector<Sum>& sums, bool whole) {
    Expected expected{shape};
    for (const Sum& sum : sums) {
        expected.elements.push_back(sum.estimate(whole));
    }
    return expected;
}

/// One product of the forward pass, by the positions of its factors and its result. Padding has a negative `input`.
struct Product {
    Index channel, input, weight, output;
};

struct Geometry {
    explicit Geometry(const InvolutionLayer& described) : layer(described) {
        const auto& [image, groups, size, stride, given_padding, dilation, bias, six_axes] = layer;
        const Padding2d padding = given_padding.value_or(
            Padding2d(dilation.height * (size.height - 1) / 2, dilation.width * (size.width - 1) / 2));
        axes = {{{size.height, stride.height, padding.top, padding.bottom, dilation.height},
                 {size.width, stride.width, padding.left, padding.right, dilation.width}}};
        output = {image[0], image[1], axes[0].outputs(image[2]), axes[1].outputs(image[3])};
        kernel = six_axes ? Shape{image[0], groups, size.height, size.width, output[2], output[3]}
                          : Shape{image[0], groups * size.height * size.width, output[2], output[3]};
    }

    Involution2dOptions options() const {
        return {layer.stride, layer.padding, layer.dilation,
                layer.six_axes ? std::nullopt : std::optional(layer.kernel)};
    }

    std::string name() const {
        const auto both = [&](Index Sliding::*field) { return shape_name({axes[0].*field, axes[1].*field}); };
        return text(shape_name(layer.image), " g", layer.groups, " k", both(&Sliding::taps), " s",
                    both(&Sliding::stride), " d", both(&Sliding::dilation), " p", both(&Sliding::before), ',',
                    both(&Sliding::after), layer.bias ? " bias" : "", layer.six_axes ? " 6d" : "");
    }

    /// The first input has a window, and the second is read at the output's pixel.
    Reads reads() const {
        return [windows = axes](std::size_t input, std::size_t axis, Index position) {
            return input == 0 ? windows[axis].positions(position) : std::vector{position};
        };
    }

    template <class Action> void for_each_product(const Action& action) const {
        const Shape& image = layer.image;
        const Index pixels = output[2] * output[3];
        const Index taps = axes[0].taps * axes[1].taps;
        for (Index result = 0, count = element_count(output); result < count; ++result) {
            const Index plane = result / pixels;
            const Index pixel = result % pixels;
            const Index group = plane / (image[1] / layer.groups);
            for (Index tap = 0; tap < taps; ++tap) {
                const Index y = axes[0].position(pixel / output[3], tap / axes[1].taps);
                const Index x = axes[1].position(pixel % output[3], tap % axes[1].taps);
                const bool inside = y >= 0 && y < image[2] && x >= 0 && x < image[3];
                action(Product{plane % image[1], inside ? (plane * image[2] + y) * image[3] + x : -1,
                               (group * taps + tap) * pixels + pixel, result});
            }
        }
    }

    InvolutionLayer layer;
    std::array<Sliding, 2> axes{};
    Shape output, kernel;
};

double padded(const Array& image, Index position) { return position < 0 ? 0 : image.values[position]; }

std::vector<CaseInput> forward_inputs(const Geometry& geometry) {
    std::vector<CaseInput> inputs = {extreme_input(geometry.layer.image), extreme_input(geometry.kernel)};
    if (geometry.layer.bias) {
        inputs.push_back({.shape = {geometry.layer.image[1]}, .role = Role::bias, .specials = {}});
    }
    return inputs;
}

Expected forward_oracle(const Geometry& geometry, const std::vector<Array>& inputs, bool whole) {
    std::vector<Sum> sums(element_count(geometry.output));
    geometry.for_each_product([&](const Product& product) {
        Sum& sum = sums[product.output];
        if (geometry.layer.bias && sum.terms == 0) {
            sum.add(inputs[2].values[product.channel]);
        }
        sum.add(padded(inputs[0], product.input) * inputs[1].values[product.weight]);
    });
    return expected_of(geometry.output, sums, whole);
}

Expected fused_oracle(const Geometry& geometry, const std::vector<Array>& inputs, bool whole) {
    const Array& hidden = inputs[1];
    const Expected kernel = tabulate(geometry.kernel, [&](Index n, Index filter, Index y, Index x) {
        Sum sum;
        sum.add(geometry.layer.bias ? inputs[3].values[filter] : 0);
        for (Index c = 0; c < hidden.shape[1]; ++c) {
            sum.add(hidden.at(n, c, y, x) * inputs[2].values[filter * hidden.shape[1] + c]);
        }
        return sum.estimate(whole);
    });
    Expected expected{geometry.output, std::vector<Estimate>(element_count(geometry.output))};
    const auto taps = static_cast<double>(geometry.axes[0].taps * geometry.axes[1].taps);
    geometry.for_each_product([&](const Product& product) {
        const double x = padded(inputs[0], product.input);
        const Estimate& weight = kernel.elements[product.weight];
        Estimate& result = expected.elements[product.output];
        result.value += x * weight.value;
        if (!whole) {
            result.accumulation += std::abs(x) * ((taps + 2) * std::abs(weight.value) + weight.accumulation);
            // The kernel is rounded to the image's type. Below 2^-14, float16 has a fixed step.
            result.intermediates += std::abs(x) * std::max(std::abs(weight.value), 0x1p-14) / 2;
        }
    });
    return expected;
}

std::vector<Expected> backward_oracle(const Geometry& geometry, Involution2dGradients wanted,
                                      const std::vector<Array>& inputs, bool whole) {
    const Shape& shape = geometry.layer.image;
    std::vector<Sum> image(element_count(shape));
    std::vector<Sum> kernel(element_count(geometry.kernel));
    std::vector<Sum> bias(shape[1]);
    Index last_output = -1;
    geometry.for_each_product([&](const Product& product) {
        const double gradient = inputs[0].values[product.output];
        if (product.input >= 0) {
            image[product.input].add(gradient * inputs[2].values[product.weight]);
        }
        kernel[product.weight].add(gradient * padded(inputs[1], product.input));
        if (std::exchange(last_output, product.output) != product.output) {
            bias[product.channel].add(gradient);
        }
    });
    std::vector<Expected> gradients;
    if (wanted.image) {
        gradients.push_back(expected_of(shape, image, whole));
    }
    if (wanted.kernel) {
        gradients.push_back(expected_of(geometry.kernel, kernel, whole));
    }
    if (wanted.bias && geometry.layer.bias) {
        gradients.push_back(expected_of({shape[1]}, bias, whole));
    }
    return gradients;
}

std::vector<InvolutionLayer> layers() {
    std::vector<InvolutionLayer> all = {
        {{1, 32, 14, 14}, 2},
        {{2, 16, 7, 7}, 1, 7, 1, {}, 1, true, true},
        {{1, 32, 15, 14}, 2, 7, 2},
        {{1, 16, 13, 17}, 1, 7, 3, {}, 1, true},
        {{1, 32, 9, 12}, 2, 5, 1, {}, 1, false, true},
        {{1, 16, 12, 19}, 1, 5, 2},
        {{1, 16, 11, 11}, 1, 5, 4},
        {{1, 16, 37, 35}, 1, 3, 1, {}, 1, true},
        {{1, 16, 3, 150}, 1, 3, 2},
        {{2, 24, 5, 6}, 3, 1},
        {{1, 1280, 2, 3}, 80, 3},
        {{2, 32, 1, 1}, 2},
        {{1, 16, 9, 1}, 1, 3, 1, {}, 1, false, true},
        {{0, 32, 4, 4}, 2, 3, 1, {}, 1, true},
        {{33, 16, 3, 3}, 1, 3},
        {{37, 8, 3, 4}, 2, 3, 1, {}, 1, true},
        {{1, 16, 8, 9}, 1, {5, 1}, 1, {{2, 0}}, 1, false, true},
        {{1, 12, 11, 9}, 2, {3, 2}, {2, 1}, {{1, 0}}, {2, 1}, true, true},
        {{1, 16, 12, 21}, 1, 3, 1, {}, {2, 3}},
        {{1, 16, 17, 23}, 1, {3, 4}, {3, 2}, {{0, 4, 2, 1}}, {2, 3}},
        {{1, 8, 21, 21}, 1, 2, 1, {}, 10},
        {{1, 16, 6, 13}, 1, {2, 11}},
        {{1, 8, 12, 5}, 1, {13, 3}},
        {{1, 16, 3, 4}, 1, 2, 1, 20},
        {{1, 96, 5, 6}, 2, 3, 1, {}, 1, true},
        {{1, 40, 6, 5}, 2, 3, 2},
        {{1, 5, 6, 18}, 5, 3, 1, 0},
    };
    Random random("involution");
    for (int count = 0; count < 8; ++count) {
        const auto draw = [&](Index low, Index high) { return random.integer(low, high); };
        const Index groups = draw(1, 3);
        all.push_back({{draw(1, 2), groups * random.pick<Index>({3, 8, 16}), draw(9, 13), draw(9, 20)},
                       groups,
                       {draw(1, 5), draw(1, 5)},
                       {draw(1, 3), draw(1, 3)},
                       {{draw(0, 3), draw(0, 3), draw(0, 3), draw(0, 3)}},
                       {draw(1, 2), draw(1, 2)},
                       random.chance(0.5),
                       random.chance(0.3)});
    }
    return all;
}

} // namespace

Case involution_case(const InvolutionLayer& layer) {
    const Geometry geometry(layer);
    return {.name = "involution " + geometry.name(),
            .op = std::make_shared<Involution2d>(geometry.options(), layer.bias),
            .inputs = forward_inputs(geometry),
            .oracle = [=](const std::vector<Array>& inputs,
                          bool whole) { return std::vector{forward_oracle(geometry, inputs, whole)}; },
            .reads = geometry.reads()};
}

Case fused_involution_case(const InvolutionLayer& layer, std::int64_t hidden_channels) {
    InvolutionLayer flat = layer;
    flat.six_axes = false;
    const Geometry geometry(flat);
    const Shape& kernel = geometry.kernel;
    // Whole numbers stay small enough for bfloat16 to hold the kernel.
    std::vector<CaseInput> inputs = {
        extreme_input(layer.image),
        {.shape = {kernel[0], hidden_channels, kernel[2], kernel[3]}, .fill = uniform(1, 1)},
        {.shape = layer.six_axes ? Shape{kernel[1], hidden_channels} : Shape{kernel[1], hidden_channels, 1, 1},
         .role = Role::weight,
         .fill = uniform(0.5, 1),
         .specials = {}}};
    if (layer.bias) {
        inputs.push_back({.shape = {kernel[1]}, .role = Role::bias, .specials = {}});
    }
    return {.name = text("involution from ", hidden_channels, ' ', geometry.name()),
            .op = std::make_shared<FusedInvolution2d>(geometry.options(), layer.bias),
            .inputs = std::move(inputs),
            .oracle = [=](const std::vector<Array>& values,
                          bool whole) { return std::vector{fused_oracle(geometry, values, whole)}; },
            .reads = geometry.reads()};
}

Case involution_backward_case(const InvolutionLayer& layer, Involution2dGradients wanted) {
    const Geometry geometry(layer);
    std::vector<CaseInput> inputs = forward_inputs(geometry);
    inputs.insert(inputs.begin(), extreme_input(geometry.output));
    return {.name = text("involution backward ", geometry.name(), wanted.image ? "" : " -input",
                         wanted.kernel ? "" : " -kernel", wanted.bias ? "" : " -bias"),
            .op = std::make_shared<Involution2dBackward>(geometry.options(), layer.bias, wanted),
            .inputs = std::move(inputs),
            .oracle = [=](const std::vector<Array>& values, bool whole) {
                return backward_oracle(geometry, wanted, values, whole);
            }};
}

std::vector<Case> involution_cases() {
    std::vector<Case> cases;
    const std::array<Index, 5> hidden_channels = {8, 3, 16, 1, 20};
    for (const InvolutionLayer& layer : layers()) {
        cases.push_back(involution_case(layer));
        cases.push_back(fused_involution_case(layer, hidden_channels[cases.size() % hidden_channels.size()]));
        cases.push_back(involution_backward_case(layer));
    }
    const InvolutionLayer small{{2, 32, 5, 9}, 2, 3, 1, {}, 1, true};
    cases.push_back(fused_involution_case(small, 72));
    for (const Involution2dGradients wanted :
         {Involution2dGradients{true, false, false}, {false, true, false}, {false, false, true}, {false, true, true}}) {
        cases.push_back(involution_backward_case(small, wanted));
    }
    // A float32 kernel for a 16-bit image, as under autocast.
    for (Case mixed : {involution_case(small), involution_backward_case(small)}) {
        mixed.name += " kernel as a weight";
        mixed.inputs[mixed.inputs.size() - 2].role = Role::weight;
        cases.push_back(std::move(mixed));
    }
    return cases;
}

std::vector<Case> large_involution_cases() {
    std::vector<Case> cases;
    for (const InvolutionLayer& layer : {InvolutionLayer{{9, 64, 56, 56}, 4},
                                         {{33, 128, 28, 28}, 8, 7, 2},
                                         {{37, 256, 7, 7}, 16},
                                         {{2, 128, 101, 135}, 4, 3, 1, {}, 1, true},
                                         {{3, 48, 75, 90}, 6, 5, 2}}) {
        cases.push_back(involution_case(layer));
        cases.push_back(fused_involution_case(layer, layer.image[1] / 4));
        cases.push_back(involution_backward_case(layer));
    }
    return cases;
}

} // namespace convoy::cases
