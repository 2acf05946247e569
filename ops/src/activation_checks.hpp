#pragma once

#include <convoy/core/op.hpp>
#include <convoy/ops/activation.hpp>

namespace convoy {

/// Float64 takes its transcendental functions from each platform, so their bits differ between backends.
void require_reproducible(std::string_view op, const Activation& activation, DType dtype, const PlanOptions& options);

} // namespace convoy
