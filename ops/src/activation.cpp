#include "activation_checks.hpp"

#include <convoy/core/error.hpp>

#include <array>

namespace convoy {

const char* name_of(ActivationKind kind) {
    static constexpr std::array names = {
        "identity", "relu",  "leaky_relu", "clip", "affine",     "ramp",    "hard_sigmoid", "hard_swish", "hard_mish",
        "abs",      "floor", "ceil",       "sqrt", "reciprocal", "sigmoid", "tanh",         "swish",      "mish",
        "softplus", "elu",   "selu",       "gelu", "gelu_tanh",  "erf",     "exp",          "log"};
    static_assert(names.size() == static_cast<std::size_t>(ActivationKind::log) + 1);
    return names.at(static_cast<std::size_t>(kind));
}

void require_reproducible(std::string_view op, const Activation& activation, DType dtype, const PlanOptions& options) {
    if (options.mode == Mode::exact && dtype == DType::float64 && activation.is_transcendental()) {
        fail(ErrorKind::unsupported, op, ": ", name_of(activation.kind), " has no exact mode in float64");
    }
}

} // namespace convoy
