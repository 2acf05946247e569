#pragma once

#include <convoy/core/plan.hpp>

#include <span>

namespace convoy::portable {

/// False only if no byte belongs to both, as with two slices of one image's channels. It is for backends that have
/// addresses.
bool may_overlap(const Tensor& a, const Tensor& b);

/// For each call, the earlier ones that must end before it begins: one of the two writes what the other reads or
/// writes. Those that follow from others are left out, and the latest comes first. Scratch does not count.
std::vector<std::vector<std::size_t>> find_dependencies(std::span<const Call> calls);

} // namespace convoy::portable
