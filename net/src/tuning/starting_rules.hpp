#pragma once

#include "control/coarse_layers.hpp"

#include <convoy/net/network.hpp>

namespace convoy::net {

/// Gives each layer its own multiple of the rule's common threshold, by its depth.
ChangeRule graded(ChangeRule rule, const Network& network);
/// There are none unless the model is a detector.
CoarseLayers coarse_layers_of(const Network& network);

} // namespace convoy::net
