#include "ops/table/case.hpp"

#include <algorithm>
#include <array>

namespace convoy::cases {

Fill uniform(double limit, std::int64_t whole_limit) {
    return [=](Random& random, bool whole) {
        return whole ? static_cast<double>(random.integer(-whole_limit, whole_limit)) : random.real(-limit, limit);
    };
}

CaseInput extreme_input(Shape shape) {
    return {.shape = std::move(shape), .specials = {infinity, -infinity, -0.0, -0.0, not_a_number}};
}

const std::vector<Activation>& all_activations() {
    static const std::vector<Activation> all = [] {
        using enum ActivationKind;
        const std::vector<Activation> with_parameters = {
            {leaky_relu, 0.1F},         {clip, -0.5F, 6}, {affine, 0.75F, -1.5F},        {ramp, 0.1F},
            {hard_sigmoid, 0.2F, 0.5F}, {elu, 0.8F},      {selu, 1.6732632F, 1.0507010F}};
        std::vector<Activation> activations;
        for (int kind = 0; kind <= static_cast<int>(log); ++kind) {
            activations.emplace_back(static_cast<ActivationKind>(kind));
        }
        for (const Activation& activation : with_parameters) {
            activations[static_cast<std::size_t>(activation.kind)] = activation;
        }
        return activations;
    }();
    return all;
}

bool has_bounded_slope(const Activation& activation) {
    using enum ActivationKind;
    return std::ranges::count(std::array{floor, ceil, sqrt, reciprocal, exp, log}, activation.kind) == 0;
}

std::string shape_name(const Shape& shape) {
    std::string name;
    for (const std::int64_t size : shape) {
        name += (name.empty() ? "" : "x") + std::to_string(size);
    }
    return name.empty() ? "scalar" : name;
}

} // namespace convoy::cases
