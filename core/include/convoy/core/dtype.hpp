#pragma once

#include <cstdint>
#include <iosfwd>

namespace convoy {

/// Ops compute on the floating types. The integer types hold scratch, change masks and counters.
enum class DType : std::uint8_t { float32, float16, bfloat16, float64, uint8, uint32, int64 };

constexpr std::int64_t size_of(DType dtype) {
    switch (dtype) {
    case DType::uint8: return 1;
    case DType::float16:
    case DType::bfloat16: return 2;
    case DType::float32:
    case DType::uint32: return 4;
    case DType::float64:
    case DType::int64: break;
    }
    return 8;
}

constexpr bool is_floating(DType dtype) {
    return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16 || dtype == DType::float64;
}

const char* name_of(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

} // namespace convoy
