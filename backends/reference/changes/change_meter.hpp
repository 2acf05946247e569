#pragma once

#include "reference/views/image_view.hpp"

namespace convoy::portable {

/// The change rule for a layer's pixel, as `Changes::threshold` states it: a limit on the sum of its channels' squared
/// differences. Each square is rounded to a whole number of *steps*, so the sum is the same in any order, and the lanes
/// or threads that share a pixel can add their parts.
///
/// One fused multiply-add squares, rounds and adds. A sum starts at `origin()`, where floats lie one step apart. A step
/// is a power of four, so no square is halfway between two, and the rounding does not depend on the sum so far.
class ChangeMeter {
public:
    /// More than any limit. Larger counts are cut to this, so 511 of them can be added in 32 bits.
    static constexpr std::uint32_t most_steps = 1U << 23;

    /// A negative threshold compares bits, as zero does.
    CONVOY_PORTABLE explicit ChangeMeter(float threshold) : rms_(smaller(threshold * (1.0F / 3), +largest_rms)) {}

    /// The threshold is zero, or too small to square. Then `origin` means nothing, and any difference of bits counts.
    CONVOY_PORTABLE bool compares_bits() const { return !(rms_ >= least_rms); }
    /// 2^23 steps, where the tolerated RMS squared is 256 to 1,024 of them.
    CONVOY_PORTABLE float origin() const {
        return bit_cast<float>(((bit_cast<std::uint32_t>(rms_) >> 23) * 2 - 127 + 15) << 23);
    }
    /// Of a sum that began at `origin()`. NaN gives `most_steps`.
    CONVOY_PORTABLE std::uint32_t steps_in(float sum) const {
        return smaller(bit_cast<std::uint32_t>(sum) - bit_cast<std::uint32_t>(origin()), +most_steps);
    }
    /// `count` of a pixel's `channels` have moved when their steps add up to more than this.
    CONVOY_PORTABLE std::uint32_t limit(std::int32_t count, std::int32_t channels) const {
        const std::int32_t counted = count == channels ? larger(count, +least_channels) : count;
        const auto factor = static_cast<std::uint32_t>(smaller(counted, +most_channels));
        return compares_bits() ? 0 : factor * steps_of_square(rms_);
    }
    CONVOY_PORTABLE std::uint32_t limit(std::int32_t channels) const { return limit(channels, channels); }

    /// Of one value. Both sides are already rounded to the output's type.
    template <class Real> CONVOY_PORTABLE std::uint32_t steps(Real fresh, Real published) const {
        if (!moved(fresh, published, 0)) {
            return 0;
        }
        return compares_bits() ? most_steps : steps_of_square(static_cast<float>(fresh - published));
    }

    /// Of the first `count` values.
    template <class Real>
    CONVOY_PORTABLE std::uint32_t steps(const Chunk<Real>& fresh, const Chunk<Real>& published, int count) const {
        std::uint32_t sum = 0;
        CONVOY_FOR_CHUNK (i) {
            sum += i < count ? steps(fresh[i], published[i]) : 0;
        }
        return smaller(sum, +most_steps);
    }

    CONVOY_PORTABLE static std::uint32_t add(std::uint32_t a, std::uint32_t b) { return smaller(a + b, +most_steps); }

private:
    static constexpr float least_rms = 0x1p-50F, largest_rms = 0x1p50F;
    static constexpr std::int32_t least_channels = 9, most_channels = most_steps / 1024 - 1;

    CONVOY_PORTABLE std::uint32_t steps_of_square(float value) const { return steps_in(fused(value, value, origin())); }

    float rms_; ///< The largest RMS of the differences that is no change.
};

} // namespace convoy::portable
