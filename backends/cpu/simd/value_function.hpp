#pragma once

#include "cpu/simd/array_work.hpp"

#include <convoy/core/device.hpp>

namespace convoy::cpu {

/// What `Binary`, `Activate`, `Copy` or `Pointwise` does to values, for the plans that bring them.
class ValueFunction {
public:
    using Operands = std::array<simd::MapOperand, 3>;

    explicit ValueFunction(const Problem& problem);

    void apply(simd::Strip target, simd::StripSize size, const Operands& operands) const;

private:
    const simd::Kernels& kernels_ = *simd::kernels();
    const simd::ArrayKernels& arrays_ = *simd::array_kernels();
    std::optional<PointwiseKind> pointwise_;
    std::size_t last_;
    BinaryKind kind_ = BinaryKind::add;
    Activation activation_;
    simd::QuickActivation quick_activation_ = nullptr; ///< In place of `activation_`.
};

} // namespace convoy::cpu
