#pragma once

#include <cstdint>

namespace convoy {

enum class ActivationKind : std::uint8_t {
    identity,
    relu,
    leaky_relu,   ///< alpha * x below zero
    clip,         ///< to [alpha, beta]
    affine,       ///< alpha * x + beta
    ramp,         ///< relu(x) + alpha * x
    hard_sigmoid, ///< alpha * x + beta, clipped to [0, 1]
    hard_swish,   ///< x times (x / 6 + 1 / 2, clipped to [0, 1])
    hard_mish,    ///< x times (x / 2 + 1, clipped to [0, 1])
    abs,
    floor,
    ceil,
    sqrt,
    reciprocal,
    // The transcendental kinds follow.
    sigmoid,
    tanh,
    swish,
    mish,
    softplus,
    elu,       ///< alpha * (exp(x) - 1) below zero
    selu,      ///< beta * elu(x)
    gelu,      ///< by erf
    gelu_tanh, ///< by the tanh approximation
    erf,
    exp,
    log,
};

/// A function of one value. Each kind passes NaN on.
struct Activation {
    constexpr Activation(ActivationKind function = ActivationKind::identity, float first = 0, float second = 0)
        : kind(function), alpha(first), beta(second) {}

    constexpr bool is_identity() const { return kind == ActivationKind::identity; }
    constexpr bool is_transcendental() const { return kind >= ActivationKind::sigmoid; }

    ActivationKind kind;
    float alpha;
    float beta;
};

const char* name_of(ActivationKind kind);

} // namespace convoy
