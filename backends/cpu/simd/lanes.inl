// The vector type of one instruction set, and the shared activations on it.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Lanes = hn::Vec<Floats>;
constexpr Floats floats;
constexpr Integers integers;
constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));

// An array stays in registers only when every loop over it is unrolled.
#define CONVOY_IN_REGISTERS _Pragma("GCC unroll 16")

HWY_INLINE Lanes splat(double value) { return hn::Set(floats, static_cast<float>(value)); }
HWY_INLINE Lanes fused(Lanes a, Lanes b, Lanes c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Lanes divide(Lanes a, Lanes b) { return hn::Div(a, b); }
HWY_INLINE Lanes select(hn::Mask<Floats> condition, Lanes yes, Lanes no) { return hn::IfThenElse(condition, yes, no); }
HWY_INLINE Lanes abs(Lanes x) { return hn::Abs(x); }
HWY_INLINE Lanes floor(Lanes x) { return hn::Floor(x); }
HWY_INLINE Lanes ceil(Lanes x) { return hn::Ceil(x); }
HWY_INLINE Lanes sqrt(Lanes x) { return hn::Sqrt(x); }

HWY_INLINE hn::Vec<Integers> bits_of(Lanes x) { return hn::BitCast(integers, x); }
HWY_INLINE Lanes shifted_into_exponent(Lanes x) { return hn::BitCast(floats, hn::ShiftLeft<23>(bits_of(x))); }
HWY_INLINE Lanes biased_exponent(Lanes x) {
    return hn::ConvertTo(floats, hn::And(hn::ShiftRight<23>(bits_of(x)), hn::Set(integers, 0x1ff)));
}
HWY_INLINE Lanes mantissa(Lanes x) {
    return hn::Or(hn::And(x, hn::BitCast(floats, hn::Set(integers, 0x7fffff))), splat(1));
}

/// `b` where it is the greater or NaN.
HWY_INLINE Lanes greater_of(Lanes a, Lanes b) {
#if HWY_ARCH_X86
    return select(hn::IsNaN(b), b, hn::Max(b, a)); // Its maximum is the second operand unless the first is greater.
#else
    return select(hn::Or(a < b, hn::IsNaN(b)), b, a);
#endif
}

// Unrolled, the formulas' series have constant coefficients, and divide nothing at run time.
#pragma push_macro("CONVOY_UNROLL")
#undef CONVOY_UNROLL
#define CONVOY_UNROLL CONVOY_IN_REGISTERS
#define CONVOY_LANES_FUNCTION HWY_INLINE
#include "reference/math/float_functions.inl"
#pragma pop_macro("CONVOY_UNROLL")

#include "reference/math/activations.inl"
#undef CONVOY_LANES_FUNCTION

/// Fewer values than fill `d`. They are joined in registers, since loading a vector that was stored in pieces stalls.
template <class D> HWY_INLINE hn::Vec<D> load_pieces(D d, const float* source, std::int64_t count) {
    if constexpr (hn::MaxLanes(D()) > 4) {
        constexpr hn::Half<D> half;
        constexpr auto in_half = static_cast<std::int64_t>(hn::MaxLanes(half));
        return count < in_half
                   ? hn::ZeroExtendVector(d, load_pieces(half, source, count))
                   : hn::Combine(d, load_pieces(half, source + in_half, count - in_half), hn::LoadU(half, source));
    } else {
        hn::Vec<D> values = hn::Zero(d);
        CONVOY_IN_REGISTERS
        for (int lane = 0; lane < 3; ++lane) {
            values = lane < count ? hn::InsertLane(values, lane, source[lane]) : values;
        }
        return values;
    }
}

/// Up to a vector of values. The other lanes are zero.
HWY_INLINE Lanes load_first(const float* source, std::int64_t count) {
    if (count >= lanes) {
        return hn::LoadU(floats, source);
    }
#if HWY_MEM_OPS_MIGHT_FAULT
    return load_pieces(floats, source, count);
#else
    return hn::MaskedLoad(hn::FirstN(floats, count), floats, source);
#endif
}

HWY_INLINE void store_first(Lanes values, float* target, std::int64_t count) {
    if (count >= lanes) {
        hn::StoreU(values, floats, target);
        return;
    }
#if HWY_MEM_OPS_MIGHT_FAULT
    HWY_ALIGN float padded[lanes];
    hn::Store(values, floats, padded);
    CONVOY_IN_REGISTERS
    for (int piece = lanes / 2; piece > 0; piece /= 2) {
        if ((count & piece) != 0) {
            const std::int64_t done = count & -(2 * piece);
            std::memcpy(target + done, padded + done, piece * sizeof(float));
        }
    }
#else
    hn::BlendedStore(values, hn::FirstN(floats, count), floats, target);
#endif
}
