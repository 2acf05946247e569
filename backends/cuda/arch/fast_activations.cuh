#pragma once

// Fast mode's activations for sums that stay in registers. They are inline and have no branches, and the special
// function unit's results are within two units of the last place.

#include "reference/math/activate.hpp"

namespace convoy::cuda {

inline constexpr float log2_of_e = 1.4426950408889634F;

__device__ __forceinline__ float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ __forceinline__ float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ __forceinline__ float fast_swish(float x) { return x * fast_reciprocal(1 + fast_exp2(x * -log2_of_e)); }

__device__ __forceinline__ float fast_mish(float x) {
    const float power = fast_exp2(fminf(x * log2_of_e, 30));
    const float factor = power + 2;
    return x * (power * factor * fast_reciprocal(fmaf(power, factor, 2)));
}

template <int Count, class Function>
__device__ __forceinline__ void transform(float (&values)[Count], Function function) {
#pragma unroll
    for (float& x : values) {
        x = function(x);
    }
}

/// For identity, relu and leaky_relu.
template <int Count> __device__ __forceinline__ void rectify(float (&values)[Count], const Activation& activation) {
    if (activation.kind == ActivationKind::relu) {
        transform(values, [](float x) { return x < 0 ? 0 : x; });
    } else if (activation.kind == ActivationKind::leaky_relu) {
        transform(values, [alpha = activation.alpha](float x) { return x < 0 ? x * alpha : x; });
    }
}

/// For those, and for clip, hard_swish, swish and mish.
template <int Count>
__device__ __forceinline__ void activate_in_registers(float (&values)[Count], const Activation& activation) {
    using namespace portable::float_lanes;
    if (activation.kind == ActivationKind::mish) {
        transform(values, [](float x) { return fast_mish(x); });
    } else if (activation.kind == ActivationKind::swish) {
        transform(values, [](float x) { return fast_swish(x); });
    } else if (activation.kind == ActivationKind::hard_swish) {
        transform(values, [](float x) { return __saturatef(fmaf(x, 1.0F / 6, 0.5F)) * x; });
    } else if (activation.kind == ActivationKind::clip) {
        transform(values, [&](float x) { return at_most(at_least(x, activation.alpha), activation.beta); });
    } else {
        rectify(values, activation);
    }
}

} // namespace convoy::cuda
