// The change rule: for a layer by `ChangeMeter`, and for `DetectChanges` by each value. Vectors settle the usual cases,
// and the reference's code those with NaNs or infinities.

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

/// The greatest distance in each lane over one pixel's channels. `Wide` says that they fill a vector.
template <bool Thresholded, bool Wide>
HWY_INLINE hn::Vec<Integers> farthest_of(const float* fresh, const float* published, std::int64_t channels) {
    if constexpr (!Wide) {
        return distance<Thresholded>(load_first(fresh, channels), load_first(published, channels));
    }
    const auto at = [&](std::int64_t channel) {
        return distance<Thresholded>(hn::LoadU(floats, fresh + channel), hn::LoadU(floats, published + channel));
    };
    auto farthest = at(channels - lanes);
    for (std::int64_t channel = 0; channel < channels - lanes; channel += lanes) {
        farthest = hn::Max(farthest, at(channel));
    }
    return farthest;
}

/// A bit for each of up to 32 pixels that moved. Nothing in it branches on a pixel's values, but for NaNs.
template <bool Thresholded, bool Wide, class Published>
HWY_INLINE std::uint32_t moved_pixels(const float* fresh, Published published, StripSize size, float threshold) {
    const auto limit = bits_of(splat(Thresholded ? threshold : 0));
    auto worst = hn::Zero(integers);
    std::uint32_t moved = 0;
    for (std::int64_t pixel = 0; pixel < size.pixels; ++pixel) {
        const auto farthest =
            farthest_of<Thresholded, Wide>(fresh + pixel * size.channels, published[pixel], size.channels);
        worst = hn::Max(worst, farthest);
        moved |= std::uint32_t{!hn::AllFalse(integers, limit < farthest)} << pixel;
    }
    if (has_nan(worst)) {
        moved = 0;
        for (std::int64_t pixel = 0; pixel < size.pixels; ++pixel) {
            moved |= std::uint32_t{any_moved(fresh + pixel * size.channels, published[pixel], size.channels, threshold)}
                     << pixel;
        }
    }
    return moved;
}

HWY_NOINLINE std::uint32_t steps_between(const float* fresh, const float* published, std::int64_t count,
                                         const portable::ChangeMeter& meter) {
    std::uint32_t steps = 0;
    for (std::int64_t index = 0; index < count; ++index) {
        steps = portable::ChangeMeter::add(steps, meter.steps(fresh[index], published[index]));
    }
    return steps;
}

/// For each lane, `origin` plus the squared differences of its share of one pixel's channels.
HWY_INLINE Lanes add_squares(Lanes origin, const float* fresh, const float* published, std::int64_t channels) {
    const auto at = [&](std::int64_t channel) {
        return hn::LoadU(floats, fresh + channel) - hn::LoadU(floats, published + channel);
    };
    Lanes even = origin, odd = origin;
    std::int64_t channel = 0;
    for (; channel + 2 * lanes <= channels; channel += 2 * lanes) {
        const Lanes first = at(channel), second = at(channel + lanes);
        even = fused(first, first, even);
        odd = fused(second, second, odd);
    }
    for (; channel < channels; channel += lanes) {
        const Lanes apart =
            load_first(fresh + channel, channels - channel) - load_first(published + channel, channels - channel);
        even = fused(apart, apart, even);
    }
    return even + (odd - origin);
}

/// A bit for each of up to 32 pixels of a layer that moved.
HWY_INLINE std::uint32_t pixels_over_limit(const float* fresh, float* const* published, StripSize size,
                                           const portable::ChangeMeter& meter) {
    const Lanes origin = hn::Set(floats, meter.origin());
    const std::uint32_t limit = meter.limit(size.channels);
    std::uint32_t moved = 0;
    for (std::int64_t pixel = 0; pixel < size.pixels; ++pixel, fresh += size.channels) {
        // Whole numbers of steps add exactly, until they are past any limit.
        const Lanes squares = add_squares(origin, fresh, published[pixel], size.channels) - origin;
        const float sum = meter.origin() + hn::GetLane(hn::SumOfLanes(floats, squares));
        const std::uint32_t steps =
            std::isnan(sum) ? steps_between(fresh, published[pixel], size.channels, meter) : meter.steps_in(sum);
        moved |= std::uint32_t{steps > limit} << pixel;
    }
    return moved;
}

template <bool Wide> HWY_NOINLINE void publish_pixels(const PublishWork& work) {
    const auto [pixels, channels] = work.size;
    const portable::ChangeMeter meter(work.threshold);
    for (std::int64_t first = 0; first < pixels; first += 32) {
        const float* fresh = work.fresh + first * channels;
        float* const* published = work.published + first;
        const StripSize word{std::min<std::int64_t>(pixels - first, 32), channels};
        const std::uint32_t moved = meter.compares_bits() ? moved_pixels<false, Wide>(fresh, published, word, 0)
                                                          : pixels_over_limit(fresh, published, word, meter);
        work.moved[first / 32] = moved;
        for (std::uint32_t rest = moved; rest != 0; rest &= rest - 1) {
            const int pixel = std::countr_zero(rest);
            if constexpr (Wide) {
                convert_adjacent(fresh + pixel * channels, published[pixel], channels);
            } else {
                store_first(load_first(fresh + pixel * channels, channels), published[pixel], channels);
            }
        }
    }
}

void publish(const PublishWork& work) {
    work.size.channels >= lanes ? publish_pixels<true>(work) : publish_pixels<false>(work);
}

/// `moved_pixels` for 32 grey or colour pixels without gaps, a vector of pixels at a time.
template <bool Thresholded, int Channels>
HWY_INLINE std::uint32_t moved_word(const float* fresh, const float* published, float threshold) {
    constexpr int vectors = 32 / lanes * Channels;
    const auto limit = bits_of(splat(Thresholded ? threshold : 0));
    HWY_ALIGN std::int32_t distances[32 * Channels];
    auto worst = hn::Zero(integers);
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < vectors; ++vector) {
        const auto apart = distance<Thresholded>(hn::LoadU(floats, fresh + vector * lanes),
                                                 hn::LoadU(floats, published + vector * lanes));
        hn::Store(apart, integers, distances + vector * lanes);
        worst = hn::Max(worst, apart);
    }
    if (hn::AllFalse(integers, limit < worst)) {
        return 0;
    }
    if (has_nan(worst)) {
        return moved_pixels<Thresholded, false>(fresh, Strip{const_cast<float*>(published), Channels}, {32, Channels},
                                                threshold);
    }
    std::uint32_t moved = 0;
    for (int pixel = 0; pixel < 32; pixel += lanes) {
        auto farthest = hn::Load(integers, distances + pixel * Channels);
        if constexpr (Channels == 3) {
            hn::Vec<Integers> green;
            hn::Vec<Integers> blue;
            hn::LoadInterleaved3(integers, distances + pixel * Channels, farthest, green, blue);
            farthest = hn::Max(farthest, hn::Max(green, blue));
        }
        std::uint8_t bits[8] = {};
        hn::StoreMaskBits(integers, limit < farthest, bits);
        moved |= (bits[0] | std::uint32_t{bits[1]} << 8) << pixel;
    }
    return moved;
}

template <bool Thresholded, int Channels>
HWY_INLINE std::int64_t mark_words(const float* fresh, const float* published, std::int64_t pixels, float threshold,
                                   std::uint32_t* marks) {
    constexpr std::int64_t ahead = 512;
    for (std::int64_t word = 0; word < pixels / 32; ++word, fresh += 32 * Channels, published += 32 * Channels) {
        CONVOY_IN_REGISTERS
        for (int index = 0; index < 32 * Channels; index += cache_line_floats) {
            __builtin_prefetch(fresh + ahead + index);
            __builtin_prefetch(published + ahead + index);
        }
        marks[word] = moved_word<Thresholded, Channels>(fresh, published, threshold);
    }
    return pixels / 32 * 32;
}

template <bool Thresholded>
HWY_INLINE void mark_pixels(const float* fresh, const float* published, StripSize size, float threshold,
                            std::uint32_t* marks) {
    const auto limit = bits_of(splat(Thresholded ? threshold : 0));
    const std::int64_t channels = size.channels;
    std::int64_t first = channels == 1   ? mark_words<Thresholded, 1>(fresh, published, size.pixels, threshold, marks)
                         : channels == 3 ? mark_words<Thresholded, 3>(fresh, published, size.pixels, threshold, marks)
                                         : 0;
    for (; first < size.pixels; first += 32) {
        const StripSize word{std::min<std::int64_t>(size.pixels - first, 32), channels};
        const float* now = fresh + first * channels;
        const float* before = published + first * channels;
        const Strip old{const_cast<float*>(before), channels};
        if (channels >= lanes) {
            marks[first / 32] = moved_pixels<Thresholded, true>(now, old, word, threshold);
            continue;
        }
        // A word of narrow pixels fills whole vectors, and most such words are still.
        auto farthest = hn::Zero(integers);
        for (std::int64_t index = 0, end = word.pixels * channels; index < end; index += lanes) {
            farthest = hn::Max(farthest, distance<Thresholded>(load_first(now + index, end - index),
                                                               load_first(before + index, end - index)));
        }
        marks[first / 32] =
            hn::AllFalse(integers, limit < farthest) ? 0 : moved_pixels<Thresholded, false>(now, old, word, threshold);
    }
}

void mark_moved(const float* fresh, const float* published, StripSize size, float threshold, std::uint32_t* marks) {
    threshold > 0 ? mark_pixels<true>(fresh, published, size, threshold, marks)
                  : mark_pixels<false>(fresh, published, size, threshold, marks);
}

void sum_block_differences(const BlockDifferences& given) {
    const BlockDifferences work = given;
    const std::int64_t channels = work.size.channels, count = work.size.pixels * channels;
    const auto add_rows = [&](std::int64_t index, int rows, const auto& load) {
        auto sum = hn::Zero(floats), peak = sum;
        for (int row = 0; row < rows; ++row) {
            const Lanes apart = load(work.fresh[row] + index) - load(work.published[row] + index);
            sum += apart;
            peak = hn::Max(peak, abs(apart));
        }
        hn::StoreU(sum, floats, work.sums + index);
        hn::StoreU(peak, floats, work.peaks + index);
    };
    std::int64_t index = 0;
    for (; work.rows == 4 && index + lanes <= count; index += lanes) {
        add_rows(index, 4, [](const float* source) { return hn::LoadU(floats, source); });
    }
    for (; index < count; index += lanes) {
        add_rows(index, work.rows, [&](const float* source) { return load_first(source, count - index); });
    }
    std::fill_n(work.sums + count, 3 * channels + lanes, 0.0F);
    std::fill_n(work.peaks + count, 3 * channels + lanes, 0.0F);
    for (index = 0; index < count; index += lanes) {
        const auto sum = [&](int column) { return hn::LoadU(floats, work.sums + index + column * channels); };
        const auto peak = [&](int column) { return hn::LoadU(floats, work.peaks + index + column * channels); };
        hn::StoreU((sum(0) + sum(1)) + (sum(2) + sum(3)), floats, work.sums + index);
        hn::StoreU(hn::Max(hn::Max(peak(0), peak(1)), hn::Max(peak(2), peak(3))), floats, work.peaks + index);
    }
}
