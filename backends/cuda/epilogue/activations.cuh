#pragma once

// What follows a convolution's sums: the activation, the residual and the residual's activation. The bias is not added
// here, since every main loop starts its sums from it.

#include "cuda/arch/float_math.cuh"
#include "cuda/epilogue/activation_set.hpp"
#include "reference/math/activate.hpp"

namespace convoy::cuda {

inline constexpr float log2_of_e = 1.4426950408889634F;

__device__ __forceinline__ float fast_swish(float x) { return x * fast_reciprocal(1 + fast_exp2(x * -log2_of_e)); }

__device__ __forceinline__ float fast_mish(float x) {
    const float power = fast_exp2(fminf(x * log2_of_e, 30));
    const float factor = power + 2;
    return x * (power * factor * fast_reciprocal(fmaf(power, factor, 2)));
}

template <ActivationSet Set, int Count>
__device__ __forceinline__ void apply_activation(float (&values)[Count], const Activation& activation) {
    const auto apply = [&](auto function) {
#pragma unroll
        for (float& x : values) {
            x = function(x);
        }
    };
    const ActivationKind kind = activation.kind;
    constexpr bool is_quick = Set == ActivationSet::quick;
    if constexpr (Set == ActivationSet::exact) {
        activate(values, activation);
    } else if (!is_quick && kind == ActivationKind::relu) {
        apply([](float x) { return larger_or_nan(x, 0); });
    } else if (kind == ActivationKind::leaky_relu) {
        apply([slope = activation.alpha](float x) { return is_quick ? fmaxf(x, x * slope) : x < 0 ? x * slope : x; });
    } else if (Set >= ActivationSet::quick && (kind == ActivationKind::relu || kind == ActivationKind::clip)) {
        // The quick set runs relu as a clip. A branch of its own makes the separable kernel spill registers.
        const bool clips = kind == ActivationKind::clip;
        apply([low = clips ? activation.alpha : 0, high = clips ? activation.beta : INFINITY](float x) {
            return smaller_or_nan(larger_or_nan(x, low), high);
        });
    } else if (Set >= ActivationSet::quick && kind == ActivationKind::swish) {
        apply([](float x) { return fast_swish(x); });
    } else if (Set >= ActivationSet::quick && kind == ActivationKind::hard_swish) {
        apply([](float x) { return __saturatef(fmaf(x, 1.0F / 6, 0.5F)) * x; });
    } else if (Set >= ActivationSet::inlined && kind == ActivationKind::mish) {
        apply([](float x) { return fast_mish(x); });
    } else if constexpr (Set == ActivationSet::any) {
        activate(values, activation);
    }
}

/// `ConvEpilogue::apply` for sums in any arrangement. `layer` has that struct's three members, and `load_residual()`
/// returns the residual's values, indexed like the sums.
template <ActivationSet Set, ActivationSet ResidualSet, int Count, class Layer, class LoadResidual>
__device__ __forceinline__ void apply_epilogue(float (&sums)[Count], const Layer& layer, LoadResidual load_residual) {
    apply_activation<Set>(sums, layer.activation);
    if (layer.residual.data != nullptr) {
        const auto residual = load_residual();
#pragma unroll
        for (int i = 0; i < Count; ++i) {
            sums[i] += residual[i];
        }
        apply_activation<ResidualSet>(sums, layer.residual_activation);
    }
}

} // namespace convoy::cuda
