// The ops that work value by value, and those that serve the change rule.

#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/detect_changes.hpp>
#include <convoy/ops/elementwise.hpp>
#include <convoy/ops/pointwise.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace convoy::cases {
namespace {

using Index = std::int64_t;

constexpr std::array floating_types = {DType::float32, DType::float16, DType::bfloat16, DType::float64};

/// The element that a broadcast to `output` puts at that position.
double broadcast_at(const Array& input, const Shape& output, Index position) {
    Index offset = 0;
    Index stride = 1;
    for (std::size_t back = 1; back <= input.shape.size(); ++back) {
        const Index size = input.shape[input.shape.size() - back];
        offset += position % output[output.size() - back] % size * stride;
        position /= output[output.size() - back];
        stride *= size;
    }
    return input.values[offset];
}

/// `formula` takes a value of the first input and one of the last.
Case pointwise_case(std::string name, std::shared_ptr<const Op> op, const std::vector<Shape>& shapes,
                    const Shape& output, const std::function<Estimate(double, double)>& formula) {
    Case made{.name = std::move(name), .op = std::move(op)};
    std::ranges::transform(shapes, std::back_inserter(made.inputs), extreme_input);
    made.oracle = [=](const std::vector<Array>& inputs, bool /*whole*/) {
        Expected expected{output};
        for (Index position = 0, count = element_count(output); position < count; ++position) {
            expected.elements.push_back(
                formula(broadcast_at(inputs.front(), output, position), broadcast_at(inputs.back(), output, position)));
        }
        return std::vector{expected};
    };
    if (output.size() == 4) {
        made.reads = [=](std::size_t input, std::size_t axis, Index index) {
            return std::vector{index % shapes[input][2 + axis]};
        };
    }
    return made;
}

Estimate combined(BinaryKind kind, double a, double b) {
    const auto rounded = [](double result) { return Estimate{result, rounding_of(result)}; };
    switch (kind) {
    case BinaryKind::add: return rounded(a + b);
    case BinaryKind::subtract: return rounded(a - b);
    case BinaryKind::multiply: return rounded(a * b);
    case BinaryKind::divide: return {a / b, 2 * std::abs(a / b)};
    case BinaryKind::minimum: return {std::isnan(b) ? b : std::min(a, b)};
    case BinaryKind::maximum: return {std::isnan(b) ? b : std::max(a, b)};
    case BinaryKind::prelu: break;
    }
    return a < 0 ? rounded(a * b) : Estimate{a};
}

Case binary_case(BinaryKind kind, const Shape& a, const Shape& b, const Shape& output, Activation activation = {}) {
    const std::array names = {"add", "subtract", "multiply", "divide", "minimum", "maximum", "prelu"};
    return pointwise_case(
        text(names[static_cast<int>(kind)], ' ', shape_name(a), " and ", shape_name(b), ' ', name_of(activation.kind)),
        std::make_shared<Binary>(kind, activation), {a, b}, output,
        [=](double left, double right) { return activated(combined(kind, left, right), activation); });
}

Case activate_case(const Activation& activation, const Shape& shape) {
    return pointwise_case(text(name_of(activation.kind), ' ', shape_name(shape)),
                          std::make_shared<Activate>(activation), {shape}, shape,
                          [=](double x, double) { return activated({x}, activation); });
}

/// Every magnitude that a float has, the stretches in which curves bend or overflow, and the special values.
double anywhere(Random& random, bool /*whole*/) {
    switch (random.integer(0, 7)) {
    case 0: return random.pick<double>({0.0, -0.0, infinity, -infinity, not_a_number, 1, -1, -2, 3, -3, 65504, 65520});
    case 1:
    case 2: {
        const double fraction = random.real(-1, 1);
        return std::ldexp(fraction, static_cast<int>(random.integer(-149, 126)));
    }
    case 3: return random.real(-110, 110);
    case 4: return random.real(-20, 20);
    case 5: return random.real(-6, 6);
    default: return random.real(-2, 2);
    }
}

Case over_whole_range(Case made) {
    made.inputs[0].fill = anywhere;
    made.data = {Data::reals};
    made.thorough = true;
    return made;
}

Case converting_case(const std::string& what, std::shared_ptr<const Op> op, const Shape& shape,
                     std::optional<DType> dtype) {
    Case made = pointwise_case(text(what, ' ', shape_name(shape), dtype ? text(" to ", *dtype) : ""), std::move(op),
                               {shape}, shape, [](double x, double) { return Estimate{x}; });
    made.output_dtype = dtype;
    return made;
}

Case copy_case(const Shape& shape, std::optional<DType> dtype = {}) {
    return converting_case("copy", std::make_shared<Copy>(), shape, dtype);
}

Case detect_case(const Shape& shape, Index radius, std::optional<DType> dtype = {}) {
    Case made = converting_case(text("detect radius ", radius),
                                std::make_shared<DetectChanges>(DetectChangesOptions{radius}), shape, dtype);
    made.reads = [=](std::size_t, std::size_t, Index index) {
        return Sliding{2 * radius + 1, 1, radius, radius, 1}.positions(index);
    };
    made.finds_changes = true;
    return made;
}

void add_binaries(std::vector<Case>& cases) {
    using enum BinaryKind;
    const Shape image{2, 11, 3, 33};
    const Shape aligned{2, 16, 3, 7};
    for (const BinaryKind kind : {add, subtract, multiply, divide, minimum, maximum, prelu}) {
        cases.push_back(binary_case(kind, image, image, image));
        cases.push_back(binary_case(kind, aligned, {1, 16, 1, 1}, aligned));
    }
    cases.push_back(binary_case(add, aligned, aligned, aligned, ActivationKind::relu));
    cases.push_back(binary_case(add, {1, 272, 2, 3}, {1, 272, 2, 3}, {1, 272, 2, 3}, ActivationKind::mish));
    cases.push_back(binary_case(multiply, aligned, {2, 16, 1, 1}, aligned));
    cases.push_back(binary_case(multiply, {2, 1, 3, 33}, image, image));
    cases.push_back(binary_case(subtract, {2, 11, 3, 1}, {2, 11, 1, 33}, image));
    cases.push_back(binary_case(subtract, {11, 1, 1}, image, image));
    cases.push_back(binary_case(divide, image, {}, image));
    cases.push_back(binary_case(subtract, image, {33}, image));
    cases.push_back(binary_case(add, {}, {}, {}));
    cases.push_back(binary_case(add, {1025}, {1025}, {1025}));
    cases.push_back(binary_case(subtract, {7, 1}, {9}, {7, 9}));
    cases.push_back(binary_case(multiply, {2, 1, 5}, {3, 1}, {2, 3, 5}));
    cases.push_back(binary_case(subtract, {2, 3, 1, 4, 5}, {3, 2, 1, 5}, {2, 3, 2, 4, 5}));
    cases.push_back(binary_case(add, {2, 1, 2, 1, 2, 1, 2, 3}, {3, 1, 2, 1, 3, 1, 1}, {2, 3, 2, 2, 2, 3, 2, 3}));
    cases.push_back(binary_case(add, {0, 3, 2, 2}, {3, 1, 1}, {0, 3, 2, 2}));
}

/// The logarithm's error is multiplied by the exponent.
Estimate power_of(double a, double b) {
    const double result = std::pow(a, b);
    const double growth = std::abs(b * std::log(std::abs(a)));
    return {result, std::isfinite(growth) && std::isfinite(result) ? (4 + 4 * growth) * std::abs(result) : 0};
}

Case select_case(const std::vector<Shape>& shapes, const Shape& output) {
    Case made = pointwise_case(text("select by ", shape_name(shapes[0])),
                               std::make_shared<Pointwise>(PointwiseKind::select), shapes, output, {});
    made.inputs[0].fill = [](Random& random, bool /*whole*/) { return double(random.integer(-1, 1)); };
    made.oracle = [=](const std::vector<Array>& inputs, bool /*whole*/) {
        Expected expected{output};
        for (Index position = 0, count = element_count(output); position < count; ++position) {
            const Array& chosen = inputs[broadcast_at(inputs[0], output, position) != 0 ? 1 : 2];
            expected.elements.push_back({broadcast_at(chosen, output, position)});
        }
        return std::vector{expected};
    };
    return made;
}

void add_rare_functions(std::vector<Case>& cases) {
    const Shape image{2, 11, 3, 33};
    const auto add = [&](const char* name, PointwiseKind kind, const std::function<Estimate(double, double)>& formula) {
        const auto op = std::make_shared<Pointwise>(kind);
        cases.push_back(pointwise_case(text(name, " of images"), op, {image, image}, image, formula));
        cases.push_back(pointwise_case(text(name, " by channel"), op, {image, {11, 1, 1}}, image, formula));
        cases.push_back(pointwise_case(text(name, " of rank 3"), op, {{7, 1, 9}, {5, 1}}, {7, 5, 9}, formula));
    };
    add("power", PointwiseKind::power, power_of);
    add("equal", PointwiseKind::equal, [](double a, double b) { return Estimate{double(a == b)}; });
    add("less", PointwiseKind::less, [](double a, double b) { return Estimate{double(a < b)}; });
    add("less or equal", PointwiseKind::less_or_equal, [](double a, double b) { return Estimate{double(a <= b)}; });
    cases.push_back(select_case({image, image, image}, image));
    cases.push_back(select_case({{2, 1, 3, 33}, {}, image}, image));
    cases.push_back(select_case({{5, 1}, {3, 1, 7}, {7}}, {3, 5, 7}));
}

} // namespace

std::vector<Case> pointwise_cases() {
    std::vector<Case> cases = {
        activate_case(ActivationKind::swish, {37, 24, 1, 3}),
        activate_case(ActivationKind::sigmoid, {3, 85, 7}),
        copy_case({2, 3, 5, 65}),
        copy_case({1, 72, 5, 13}),
        copy_case({2, 3, 4, 5, 6}, DType::float32),
        copy_case({}),
        copy_case({2, 85, 70}),
        detect_case({3, 3, 9, 70}, 0),
        detect_case({1, 7, 12, 64}, 0),
        detect_case({2, 3, 17, 97}, 3),
        detect_case({1, 1, 5, 140}, 33),
        detect_case({2, 40, 6, 31}, 1),
        detect_case({37, 8, 1, 1}, 2),
        detect_case({0, 3, 4, 4}, 1),
    };
    for (const DType dtype : floating_types) {
        cases.push_back(over_whole_range(copy_case({1, 19, 3, 33}, dtype)));
        cases.push_back(detect_case({2, 3, 8, 33}, 1, dtype));
    }
    for (const Activation& activation : all_activations()) {
        cases.push_back(over_whole_range(activate_case(activation, {1, 20, 3, 33})));
    }
    add_binaries(cases);
    add_rare_functions(cases);
    return cases;
}

std::vector<Case> large_pointwise_cases() {
    const Shape image{4, 64, 151, 153};
    return {
        binary_case(BinaryKind::add, image, image, image, ActivationKind::relu),
        binary_case(BinaryKind::multiply, image, {4, 64, 1, 1}, image),
        activate_case({ActivationKind::leaky_relu, 0.125F}, {3, 255, 5777}),
        copy_case({4, 255, 76, 77}, DType::float32),
        detect_case({1, 7, 1080, 1920}, 0),
        detect_case({3, 3, 576, 770}, 3, DType::float16),
    };
}

std::vector<Case> huge_pointwise_cases() {
    const Shape image{66, 32, 1025, 1024};
    return {
        binary_case(BinaryKind::multiply, image, {66, 32, 1, 1}, image),
        activate_case({ActivationKind::leaky_relu, 0.125F}, image),
        copy_case(image),
        detect_case(image, 0),
    };
}

} // namespace convoy::cases
