#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/reduce.hpp>
#include <convoy/ops/softmax.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace convoy::cases {
namespace {

constexpr float epsilon = 0.25F;

Estimate reduced(ReduceKind kind, const std::vector<double>& line, bool whole) {
    const auto count = static_cast<double>(line.size());
    double sum = 0, magnitude = 0, squares = 0, product = 1, least = infinity, most = -infinity;
    for (const double value : line) {
        sum += value;
        magnitude += std::abs(value);
        squares += value * value;
        product *= value;
        least = std::isnan(value) ? value : std::min(least, value);
        most = std::isnan(value) ? value : std::max(most, value);
    }
    // No value passes through more than three blocks.
    const double steps = std::min(count, 3.0 * Reduce::block) + 2;
    const double sum_error = whole ? 0 : steps * magnitude;
    const double root = std::sqrt(squares / count + epsilon);
    switch (kind) {
    case ReduceKind::sum: return {sum, sum_error};
    case ReduceKind::mean: return {sum / count, (sum_error + 2 * std::abs(sum)) / count};
    case ReduceKind::root_mean_square: return {root, (whole ? 4 : steps) * root};
    case ReduceKind::product: return {product, count * std::abs(product)};
    case ReduceKind::minimum: return {least};
    case ReduceKind::maximum: break;
    }
    return {most};
}

Case reduce_case(ReduceKind kind, const Shape& shape, const std::vector<std::size_t>& axes) {
    const std::array names = {"sum", "mean", "root mean square", "product", "minimum", "maximum"};
    Case made{.name = text(names[static_cast<int>(kind)], ' ', shape_name(shape), " along ",
                           to_string(Shape(axes.begin(), axes.end()))),
              .op = std::make_shared<Reduce>(ReduceOptions{kind, axes, epsilon}),
              .inputs = {extreme_input(shape)}};
    if (kind == ReduceKind::product) {
        // Near 1 and -1, so that a long product stays in range.
        made.inputs[0].fill = [](Random& random, bool whole) {
            const double size = whole ? 1 : random.real(0.95, 1.05);
            return random.chance(0.5) ? size : -size;
        };
    }
    made.oracle = [=](const std::vector<Array>& inputs, bool whole) {
        Expected expected{shape};
        for (const std::size_t axis : axes) {
            expected.shape[axis] = 1;
        }
        std::vector<std::vector<double>> lines(element_count(expected.shape));
        for (std::int64_t position = 0; position < std::ssize(inputs[0].values); ++position) {
            std::int64_t line = 0, stride = 1, rest = position;
            for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
                line += rest % shape[axis] % expected.shape[axis] * stride;
                stride *= expected.shape[axis];
            }
            lines[line].push_back(inputs[0].values[position]);
        }
        for (const std::vector<double>& line : lines) {
            expected.elements.push_back(reduced(kind, line, whole));
        }
        return std::vector{expected};
    };
    return made;
}

Case softmax_case(const Shape& shape, std::size_t axis) {
    Case made{.name = text("softmax ", shape_name(shape), " along ", axis),
              .op = std::make_shared<Softmax>(SoftmaxOptions{axis}),
              .inputs = {{shape}},
              .always_rounds = true};
    made.oracle = [=](const std::vector<Array>& inputs, bool /*whole*/) {
        const auto& values = inputs[0].values;
        const std::int64_t length = shape[axis];
        const std::int64_t step = element_count({shape.begin() + std::ptrdiff_t(axis) + 1, shape.end()});
        Expected expected{shape};
        for (std::int64_t position = 0; position < std::ssize(values); ++position) {
            const std::int64_t first = position - position / step % length * step;
            double sum = 0;
            for (std::int64_t index = 0; index < length; ++index) {
                sum += std::exp(values[first + index * step]);
            }
            // The additions, and above and below the line a difference of up to 6 and its exponential.
            const double share = std::exp(values[position]) / sum;
            expected.elements.push_back({share, static_cast<double>(length + 24) * share});
        }
        return std::vector{expected};
    };
    return made;
}

} // namespace

std::vector<Case> reduce_cases() {
    using enum ReduceKind;
    std::vector<Case> cases = {
        reduce_case(sum, {2, 66001}, {1}),
        reduce_case(root_mean_square, {1, 3, 150, 151}, {0, 1, 2, 3}),
        reduce_case(mean, {2, 3, 2, 4, 5}, {0, 2, 4}),
        reduce_case(sum, {256, 3}, {0}),
        reduce_case(mean, {3, 257}, {1}),
        reduce_case(mean, {4, 5}, {}),
        reduce_case(sum, {}, {}),
        reduce_case(sum, {3, 0, 2}, {1}),
        reduce_case(maximum, {0, 3, 2, 2}, {1}),
        softmax_case({2, 5, 3, 7}, 1),
        softmax_case({2, 33, 3, 5}, 1),
        softmax_case({1, 2, 9, 100}, 3),
        softmax_case({32, 3}, 0),
    };
    for (const ReduceKind kind : {sum, mean, root_mean_square, product, minimum, maximum}) {
        cases.push_back(reduce_case(kind, {2, 11, 3, 33}, {1}));
        cases.push_back(reduce_case(kind, {2, 5, 17, 19}, {2, 3}));
    }
    return cases;
}

std::vector<Case> large_reduce_cases() {
    return {
        reduce_case(ReduceKind::root_mean_square, {2, 64, 151, 153}, {2, 3}),
        reduce_case(ReduceKind::maximum, {2, 64, 151, 153}, {1}),
    };
}

std::vector<Case> huge_reduce_cases() {
    const Shape image{66, 32, 1025, 1024};
    return {reduce_case(ReduceKind::sum, image, {1}), softmax_case(image, 1)};
}

} // namespace convoy::cases
