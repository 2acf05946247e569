#include "graph/arithmetic.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <cmath>

namespace convoy::net {

double combined(BinaryKind kind, double a, double b) {
    switch (kind) {
    case BinaryKind::add: return a + b;
    case BinaryKind::subtract: return a - b;
    case BinaryKind::multiply: return a * b;
    case BinaryKind::divide: return a / b;
    case BinaryKind::minimum: return std::isnan(b) ? b : std::min(a, b);
    case BinaryKind::maximum: return std::isnan(b) ? b : std::max(a, b);
    case BinaryKind::prelu: break;
    }
    return a < 0 ? a * b : a;
}

std::int64_t combined(BinaryKind kind, std::int64_t a, std::int64_t b) {
    const auto left = static_cast<std::uint64_t>(a), right = static_cast<std::uint64_t>(b);
    switch (kind) {
    case BinaryKind::add: return static_cast<std::int64_t>(left + right);
    case BinaryKind::subtract: return static_cast<std::int64_t>(left - right);
    case BinaryKind::multiply: return static_cast<std::int64_t>(left * right);
    case BinaryKind::divide:
        require(b != 0, "it divides an integer by zero");
        return b == -1 ? static_cast<std::int64_t>(-left) : a / b;
    case BinaryKind::minimum: return std::min(a, b);
    case BinaryKind::maximum: return std::max(a, b);
    case BinaryKind::prelu: break;
    }
    return a < 0 ? static_cast<std::int64_t>(left * right) : a;
}

} // namespace convoy::net
