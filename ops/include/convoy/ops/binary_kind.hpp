#pragma once

#include <cstdint>

namespace convoy {

enum class BinaryKind : std::uint8_t {
    add,
    subtract,
    multiply,
    divide,
    minimum, ///< NaN wins, here and in `maximum`.
    maximum,
    prelu, ///< a, or a * b where a is below zero
};

} // namespace convoy
