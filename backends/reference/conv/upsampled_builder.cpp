#include "reference/conv/upsampled_builder.hpp"

#include <convoy/ops/upsampled_conv2d.hpp>

namespace convoy::portable {

Problem as_convolution(const Problem& problem) {
    const auto* op = dynamic_cast<const UpsampledConv2d*>(&problem.op);
    if (op == nullptr) {
        return problem;
    }
    return {op->convolution(), op->upsampled(problem.inputs), problem.constants, problem.outputs, problem.options};
}

std::vector<Upsampling> upsampling_of(const Problem& problem) {
    const auto* op = dynamic_cast<const UpsampledConv2d*>(&problem.op);
    if (op == nullptr) {
        return std::vector<Upsampling>(problem.as<Conv2d>().operands().images);
    }
    std::vector<Upsampling> factors;
    for (const auto [height, width] : op->factors()) {
        factors.push_back({static_cast<std::int32_t>(height), static_cast<std::int32_t>(width)});
    }
    return factors;
}

} // namespace convoy::portable
