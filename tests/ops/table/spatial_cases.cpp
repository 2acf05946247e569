// The ops that move or merge pixels without weights: pooling, resampling, shuffling and concatenation.

#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/concat.hpp>
#include <convoy/ops/pool2d.hpp>
#include <convoy/ops/resample2d.hpp>
#include <convoy/ops/shuffle2d.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace convoy::cases {
namespace {

using Index = std::int64_t;
using Axes = std::array<Sliding, 2>;

Estimate pooled(const Array& image, PoolKind kind, const Axes& axes, Index n, Index c, Index row, Index column) {
    double greatest = -infinity;
    double sum = 0;
    double magnitude = 0;
    double cells = 0;
    const std::vector<Index> columns = axes[1].positions(column);
    for (const Index y : axes[0].positions(row)) {
        for (const Index x : columns) {
            if (y >= 0 && y < image.shape[2] && x >= 0 && x < image.shape[3]) {
                const double value = image.at(n, c, y, x);
                greatest = std::isnan(value) ? value : std::max(greatest, value);
                sum += value;
                magnitude += std::abs(value);
                ++cells;
            } else if (kind == PoolKind::average_with_padding) {
                cells += y < image.shape[2] + axes[0].after && x < image.shape[3] + axes[1].after ? 1 : 0;
            }
        }
    }
    if (kind == PoolKind::max) {
        return {greatest};
    }
    return cells == 0 ? Estimate{} : Estimate{sum / cells, (cells + 2) * magnitude / cells};
}

Axes axes_of(const Pool2dOptions& pool) {
    return {{{pool.kernel_size.height, pool.stride.height, pool.padding.top, pool.padding.bottom, pool.dilation.height},
             {pool.kernel_size.width, pool.stride.width, pool.padding.left, pool.padding.right, pool.dilation.width}}};
}

Case pool_case(const Shape& image, const Pool2dOptions& pool) {
    const Axes axes = axes_of(pool);
    const auto both = [&](Index Sliding::*field) { return shape_name({axes[0].*field, axes[1].*field}); };
    const std::array kinds = {"max", "average", "padded average"};
    return {.name = text(kinds[static_cast<int>(pool.kind)], " pool ", shape_name(image), " k", both(&Sliding::taps),
                         " s", both(&Sliding::stride), " d", both(&Sliding::dilation), " p", both(&Sliding::before),
                         ',', both(&Sliding::after), pool.ceil_mode ? " ceil" : ""),
            .op = std::make_shared<Pool2d>(pool),
            .inputs = {extreme_input(image)},
            .oracle =
                [=](const std::vector<Array>& inputs, bool /*whole*/) {
                    const Shape output{image[0], image[1], axes[0].outputs(image[2], pool.ceil_mode),
                                       axes[1].outputs(image[3], pool.ceil_mode)};
                    return std::vector{tabulate(output, [&](Index n, Index c, Index y, Index x) {
                        return pooled(inputs[0], pool.kind, axes, n, c, y, x);
                    })};
                },
            .reads = [=](std::size_t, std::size_t axis, Index output) { return axes[axis].positions(output); }};
}

void add_pools(std::vector<Case>& cases) {
    for (const PoolKind kind : {PoolKind::max, PoolKind::average, PoolKind::average_with_padding}) {
        cases.push_back(pool_case({2, 16, 8, 66}, {kind}));
        cases.push_back(pool_case({1, 7, 9, 33}, {kind, 3, 2, 1}));
        cases.push_back(pool_case({1, 24, 5, 6}, {kind, 2, 1, {0, 0, 1, 1}}));
        cases.push_back(pool_case({1, 9, 8, 10}, {kind, 3, 2, 1, 1, true}));
        cases.push_back(pool_case({1, 8, 5, 7}, {kind, 2, 2, 1, 1, true}));
        cases.push_back(pool_case({1, 3, 9, 11}, {kind, {3, 2}, {1, 2}, {2, 1}, {2, 3}}));
        cases.push_back(pool_case({1, 8, 2, 3}, {kind, 2, 1, 3}));
        cases.push_back(pool_case({3, 40, 7, 9}, {kind, {7, 9}, 1}));
    }
    cases.push_back(pool_case({2, 16, 9, 8}, {PoolKind::max, {2, 6}, 1, 0}));
    cases.push_back(pool_case({1, 8, 19, 19}, {PoolKind::max, 9, 1, 4}));
    cases.push_back(pool_case({1, 272, 3, 4}, {PoolKind::max, 13, 1, 6}));
    cases.push_back(pool_case({1, 5, 37, 41}, {PoolKind::average, {37, 41}, 1}));
    cases.push_back(pool_case({0, 8, 4, 4}, {}));
    cases.push_back(pool_case({37, 8, 4, 4}, {}));
    Random random("pool");
    for (int count = 0; count < 10; ++count) {
        const auto draw = [&](Index low, Index high) { return random.integer(low, high); };
        const Shape image{draw(1, 3), draw(1, 20), draw(7, 12), draw(7, 40)};
        cases.push_back(pool_case(image, {static_cast<PoolKind>(draw(0, 2)),
                                          {draw(1, 4), draw(1, 4)},
                                          {draw(1, 3), draw(1, 3)},
                                          {draw(0, 2), draw(0, 2), draw(0, 2), draw(0, 2)},
                                          {draw(1, 2), draw(1, 2)},
                                          random.chance(0.5)}));
    }
}

Estimate resampled(const Array& image, const Resample2dOptions& options, Index n, Index c, Index row, Index column) {
    const auto& [rows, columns, fill] = options;
    const auto weight = [](const AxisSampling& axis, Index tap) {
        return axis.weights.empty() ? 1.0 : axis.weights[tap];
    };
    Estimate sum;
    for (Index i = row * rows.taps; i < (row + 1) * rows.taps; ++i) {
        for (Index j = column * columns.taps; j < (column + 1) * columns.taps; ++j) {
            const bool outside = rows.indices[i] < 0 || columns.indices[j] < 0;
            const double value = outside ? fill : image.at(n, c, rows.indices[i], columns.indices[j]);
            if (rows.weights.empty() && columns.weights.empty()) {
                return {value};
            }
            const double term = value * weight(rows, i) * weight(columns, j);
            sum.value += term;
            sum.accumulation += (rows.taps * columns.taps + 2) * std::abs(term);
        }
    }
    return sum;
}

Case resample_case(const std::string& what, const Shape& image, const Resample2dOptions& options) {
    return {.name = text(what, ' ', shape_name(image)),
            .op = std::make_shared<Resample2d>(options),
            .inputs = {extreme_input(image)},
            .oracle =
                [=](const std::vector<Array>& inputs, bool /*whole*/) {
                    const Shape output{image[0], image[1], options.rows.size(), options.columns.size()};
                    return std::vector{tabulate(output, [&](Index n, Index c, Index y, Index x) {
                        return resampled(inputs[0], options, n, c, y, x);
                    })};
                },
            .reads =
                [=](std::size_t, std::size_t axis, Index output) {
                    const AxisSampling& sampling = axis == 0 ? options.rows : options.columns;
                    const auto first = sampling.indices.begin() + output * sampling.taps;
                    return std::vector<Index>(first, first + sampling.taps);
                }};
}

Case upsample_case(const Shape& image, Size2d factor) {
    return resample_case("upsample by " + shape_name({factor.height, factor.width}), image,
                         Resample2d::upsample(image, factor).options());
}

/// Runs of adjacent indices with arbitrary weights, as an interpolating resize has.
AxisSampling blend(Index size, Index count, std::int32_t taps) {
    Random random("blend");
    AxisSampling axis{taps};
    for (Index output = 0; output < count; ++output) {
        for (Index tap = 0; tap < taps; ++tap) {
            axis.indices.push_back(static_cast<std::int32_t>(std::min(output * size / count + tap, size - 1)));
            axis.weights.push_back(static_cast<float>(random.real(0.1, 0.9)));
        }
    }
    return axis;
}

void add_resamplings(std::vector<Case>& cases) {
    const auto range = AxisSampling::range;
    cases.push_back(upsample_case({2, 16, 5, 17}, 2));
    cases.push_back(upsample_case({1, 7, 3, 22}, {2, 3}));
    cases.push_back(upsample_case({33, 96, 1, 1}, 2));
    cases.push_back(resample_case("pad", {2, 9, 4, 30}, {range(4, -2, 7, 1), range(30, -1, 35, 1), 1.5F}));
    cases.push_back(resample_case("crop", {1, 24, 9, 70}, {range(9, 2, 3, 2), range(70, 31, 35, 1)}));
    cases.push_back(resample_case("flip", {1, 8, 5, 37}, {range(5, 4, 5, -1), range(37, 36, 37, -1)}));
    cases.push_back(resample_case("bilinear", {2, 16, 5, 14}, {blend(5, 8, 2), blend(14, 33, 2)}));
    cases.push_back(resample_case("bicubic", {1, 3, 12, 50}, {blend(12, 7, 4), blend(50, 21, 4)}));
    cases.push_back(resample_case("blend columns", {1, 10, 4, 9}, {range(4, -1, 6, 1), blend(9, 13, 2), -2}));
}

Case shuffle_case(const std::string& what, const Shape& image, const Shuffle2dOptions& options) {
    const Index from = options.input_block;
    const Index to = options.output_block;
    const Shape output{image[0], std::ssize(options.sources) / (to * to), image[2] / from * to, image[3] / from * to};
    return {.name = text(what, ' ', shape_name(image)),
            .op = std::make_shared<Shuffle2d>(options),
            .inputs = {extreme_input(image)},
            .oracle =
                [=](const std::vector<Array>& inputs, bool /*whole*/) {
                    return std::vector{tabulate(output, [&](Index n, Index c, Index y, Index x) {
                        const auto [channel, row, column] = options.sources[(y % to * to + x % to) * output[1] + c];
                        return Estimate{inputs[0].at(n, channel, y / to * from + row, x / to * from + column)};
                    })};
                },
            .reads =
                [=](std::size_t, std::size_t, Index index) {
                    return Sliding{from, from, 0, 0, 1}.positions(index / to);
                }};
}

Case random_shuffle_case(const Shape& image, Index from, Index to, Index channels) {
    Random random("shuffle");
    const auto below = [&](Index limit) { return static_cast<std::int32_t>(random.integer(0, limit - 1)); };
    Shuffle2dOptions options{from, to};
    while (std::ssize(options.sources) < to * to * channels) {
        options.sources.push_back({below(image[1]), below(from), below(from)});
    }
    return shuffle_case(text("shuffle ", from, " to ", to), image, options);
}

Case concat_case(const Shape& channels, Index batch, Size2d size) {
    const Shape output{batch, std::reduce(channels.begin(), channels.end()), size.height, size.width};
    Case made{.name = text("concat ", channels.size(), " into ", shape_name(output)), .op = std::make_shared<Concat>()};
    for (const Index count : channels) {
        made.inputs.push_back(extreme_input({batch, count, size.height, size.width}));
    }
    made.oracle = [=](const std::vector<Array>& inputs, bool /*whole*/) {
        return std::vector{tabulate(output, [&](Index n, Index c, Index y, Index x) {
            const Array* image = inputs.data();
            for (; c >= image->shape[1]; ++image) {
                c -= image->shape[1];
            }
            return Estimate{image->at(n, c, y, x)};
        })};
    };
    made.reads = [](std::size_t, std::size_t, Index index) { return std::vector{index}; };
    return made;
}

} // namespace

std::vector<Case> spatial_cases() {
    std::vector<Case> cases = {
        shuffle_case("space to depth", {2, 3, 6, 70}, Shuffle2d::space_to_depth(3, 2).options()),
        shuffle_case("space to depth", {1, 16, 6, 9}, Shuffle2d::space_to_depth(16, 3).options()),
        random_shuffle_case({2, 48, 3, 9}, 1, 4, 3),
        random_shuffle_case({1, 20, 3, 33}, 1, 1, 17),
        random_shuffle_case({1, 5, 6, 24}, 2, 3, 8),
        concat_case({15, 5, 34, 42, 7, 9, 88, 233}, 1, {3, 5}),
        concat_case({16, 8, 32}, 2, {3, 33}),
        concat_case({3}, 33, {1, 2}),
        concat_case(Shape(64, 1), 1, {2, 5}),
        concat_case({4, 4}, 0, 3),
    };
    add_pools(cases);
    add_resamplings(cases);
    return cases;
}

std::vector<Case> large_spatial_cases() {
    return {
        pool_case({4, 64, 207, 209}, {}),
        pool_case({8, 512, 19, 19}, {PoolKind::max, 9, 1, 4}),
        pool_case({4, 96, 64, 64}, {PoolKind::average, 64, 1}),
        upsample_case({4, 128, 38, 39}, 2),
        shuffle_case("space to depth", {2, 3, 640, 642}, Shuffle2d::space_to_depth(3, 2).options()),
        concat_case({24, 40, 70}, 3, {127, 129}),
    };
}

std::vector<Case> huge_spatial_cases() {
    return {
        pool_case({66, 32, 1025, 1024}, {PoolKind::max, 3, 1, 1}),
        upsample_case({66, 32, 513, 512}, 2),
        shuffle_case("space to depth", {66, 32, 1026, 1024}, Shuffle2d::space_to_depth(32, 2).options()),
        concat_case({8, 24}, 66, {1025, 1024}),
    };
}

} // namespace convoy::cases
