#pragma once

#include <cstdint>
#include <cstring>

namespace convoy {

/// Storage for the 16-bit floating types. Conversions round to nearest, ties to even, and keep denormals.
struct Float16 {
    std::uint16_t bits;
};
struct BFloat16 {
    std::uint16_t bits;
};

namespace detail {
inline std::uint32_t bits_of(float value) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}
inline float float_from(std::uint32_t bits) {
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}
} // namespace detail

inline float to_float(BFloat16 value) { return detail::float_from(std::uint32_t{value.bits} << 16); }

inline float to_float(Float16 value) {
    const std::uint32_t sign = (value.bits & 0x8000U) << 16;
    const std::uint32_t magnitude = value.bits & 0x7fffU;
    if (magnitude >= 0x7c00U) {
        return detail::float_from(sign | 0x7f800000U | (magnitude << 13));
    }
    if (magnitude < 0x0400U) {
        return detail::float_from(sign | detail::bits_of(static_cast<float>(magnitude) * 0x1p-24F));
    }
    return detail::float_from(sign | ((magnitude << 13) + (112U << 23)));
}

inline BFloat16 to_bfloat16(float value) {
    const std::uint32_t bits = detail::bits_of(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U) {
        return {0x7fff};
    }
    return {static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16)};
}

inline Float16 to_float16(float value) {
    const std::uint32_t sign = (detail::bits_of(value) >> 16) & 0x8000U;
    const std::uint32_t magnitude = detail::bits_of(value) & 0x7fffffffU;
    std::uint32_t rounded = 0;
    if (magnitude > 0x7f800000U) {
        rounded = 0x7fffU;
    } else if (magnitude >= detail::bits_of(65520.0F)) {
        rounded = 0x7c00U;
    } else if (magnitude < detail::bits_of(0x1p-14F)) {
        // Next to 0.5 a float's last bit is worth 2^-24, so the addition rounds to a denormal half.
        rounded = detail::bits_of(detail::float_from(magnitude) + 0.5F) - detail::bits_of(0.5F);
    } else {
        rounded = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    return {static_cast<std::uint16_t>(sign | rounded)};
}

} // namespace convoy
