#include "ops/table/case.hpp"

#include <convoy/core/error.hpp>
#include <convoy/ops/norms.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::cases {
namespace {

using Index = std::int64_t;

/// Of the values that are normalised together.
struct Statistics {
    Statistics(const std::vector<double>& line, double epsilon, bool subtracts_mean) {
        const auto count = static_cast<double>(line.size());
        double squares = 0;
        for (const double value : line) {
            mean += subtracts_mean ? value / count : 0;
            magnitude += subtracts_mean ? std::abs(value) / count : 0;
        }
        for (const double value : line) {
            squares += (value - mean) * (value - mean);
        }
        scale = 1 / std::sqrt(squares / count + epsilon);
    }

    /// No sum has more than `steps` additions in a row. The mean's error moves both the difference and the scale.
    Estimate normalised(double value, double gain, double bias, double steps) const {
        const double unit = (value - mean) * scale, result = unit * gain + bias;
        const double of_mean = (steps + 2) * magnitude * scale * (1 + std::abs(unit));
        return {result, std::abs(gain) * (of_mean + (steps + 8) * std::abs(unit)) + std::abs(result)};
    }

    double mean = 0, magnitude = 0, scale = 0;
};

Case norm_case(const std::string& name, std::shared_ptr<const Op> op, const Shape& image,
               const Activation& activation) {
    const CaseInput list{.shape = {image[1]}, .role = Role::bias};
    return {.name = text(name, ' ', shape_name(image), activation.is_identity() ? "" : " ",
                         activation.is_identity() ? "" : name_of(activation.kind)),
            .op = std::move(op),
            .inputs = {{image}, list, list},
            .always_rounds = true};
}

Case layer_case(const Shape& image, const LayerNormOptions& options = {}) {
    Case made = norm_case(options.subtracts_mean ? "layer norm" : "RMS norm", std::make_shared<LayerNorm>(options),
                          image, options.activation);
    made.reads = [](std::size_t, std::size_t, Index output) { return std::vector{output}; };
    made.oracle = [=](const std::vector<Array>& inputs, bool /*whole*/) {
        std::vector<Statistics> pixels;
        for (Index pixel = 0, plane = image[2] * image[3]; pixel < image[0] * plane; ++pixel) {
            std::vector<double> line(image[1]);
            for (Index c = 0; c < image[1]; ++c) {
                line[c] = inputs[0].values[(pixel / plane * image[1] + c) * plane + pixel % plane];
            }
            pixels.emplace_back(line, options.epsilon, options.subtracts_mean);
        }
        const double steps = static_cast<double>(image[1]) / 4 + 32;
        return std::vector{tabulate(image, [&](Index n, Index c, Index y, Index x) {
            const Statistics& own = pixels[(n * image[2] + y) * image[3] + x];
            return activated(own.normalised(inputs[0].at(n, c, y, x), inputs[1].values[c], inputs[2].values[c], steps),
                             options.activation);
        })};
    };
    return made;
}

Case group_case(const Shape& image, const GroupNormOptions& options) {
    Case made = norm_case(text("norm of ", options.groups, " groups"), std::make_shared<GroupNorm>(options), image,
                          options.activation);
    made.oracle = [=](const std::vector<Array>& inputs, bool /*whole*/) {
        const Index members = image[1] / options.groups, plane = image[2] * image[3];
        std::vector<Statistics> groups;
        for (auto first = inputs[0].values.begin(); first != inputs[0].values.end(); first += members * plane) {
            groups.emplace_back(std::vector(first, first + members * plane), options.epsilon, true);
        }
        const std::int64_t blocks = plane / GroupNorm::block;
        const auto steps = static_cast<double>(std::min(plane, GroupNorm::block) + blocks + members);
        return std::vector{tabulate(image, [&](Index n, Index c, Index y, Index x) {
            const Statistics& own = groups[n * options.groups + c / members];
            return activated(
                own.normalised(inputs[0].at(n, c, y, x), inputs[1].values[c], inputs[2].values[c], steps + 4),
                options.activation);
        })};
    };
    return made;
}

Case with_values(Case made, const char* name, double centre, double spread) {
    made.name += name;
    made.inputs[0].fill = [=](Random& random, bool /*whole*/) { return centre + random.real(-spread, spread); };
    made.data = {Data::reals};
    return made;
}

} // namespace

std::vector<Case> norm_cases() {
    using enum ActivationKind;
    std::vector<Case> cases = {
        layer_case({1, 96, 1, 257}),
        layer_case({2, 40, 5, 35}, {.epsilon = 0.25F, .activation = gelu}),
        layer_case({3, 7, 9, 1}, {.activation = relu}),
        layer_case({2, 33, 4, 37}, {.subtracts_mean = false}),
        layer_case({1, 384, 2, 9}, {.subtracts_mean = false, .activation = swish}),
        layer_case({0, 8, 2, 2}),
        group_case({2, 16, 16, 16}, {.groups = 16, .activation = relu}),
        group_case({1, 5, 1, 257}, {.groups = 5}),
        group_case({2, 24, 19, 35}, {.groups = 4, .activation = swish}),
        group_case({3, 21, 7, 5}, {.groups = 7, .epsilon = 0.25F, .activation = {leaky_relu, 0.2F}}),
        group_case({1, 117, 6, 7}, {.groups = 1}),
        group_case({1, 2, 97, 101}, {.groups = 2}),
        group_case({2, 40, 33, 35}, {.groups = 1}),
        group_case({2, 64, 1, 1}, {.groups = 8}),
        group_case({1, 8, 300, 1}, {.groups = 2}),
        group_case({1, 3, 1, 1}, {.groups = 3}),
        group_case({0, 8, 2, 2}, {.groups = 2}),
        // A mean of squares less a squared mean would cancel, and float16 would overflow at the squares.
        with_values(layer_case({1, 24, 3, 5}), " far from zero", 1000, 1),
        with_values(group_case({1, 4, 3, 5}, {.groups = 2}), " far from zero", 1000, 1),
        with_values(layer_case({1, 24, 3, 5}), " of large values", 0, 60000),
        with_values(group_case({1, 4, 3, 5}, {.groups = 2}), " of large values", 0, 60000),
    };
    for (const Index channels : {1, 3, 8, 16, 17, 32, 56, 100, 200, 768, 1100}) {
        cases.push_back(layer_case({2, channels, 2, channels > 100 ? 5 : 34}));
    }
    return cases;
}

/// They are compared bit for bit, so these are the norms whose sums of whole numbers are exact in any order.
std::vector<Case> large_norm_cases() {
    return {
        layer_case({16, 64, 56, 56}),
        layer_case({1, 32, 481, 643}),
        layer_case({16, 96, 56, 56}, {.subtracts_mean = false}),
        layer_case({16, 384, 1, 1370}, {.subtracts_mean = false}),
    };
}

std::vector<Case> huge_norm_cases() {
    const Shape image{66, 32, 1025, 1024};
    return {layer_case(image), group_case(image, {.groups = 4})};
}

} // namespace convoy::cases
