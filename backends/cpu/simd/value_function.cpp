#include "cpu/simd/value_function.hpp"

#include <convoy/ops/pointwise.hpp>

namespace convoy::cpu {

ValueFunction::ValueFunction(const Problem& problem) : last_(problem.inputs.size() - 1) {
    if (const auto* pointwise = dynamic_cast<const Pointwise*>(&problem.op)) {
        pointwise_ = pointwise->kind();
    } else if (const auto* binary = dynamic_cast<const Binary*>(&problem.op)) {
        kind_ = binary->kind();
        activation_ = binary->activation();
    } else if (const auto* activate = dynamic_cast<const Activate*>(&problem.op)) {
        activation_ = activate->activation();
    }
    if (problem.options.mode == Mode::fast) {
        quick_activation_ = arrays_.quick_activation(activation_.kind);
        activation_ = quick_activation_ != nullptr ? Activation() : activation_;
    }
}

void ValueFunction::apply(simd::Strip target, simd::StripSize size, const Operands& operands) const {
    if (pointwise_) {
        arrays_.pointwise({target, size, operands[0], operands[1], operands[last_], *pointwise_});
        return;
    }
    kernels_.map({target, size, operands[0], operands[1], kind_, activation_});
    const bool flat = target.stride == size.channels;
    for (std::int64_t row = 0; quick_activation_ != nullptr && row < (flat ? 1 : size.pixels); ++row) {
        quick_activation_(target[row], flat ? size.pixels * size.channels : size.channels);
    }
}

} // namespace convoy::cpu
