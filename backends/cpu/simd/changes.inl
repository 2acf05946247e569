// The change rule. Vectors settle the usual cases, and `portable::moved` those with NaNs or infinities.

/// How far values moved, as integers that order as the distances do, with NaN above infinity. Without a threshold,
/// any difference of bits is at least 1.
template <bool Thresholded> HWY_INLINE hn::Vec<Integers> distance(Lanes fresh, Lanes published) {
    const auto apart = bits_of(abs(fresh - published));
    if constexpr (Thresholded) {
        return apart;
    } else {
        return hn::IfThenZeroElse(bits_of(fresh) == bits_of(published), hn::Max(apart, hn::Set(integers, 1)));
    }
}

HWY_INLINE bool has_nan(hn::Vec<Integers> distances) {
    return !hn::AllFalse(integers, bits_of(splat(INFINITY)) < distances);
}

HWY_NOINLINE bool any_moved(const float* fresh, const float* published, std::int64_t count, float threshold) {
    for (std::int64_t index = 0; index < count; ++index) {
        if (portable::moved(fresh[index], published[index], threshold)) {
            return true;
        }
    }
    return false;
}

template <bool Thresholded>
HWY_INLINE std::uint32_t publish_pixels(Strip fresh, Strip published, StripSize size, float threshold) {
    const auto limit = bits_of(splat(Thresholded ? threshold : 0));
    const std::int64_t last = std::max<std::int64_t>(size.channels - lanes, 0);
    std::uint32_t moved = 0;
    for (std::int64_t pixel = 0; pixel < size.pixels; ++pixel) {
        const float* now = fresh[pixel];
        float* before = published[pixel];
        auto farthest =
            distance<Thresholded>(load_first(now + last, size.channels), load_first(before + last, size.channels));
        for (std::int64_t channel = 0; channel < last; channel += lanes) {
            farthest = hn::Max(
                farthest, distance<Thresholded>(hn::LoadU(floats, now + channel), hn::LoadU(floats, before + channel)));
        }
        const bool beyond = !hn::AllFalse(integers, limit < farthest);
        moved |= std::uint32_t{has_nan(farthest) ? any_moved(now, before, size.channels, threshold) : beyond} << pixel;
    }
    // Copying in a loop of its own spares a branch for each pixel that nothing could predict.
    for (std::uint32_t rest = moved; rest != 0; rest &= rest - 1) {
        const int pixel = std::countr_zero(rest);
        convert_adjacent(fresh[pixel], published[pixel], size.channels);
    }
    return moved;
}

std::uint32_t publish(Strip fresh, Strip published, StripSize size, float threshold) {
    return threshold > 0 ? publish_pixels<true>(fresh, published, size, threshold)
                         : publish_pixels<false>(fresh, published, size, threshold);
}

template <bool Thresholded>
HWY_INLINE void mark_pixels(const float* fresh, const float* published, StripSize size, float threshold,
                            std::uint32_t* marks) {
    const auto limit = bits_of(splat(Thresholded ? threshold : 0));
    // A vector of pixels fills whole vectors, whatever the channels. Most such groups are still.
    for (std::int64_t first = 0; first < size.pixels; first += lanes) {
        const std::int64_t end = std::min(first + lanes, size.pixels);
        auto farthest = hn::Zero(integers);
        for (std::int64_t index = first * size.channels; index < end * size.channels; index += lanes) {
            const std::int64_t count = end * size.channels - index;
            farthest = hn::Max(farthest, distance<Thresholded>(load_first(fresh + index, count),
                                                               load_first(published + index, count)));
        }
        if (hn::AllFalse(integers, limit < farthest)) {
            continue;
        }
        for (std::int64_t pixel = first; pixel < end; ++pixel) {
            const std::int64_t index = pixel * size.channels;
            const bool moved = any_moved(fresh + index, published + index, size.channels, threshold);
            marks[pixel / 32] |= std::uint32_t{moved} << (pixel % 32);
        }
    }
}

void mark_moved(const float* fresh, const float* published, StripSize size, float threshold, std::uint32_t* marks) {
    threshold > 0 ? mark_pixels<true>(fresh, published, size, threshold, marks)
                  : mark_pixels<false>(fresh, published, size, threshold, marks);
}
