#pragma once

#include <convoy/ops/activation.hpp>

namespace convoy::cuda {

/// The activations that a kernel has code for. Each one is inlined for every sum, so a kernel takes the smallest set
/// that it needs, and its plan declines the others. All but `exact` are for fast mode.
enum class ActivationSet {
    exact,      ///< Every kind, by the reference's formulas.
    rectifiers, ///< identity, relu and leaky_relu.
    quick,      ///< Also clip, swish and hard_swish, but leaky_relu only with a slope above 0 and up to 1.
    inlined,    ///< The rectifiers, clip, swish, hard_swish and mish.
    any,        ///< Those, and the other kinds by the reference's formulas.
};

inline bool has_activation(ActivationSet set, const Activation& activation) {
    switch (activation.kind) {
    case ActivationKind::identity:
    case ActivationKind::relu: return true;
    case ActivationKind::leaky_relu:
        return set != ActivationSet::quick || (activation.alpha > 0 && activation.alpha <= 1);
    case ActivationKind::clip:
    case ActivationKind::swish:
    case ActivationKind::hard_swish: return set != ActivationSet::rectifiers;
    case ActivationKind::mish: return set != ActivationSet::rectifiers && set != ActivationSet::quick;
    default: return set == ActivationSet::exact || set == ActivationSet::any;
    }
}

} // namespace convoy::cuda
