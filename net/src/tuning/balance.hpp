#pragma once

#include "tuning/evaluator.hpp"

namespace convoy::net {

/// Moves thresholds from layers where they save little for their error to those where they save much, and chooses the
/// level and the radius likewise. It spends up to about `budget` dense frames, where a frame of `rule` takes `cost`,
/// and leaves the overall accuracy about as it is.
ChangeRule balance(const Network& network, Evaluator& evaluator, ChangeRule rule, double cost, double budget);

} // namespace convoy::net
