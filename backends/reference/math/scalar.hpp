#pragma once

// Code under reference/ that is marked CONVOY_PORTABLE compiles for the host and for CUDA, and gives the same bits on
// both: contraction is off, so only an explicit fma fuses.

#include <convoy/core/dtype.hpp>
#include <convoy/core/half.hpp>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define CONVOY_PORTABLE __host__ __device__ __forceinline__
#else
#define CONVOY_PORTABLE inline
#endif

#ifdef __CUDA_ARCH__
#define CONVOY_UNROLL _Pragma("unroll")
#else
#define CONVOY_UNROLL
#endif

namespace convoy::portable {

template <class To, class From> CONVOY_PORTABLE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class Integer> CONVOY_PORTABLE constexpr Integer divide_up(Integer value, Integer divisor) {
    return (value + divisor - 1) / divisor;
}
template <class Integer> CONVOY_PORTABLE constexpr Integer round_up(Integer value, Integer multiple) {
    return divide_up(value, multiple) * multiple;
}
template <class T> CONVOY_PORTABLE constexpr T smaller(T a, T b) { return b < a ? b : a; }
template <class T> CONVOY_PORTABLE constexpr T larger(T a, T b) { return a < b ? b : a; }

CONVOY_PORTABLE float fused(float a, float b, float c) { return ::fmaf(a, b, c); }
CONVOY_PORTABLE double fused(double a, double b, double c) { return ::fma(a, b, c); }

CONVOY_PORTABLE float widen(float value) { return value; }
CONVOY_PORTABLE double widen(double value) { return value; }
CONVOY_PORTABLE float widen(BFloat16 value) { return bit_cast<float>(std::uint32_t{value.bits} << 16); }
CONVOY_PORTABLE float widen(Float16 value) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(value.bits));
#else
    return to_float(value);
#endif
}

/// Rounds to a storage type.
template <class T, class Real> CONVOY_PORTABLE T narrow(Real value) {
    if constexpr (sizeof(T) > 2) {
        return static_cast<T>(value);
    } else if constexpr (std::is_same_v<T, Float16>) {
#ifdef __CUDA_ARCH__
        return {__half_as_ushort(__float2half_rn(static_cast<float>(value)))};
#else
        return to_float16(static_cast<float>(value));
#endif
    } else {
#if __CUDA_ARCH__ >= 800
        T rounded;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(static_cast<float>(value)));
        return rounded;
#else
        const auto bits = bit_cast<std::uint32_t>(static_cast<float>(value));
        const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
        return {static_cast<std::uint16_t>(is_nan ? 0x7fffU : (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16)};
#endif
    }
}

/// Calls `action` with a value of the floating dtype's storage type.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Action> CONVOY_PORTABLE decltype(auto) with_storage_type(DType dtype, Action&& action) {
    switch (dtype) {
    case DType::float16: return action(Float16{});
    case DType::bfloat16: return action(BFloat16{});
    case DType::float64: return action(double{});
    case DType::float32:
    // Ops refuse these before a kernel is planned. There is no default, so a new type stops the build here.
    case DType::uint8:
    case DType::uint32:
    case DType::int64: break;
    }
    return action(float{});
}

/// `Real` is float or double: the type that a kernel computes in.
template <class Real> CONVOY_PORTABLE Real load(const void* data, DType dtype, std::int64_t index) {
    return with_storage_type(
        dtype, [&](auto type) { return static_cast<Real>(widen(static_cast<const decltype(type)*>(data)[index])); });
}

template <class Real> CONVOY_PORTABLE void store(void* data, DType dtype, std::int64_t index, Real value) {
    with_storage_type(dtype,
                      [&](auto type) { static_cast<decltype(type)*>(data)[index] = narrow<decltype(type)>(value); });
}

/// The value as it would read back from that type.
template <class Real> CONVOY_PORTABLE Real rounded_to(DType dtype, Real value) {
    return with_storage_type(dtype, [&](auto type) { return static_cast<Real>(widen(narrow<decltype(type)>(value))); });
}

/// The change rule for one value. Both values are already rounded to the output's type, and the threshold is not
/// negative. Two NaNs are the same value, since backends do not agree on their payloads.
template <class Real> CONVOY_PORTABLE bool moved(Real fresh, Real published, float threshold) {
    using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
    const bool same =
        (bit_cast<Bits>(fresh) == bit_cast<Bits>(published)) | (std::isnan(fresh) & std::isnan(published));
    const bool near = std::fabs(fresh - published) <= (threshold > 0 ? threshold : -1);
    return !(same | near);
}

} // namespace convoy::portable
