#pragma once

#include "reference/math/scalar.hpp"

#include <convoy/ops/activation.hpp>

namespace convoy::portable {

#define CONVOY_LANES_FUNCTION CONVOY_PORTABLE

namespace scalar_lanes {
template <class Real> CONVOY_PORTABLE Real select(bool condition, Real yes, Real no) { return condition ? yes : no; }
template <class Real> CONVOY_PORTABLE Real divide(Real a, Real b) { return a / b; }
} // namespace scalar_lanes

namespace float_lanes {
using Lanes = float;
using scalar_lanes::divide, scalar_lanes::select, std::abs, std::ceil, std::floor, std::sqrt;
CONVOY_PORTABLE float splat(double value) { return static_cast<float>(value); }
CONVOY_PORTABLE float shifted_into_exponent(float x) { return bit_cast<float>(bit_cast<std::uint32_t>(x) << 23); }
CONVOY_PORTABLE float biased_exponent(float x) { return static_cast<float>(bit_cast<std::uint32_t>(x) >> 23); }
CONVOY_PORTABLE float mantissa(float x) {
    return bit_cast<float>((bit_cast<std::uint32_t>(x) & 0x7fffffU) | 0x3f800000U);
}
#include "reference/math/float_functions.inl"

#include "reference/math/activations.inl"
} // namespace float_lanes

namespace double_lanes {
using Lanes = double;
using scalar_lanes::divide, scalar_lanes::select, std::abs, std::ceil, std::floor, std::sqrt;
using std::erf, std::exp, std::expm1, std::log, std::log1p;
CONVOY_PORTABLE double splat(double value) { return value; }
#include "reference/math/activations.inl"
} // namespace double_lanes

#undef CONVOY_LANES_FUNCTION

#ifdef __CUDACC__
#define CONVOY_OUTLINED static __host__ __device__ __noinline__ __attribute__((unused))
#else
#define CONVOY_OUTLINED inline
#endif

/// Out of line, so that a kernel holds one copy of the long formulas and not one for each accumulator.
CONVOY_OUTLINED float activated(float value, Activation activation) {
    float values[] = {value};
    float_lanes::activate(values, activation);
    return values[0];
}

CONVOY_OUTLINED double activated(double value, Activation activation) {
    double values[] = {value};
    double_lanes::activate(values, activation);
    return values[0];
}

#undef CONVOY_OUTLINED

template <class Real, int Count> CONVOY_PORTABLE void activate(Real (&values)[Count], const Activation& activation) {
    if (activation.kind == ActivationKind::relu) {
        CONVOY_UNROLL
        for (Real& x : values) {
            x = x < 0 ? Real{0} : x;
        }
    } else if (activation.kind == ActivationKind::leaky_relu) {
        CONVOY_UNROLL
        for (Real& x : values) {
            x = x < 0 ? x * activation.alpha : x;
        }
    } else if (activation.kind != ActivationKind::identity) {
        CONVOY_UNROLL
        for (Real& x : values) {
            x = activated(x, activation);
        }
    }
}

} // namespace convoy::portable
