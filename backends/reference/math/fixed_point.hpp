#pragma once

// Sums that many threads add to in any order, and that have the same bits in every order.

#include "reference/math/scalar.hpp"

namespace convoy::portable {

CONVOY_PORTABLE void atomic_add(std::int64_t& target, std::int64_t value) {
#ifdef __CUDA_ARCH__
    atomicAdd(reinterpret_cast<unsigned long long*>(&target), static_cast<unsigned long long>(value));
#else
    __atomic_fetch_add(&target, value, __ATOMIC_RELAXED);
#endif
}

CONVOY_PORTABLE void atomic_or(std::int64_t& target, std::int64_t bits) {
#ifdef __CUDA_ARCH__
    atomicOr(reinterpret_cast<unsigned long long*>(&target), static_cast<unsigned long long>(bits));
#else
    __atomic_fetch_or(&target, bits, __ATOMIC_RELAXED);
#endif
}

CONVOY_PORTABLE void atomic_max(std::int64_t& target, std::int64_t value) {
#ifdef __CUDA_ARCH__
    atomicMax(reinterpret_cast<long long*>(&target), static_cast<long long>(value));
#else
    std::int64_t seen = __atomic_load_n(&target, __ATOMIC_RELAXED);
    while (seen < value &&
           !__atomic_compare_exchange_n(&target, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
#endif
}

/// A magnitude is a double's exponent field, so that zeroed memory holds the least. Values that are not finite have
/// the least too, since sums keep them apart.
CONVOY_PORTABLE std::int64_t magnitude_of(double value) {
    const std::int64_t field = bit_cast<std::int64_t>(value) >> 52 & 0x7ff;
    return field == 0x7ff ? 0 : field;
}

/// Values of this magnitude are below two to this power.
CONVOY_PORTABLE std::int64_t exponent_above(std::int64_t magnitude) { return magnitude - 1022; }

/// Whole units, and the fractions of a unit. The two lowest bits of `fractions` record infinities of each sign, and a
/// NaN as both. All zero bits is zero.
struct FixedSum {
    std::int64_t units, fractions;
};

class FixedFormat {
public:
    /// For up to 2^`count_bits` terms, each below 2^`exponent` if it is finite. Each term keeps its bits down to
    /// 2^(exponent + 2 * count_bits - 119).
    CONVOY_PORTABLE FixedFormat(std::int64_t exponent, std::int32_t count_bits) : bits_(60 - count_bits) {
        shift_ = static_cast<std::int32_t>(smaller<std::int64_t>(bits_ - smaller<std::int64_t>(exponent, 1024), 1000));
    }

    CONVOY_PORTABLE void add(FixedSum& sum, double term) const {
        if (!std::isfinite(term)) {
            atomic_or(sum.fractions, term > 0 ? positive_infinity : term < 0 ? negative_infinity : not_a_number);
            return;
        }
        const double scaled = term * power_of_two(shift_);
        const auto units = static_cast<std::int64_t>(scaled);
        const double rest = scaled - static_cast<double>(units);
        if (units != 0) {
            atomic_add(sum.units, units);
        }
        if (rest != 0) {
            atomic_add(sum.fractions, static_cast<std::int64_t>(rest * power_of_two(bits_ - 1)) * 4);
        }
    }

    CONVOY_PORTABLE double value_of(const FixedSum& sum) const {
        const std::int64_t marks = sum.fractions & not_a_number;
        if (marks != 0) {
            return marks == not_a_number ? NAN : marks == positive_infinity ? INFINITY : -INFINITY;
        }
        const double scaled =
            static_cast<double>(sum.units) + static_cast<double>(sum.fractions) * power_of_two(-bits_ - 1);
        return scaled * power_of_two(-shift_);
    }

private:
    static constexpr std::int64_t positive_infinity = 1, negative_infinity = 2, not_a_number = 3;

    CONVOY_PORTABLE static double power_of_two(std::int32_t exponent) {
        return bit_cast<double>(std::int64_t{exponent + 1023} << 52);
    }

    std::int32_t bits_, shift_ = 0;
};

} // namespace convoy::portable
