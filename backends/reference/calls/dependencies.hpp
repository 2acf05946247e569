#pragma once

#include <convoy/core/plan.hpp>

#include <span>

namespace convoy::portable {

/// For each call, the earlier ones that must end before it begins: one of the two writes what the other reads or
/// writes. Those that follow from others are left out, and the latest comes first. Calls may share their scratch,
/// so each branch needs its own.
std::vector<std::vector<std::size_t>> find_dependencies(std::span<const Call> calls);

} // namespace convoy::portable
