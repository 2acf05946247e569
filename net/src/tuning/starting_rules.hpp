#pragma once

#include <convoy/net/change_rule.hpp>
#include <convoy/net/network.hpp>

namespace convoy::net {

/// Gives each layer its own multiple of the rule's common threshold, by its depth.
ChangeRule graded(ChangeRule rule, const Network& network);

} // namespace convoy::net
