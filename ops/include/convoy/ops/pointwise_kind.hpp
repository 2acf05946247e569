#pragma once

#include <cstdint>

namespace convoy {

/// A comparison gives 1 or 0, and 0 when either side is NaN.
enum class PointwiseKind : std::uint8_t {
    power, ///< `exp(b * log(abs(a)))`, with the signs and special cases of C's pow
    equal,
    less,
    less_or_equal,
    select, ///< Of three inputs: b where a is not zero, and c elsewhere.
};

/// Whether the result is 1 or 0, for true or false.
constexpr bool is_comparison(PointwiseKind kind) {
    return kind == PointwiseKind::equal || kind == PointwiseKind::less || kind == PointwiseKind::less_or_equal;
}

} // namespace convoy
