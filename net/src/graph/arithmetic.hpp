#pragma once

#include <convoy/ops/binary_kind.hpp>

#include <cstdint>

/// `Binary` on single numbers, for folding constants and for probing a graph.
namespace convoy::net {

double combined(BinaryKind kind, double a, double b);
/// Overflow wraps. Throws on a division by zero.
std::int64_t combined(BinaryKind kind, std::int64_t a, std::int64_t b);

} // namespace convoy::net
