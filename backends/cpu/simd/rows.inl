// Resampling and pooling, one axis at a time.

template <TapRule Rule> HWY_INLINE Lanes before_taps() { return splat(Rule == TapRule::maximum ? -INFINITY : 0); }

template <TapRule Rule> HWY_INLINE Lanes with_tap(Lanes result, Lanes values, Lanes weights) {
    return Rule == TapRule::blend     ? fused(values, weights, result)
           : Rule == TapRule::maximum ? greater_of(result, values)
                                      : values;
}

/// Tap t starts `shift` past `base + starts[t]`, or past `starts[t]` where those are pointers.
template <class Start> struct Taps {
    const float* base;
    const Start* starts;
    const float* weights;
    std::int64_t count;

    const float* operator[](std::int64_t tap) const {
        if constexpr (std::is_pointer_v<Start>) {
            return starts[tap];
        } else {
            return base + starts[tap];
        }
    }
};

template <TapRule Rule, int Vectors, class Start>
HWY_INLINE void mix_vectors(const Taps<Start> taps, std::int64_t shift, float* target, std::int64_t count) {
    Lanes results[Vectors];
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        results[vector] = before_taps<Rule>();
    }
    for (std::int64_t tap = 0; tap < taps.count; ++tap) {
        const Lanes weight = hn::Set(floats, taps.weights[tap]);
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            const Lanes values = hn::LoadU(floats, taps[tap] + shift + vector * lanes);
            results[vector] = with_tap<Rule>(results[vector], values, weight);
        }
    }
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        store_first(results[vector], target + vector * lanes, count);
    }
}

template <TapRule Rule, class Start>
HWY_INLINE void mix_values(const Taps<Start> taps, std::int64_t shift, float* target, std::int64_t count) {
    std::int64_t index = 0;
    for (; index + window_vectors * lanes <= count; index += window_vectors * lanes) {
        mix_vectors<Rule, window_vectors>(taps, shift + index, target + index, lanes);
    }
    for (; index < count; index += lanes) {
        mix_vectors<Rule, 1>(taps, shift + index, target + index, count - index);
    }
}

template <TapRule Rule> void sample_pixels_by(const RowSampling work) {
    for (std::int64_t pixel = 0; pixel < work.size.pixels; ++pixel) {
        const std::int64_t first = pixel * work.taps;
        mix_values<Rule>(Taps<std::int32_t>{work.source, work.offsets + first, work.weights + first, work.taps}, 0,
                         work.target + pixel * work.size.channels,
                         portable::round_up<std::int64_t>(work.size.channels, lanes));
    }
}

template <TapRule Rule> void sample_values_by(const RowSampling work) {
    for (std::int64_t index = 0, entry = 0; index < work.size.pixels * work.size.channels; index += lanes) {
        Lanes result = before_taps<Rule>();
        for (std::int32_t tap = 0; tap < work.taps; ++tap, entry += lanes) {
            const Lanes values = hn::GatherIndex(floats, work.source, hn::LoadU(integers, work.offsets + entry));
            result = with_tap<Rule>(result, values, hn::LoadU(floats, work.weights + entry));
        }
        hn::StoreU(result, floats, work.target + index);
    }
}

template <TapRule Rule> void mix_rows_by(const RowMix work) {
    const Taps<const float*> taps{nullptr, work.rows.data(), work.weights, std::ssize(work.rows)};
    const bool flat = work.target.stride == work.size.channels;
    const auto [pixels, channels] = flat ? StripSize{1, work.size.pixels * work.size.channels} : work.size;
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
        mix_values<Rule>(taps, pixel * channels, work.target[pixel], channels);
    }
}

#define CONVOY_FOR_TAP_RULE(function, work)                                                                            \
    std::array{function<TapRule::copy>, function<TapRule::blend>, function<TapRule::maximum>}[int((work).rule)](work)

void sample_pixels(const RowSampling& work) { CONVOY_FOR_TAP_RULE(sample_pixels_by, work); }
void sample_values(const RowSampling& work) { CONVOY_FOR_TAP_RULE(sample_values_by, work); }
void mix_rows(const RowMix& work) { CONVOY_FOR_TAP_RULE(mix_rows_by, work); }

#undef CONVOY_FOR_TAP_RULE
