#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/separable_conv2d.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cases {
namespace {

using Index = std::int64_t;

constexpr Activation relu = ActivationKind::relu;
constexpr Activation relu6 = {ActivationKind::clip, 0, 6};
constexpr Activation leaky = {ActivationKind::leaky_relu, 0.125F};

struct Block {
    Index channels, hidden, filters; ///< No hidden channels means no expansion.
    Size2d size;
    Index taps = 3, stride = 1, batch = 1;
    Activation inner = relu6;
    bool residual = false;
    Activation outer;
    std::optional<Padding2d> padding;
    Index dilation = 1;

    Index width() const { return hidden > 0 ? hidden : channels; }
    Padding2d pads() const { return padding.value_or(Padding2d(taps / 2 * dilation)); }
    Sliding rows() const { return {taps, stride, pads().top, pads().bottom, dilation}; }
    Sliding columns() const { return {taps, stride, pads().left, pads().right, dilation}; }
    Shape output(Index count) const {
        return {batch, count, rows().outputs(size.height), columns().outputs(size.width)};
    }
};

/// A sum of products whose factors carry errors of their own.
class InexactSum {
public:
    InexactSum(double bias, Index terms) : sum_{bias}, terms_(static_cast<double>(terms)), magnitude_(std::abs(bias)) {}

    void add(const Estimate& x, double weight) {
        sum_.value += x.value * weight;
        sum_.accumulation += x.accumulation * std::abs(weight);
        sum_.intermediates += x.intermediates * std::abs(weight);
        magnitude_ += std::abs(x.value * weight);
    }

    Estimate estimate(bool whole) const {
        Estimate result = sum_;
        const bool is_exact = whole && sum_.accumulation == 0 && sum_.intermediates == 0;
        result.accumulation += is_exact ? 0 : (terms_ + 2) * magnitude_;
        return result;
    }

private:
    Estimate sum_;
    double terms_, magnitude_;
};

/// Bfloat16 holds 8 bits. Below 2^-14, float16 has a fixed step.
Estimate stored(Estimate x) {
    int exponent = 0;
    const double scaled = std::ldexp(std::frexp(x.value, &exponent), 8);
    if (x.accumulation != 0 || x.intermediates != 0 || scaled != std::floor(scaled)) {
        x.intermediates += std::max(std::abs(x.value), 0x1p-14) / 2;
    }
    return x;
}

const Estimate& at(const Expected& image, Index n, Index c, Index y, Index x) {
    return image.elements[((n * image.shape[1] + c) * image.shape[2] + y) * image.shape[3] + x];
}

Estimate pointwise(const Expected& image, const Array& weight, const Array& bias, Index n, Index filter, Index y,
                   Index x, bool whole) {
    InexactSum sum(bias.values[filter], image.shape[1]);
    for (Index c = 0; c < image.shape[1]; ++c) {
        sum.add(at(image, n, c, y, x), weight.at(filter, c, 0, 0));
    }
    return sum.estimate(whole);
}

Expected block_oracle(const Block& block, const std::vector<Array>& inputs, bool whole) {
    const Expected image = tabulate(
        inputs[0].shape, [&](Index n, Index c, Index y, Index x) { return Estimate{inputs[0].at(n, c, y, x)}; });
    const Expected expanded =
        block.hidden == 0
            ? image
            : tabulate({block.batch, block.hidden, block.size.height, block.size.width}, [&](Index n, Index c, Index y,
                                                                                             Index x) {
                  return stored(activated(pointwise(image, inputs[1], inputs[2], n, c, y, x, whole), block.inner));
              });
    const std::size_t next = block.hidden > 0 ? 3 : 1;
    const Expected filtered = tabulate(block.output(block.width()), [&](Index n, Index c, Index y, Index x) {
        InexactSum sum(inputs[next + 1].values[c], block.taps * block.taps);
        for (Index tap = 0; tap < block.taps * block.taps; ++tap) {
            const Index row = block.rows().position(y, tap / block.taps);
            const Index column = block.columns().position(x, tap % block.taps);
            if (row >= 0 && row < block.size.height && column >= 0 && column < block.size.width) {
                sum.add(at(expanded, n, c, row, column), inputs[next].at(c, 0, tap / block.taps, tap % block.taps));
            }
        }
        return stored(activated(sum.estimate(whole), block.inner));
    });
    return tabulate(block.output(block.filters), [&](Index n, Index c, Index y, Index x) {
        const Estimate sum = pointwise(filtered, inputs[next + 2], inputs[next + 3], n, c, y, x, whole);
        return activated(block.residual ? added(sum, inputs.back().at(n, c, y, x)) : sum, block.outer);
    });
}

Case block_case(const Block& block) {
    const SeparableConv2dOptions options{.stride = block.stride,
                                         .padding = block.pads(),
                                         .dilation = block.dilation,
                                         .expansion_activation = block.hidden > 0 ? block.inner : Activation(),
                                         .depthwise_activation = block.inner,
                                         .activation = block.residual ? Activation() : block.outer,
                                         .residual_activation = block.residual ? block.outer : Activation()};
    Case made{.name = text("separable ", block.channels, '>', block.hidden, '>', block.filters, " on ",
                           shape_name({block.batch, block.size.height, block.size.width}), " k", block.taps, " s",
                           block.stride, ' ', name_of(block.inner.kind), block.residual ? " residual" : ""),
              .op =
                  std::make_shared<SeparableConv2d>(options, SeparableConv2dOperands{block.hidden > 0, block.residual}),
              .inputs = {{{block.batch, block.channels, block.size.height, block.size.width}}}};
    const auto add_stage = [&](const Shape& weight) {
        const double scale = 2 / std::sqrt(static_cast<double>(weight[1] * weight[2] * weight[3]));
        made.inputs.push_back({weight, Role::weight, uniform(scale, 1), {}});
        made.inputs.push_back({{weight[0]}, Role::bias, uniform(1, 3), {}});
    };
    if (block.hidden > 0) {
        add_stage({block.hidden, block.channels, 1, 1});
    }
    add_stage({block.width(), 1, block.taps, block.taps});
    add_stage({block.filters, block.width(), 1, 1});
    if (block.residual) {
        made.inputs.push_back({block.output(block.filters)});
    }
    made.oracle = [=](const std::vector<Array>& inputs, bool whole) {
        return std::vector{block_oracle(block, inputs, whole)};
    };
    made.reads = [=](std::size_t input, std::size_t axis, Index output) {
        return input == 0 ? (axis == 0 ? block.rows() : block.columns()).positions(output) : std::vector{output};
    };
    return made;
}

std::vector<Case> cases_of(const std::vector<Block>& blocks) {
    std::vector<Case> cases;
    std::ranges::transform(blocks, std::back_inserter(cases), block_case);
    return cases;
}

} // namespace

std::vector<Case> separable_cases() {
    return cases_of({
        {8, 16, 8, {9, 35}, 3, 1, 2, relu6, true},
        {16, 24, 16, {5, 67}, 3, 1, 1, leaky},
        {8, 48, 16, {11, 18}, 3, 2, 2, leaky},
        {24, 40, 24, {8, 7}, 3, 2, 1, relu, true, relu, Padding2d(0, 0, 1, 1)},
        {40, 152, 8, {3, 5}},
        {16, 16, 152, {5, 3}, 3, 1, 1, relu6, false, leaky},
        {8, 8, 8, 1, 3, 1, 37, relu},
        {8, 16, 8, {6, 7}, 3, 1, 1, relu6, false, {}, Padding2d(5, 0, 2, 3)},
        {16, 32, 24, {7, 9}, 5, 1, 1, ActivationKind::hard_swish, true},
        {16, 32, 8, {6, 5}, 3, 1, 1, ActivationKind::swish},
        {24, 0, 40, {9, 13}, 5, 1, 2, leaky, false, leaky},
        {32, 0, 16, {10, 33}, 3, 1, 1, ActivationKind::swish, true, ActivationKind::swish},
        {8, 0, 8, {13, 66}, 3, 2, 1, {}},
        {72, 0, 200, {7, 11}, 3, 1, 2, relu6, false, leaky},
        {16, 0, 21, {9, 14}, 2, 3, 1, ActivationKind::mish, false, {}, Padding2d(3, 1, 0, 4), 2},
        {3, 7, 5, {6, 7}, 2, 3, 2, ActivationKind::mish},
        {5, 0, 9, {6, 7}, 3, 1, 1, relu, true, {}, {}, 2},
    });
}

/// On whole numbers their hidden values stay small, so no rounding sets kernels apart.
std::vector<Case> large_separable_cases() {
    return cases_of({
        {8, 16, 8, {287, 385}, 3, 1, 3, relu6, true},
        {16, 64, 16, {143, 193}, 3, 2, 4},
        {32, 192, 32, {71, 97}, 3, 1, 3, relu6, true},
        {96, 448, 96, {18, 23}, 3, 1, 5},
        {8, 0, 16, {287, 385}, 3, 1, 3},
        {144, 0, 144, {37, 49}, 5, 1, 9},
    });
}

std::vector<Case> huge_separable_cases() { return cases_of({{32, 32, 32, {1025, 1024}, 3, 1, 66}}); }

} // namespace convoy::cases
