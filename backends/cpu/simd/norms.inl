// Layer norm, and the steps of group norm that pass over the image.

/// Adds the upper half of the lanes to the lower half until one is left.
template <class D> HWY_INLINE float halved_sum(D /*d*/, hn::Vec<D> values) {
    if constexpr (hn::MaxLanes(D()) == 1) {
        return hn::GetLane(values);
    } else {
        constexpr hn::Half<D> half;
        return halved_sum(half, hn::Add(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
    }
}

/// Of a pixel's differences from `mean`, or of their squares.
template <bool Squares> HWY_INLINE float pixel_sum(const float* values, std::int64_t channels, float mean) {
    constexpr int vectors = portable::PixelMomentsTask::partial_sums / lanes;
    const Lanes centre = hn::Set(floats, mean);
    const auto added = [](Lanes sum, Lanes x) HWY_ATTR { return Squares ? fused(x, x, sum) : sum + x; };
    Lanes sums[vectors];
    CONVOY_IN_REGISTERS
    for (Lanes& sum : sums) {
        sum = hn::Zero(floats);
    }
    std::int64_t first = 0;
    for (; first + vectors * lanes <= channels; first += vectors * lanes) {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < vectors; ++vector) {
            sums[vector] = added(sums[vector], hn::LoadU(floats, values + first + vector * lanes) - centre);
        }
    }
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < vectors; ++vector) {
        if (const std::int64_t left = channels - first - vector * lanes; left > 0) {
            const Lanes x = load_first(values + first + vector * lanes, left) - centre;
            sums[vector] = added(sums[vector], hn::IfThenElseZero(hn::FirstN(floats, left), x));
        }
    }
    CONVOY_IN_REGISTERS
    for (int half = vectors / 2; half > 0; half /= 2) {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < half; ++vector) {
            sums[vector] = sums[vector] + sums[vector + half];
        }
    }
    return halved_sum(floats, sums[0]);
}

/// One pixel. `statistics(channel, count)` gives the means and the scales.
template <class Statistics>
HWY_INLINE void normalise(const NormWork& work, std::int64_t pixel, const Statistics& statistics) {
    const float* source = work.source[pixel];
    float* target = work.target[pixel];
    const auto step = [&](std::int64_t channel, std::int64_t count) HWY_ATTR {
        Lanes mean, scale;
        statistics(channel, count, mean, scale);
        const Lanes scaled = (load_first(source + channel, count) - mean) * scale;
        store_first(fused(scaled, load_first(work.gains + channel, count), load_first(work.biases + channel, count)),
                    target + channel, count);
    };
    std::int64_t channel = 0;
    for (; channel + lanes <= work.size.channels; channel += lanes) {
        step(channel, lanes);
    }
    if (channel < work.size.channels) {
        step(channel, work.size.channels - channel);
    }
}

HWY_FLATTEN void normalise_pixels(const NormWork& given, float epsilon, bool subtracts_mean) {
    const NormWork work = given; // A copy cannot be changed by the stores, so it stays in registers.
    const std::int64_t channels = work.size.channels;
    const auto count = static_cast<float>(channels);
    // Each step waits for the one before it, so a few pixels take each step together.
    constexpr std::int64_t together = 8;
    for (std::int64_t first = 0; first < work.size.pixels; first += together) {
        const std::int64_t pixels = std::min(together, work.size.pixels - first);
        float means[together] = {}, scales[together];
        for (std::int64_t pixel = 0; subtracts_mean && pixel < pixels; ++pixel) {
            means[pixel] = pixel_sum<false>(work.source[first + pixel], channels, 0) / count;
        }
        for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
            const float squares = pixel_sum<true>(work.source[first + pixel], channels, means[pixel]);
            scales[pixel] = portable::scale_of(squares, count, epsilon);
        }
        for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
            const Lanes own_mean = hn::Set(floats, means[pixel]), own_scale = hn::Set(floats, scales[pixel]);
            normalise(work, first + pixel, [&](std::int64_t, std::int64_t, Lanes& mean, Lanes& scale) HWY_ATTR {
                mean = own_mean;
                scale = own_scale;
            });
        }
    }
}

HWY_FLATTEN void normalise_channels(const NormWork& given, const float* means, const float* scales) {
    const NormWork work = given;
    for (std::int64_t pixel = 0; pixel < work.size.pixels; ++pixel) {
        normalise(work, pixel, [&](std::int64_t channel, std::int64_t count, Lanes& mean, Lanes& scale) HWY_ATTR {
            mean = load_first(means + channel, count);
            scale = load_first(scales + channel, count);
        });
    }
}

/// `count` is the number of values in each vector.
template <int Vectors>
HWY_INLINE void vector_moments(Strip source, std::int64_t pixels, std::int64_t count, float* means, float* squares) {
    Lanes centres[Vectors], sums[Vectors];
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        centres[vector] = sums[vector] = hn::Zero(floats);
    }
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            centres[vector] = centres[vector] + load_first(source[pixel] + vector * lanes, count);
        }
    }
    CONVOY_IN_REGISTERS
    for (Lanes& centre : centres) {
        centre = divide(centre, splat(static_cast<double>(pixels)));
    }
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            const Lanes difference = load_first(source[pixel] + vector * lanes, count) - centres[vector];
            sums[vector] = fused(difference, difference, sums[vector]);
        }
    }
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        store_first(centres[vector], means + vector * lanes, count);
        store_first(sums[vector], squares + vector * lanes, count);
    }
}

void channel_moments(Strip source, StripSize size, float* means, float* squares) {
    for (std::int64_t channel = 0; channel < size.channels;) {
        const Strip part{source.data + channel, source.stride};
        const std::int64_t left = size.channels - channel;
        if (left >= 4 * lanes) {
            vector_moments<4>(part, size.pixels, lanes, means + channel, squares + channel);
            channel += 4 * lanes;
        } else if (left >= 2 * lanes) {
            vector_moments<2>(part, size.pixels, lanes, means + channel, squares + channel);
            channel += 2 * lanes;
        } else {
            vector_moments<1>(part, size.pixels, left, means + channel, squares + channel);
            channel += lanes;
        }
    }
}

constexpr NormKernels norm_kernels{normalise_pixels, channel_moments, normalise_channels};
