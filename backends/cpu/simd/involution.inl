// The involutions' sums. A weight serves all the channels of a slab, so the gather has a lane for each of those. The
// kernel's gradient sums over the channels, so it has a lane for each pixel.

constexpr int slab_vectors = slab_channels / lanes;
constexpr int slab_pixels = std::max(8 / slab_vectors, 4);

struct SlabSums {
    Lanes values[slab_vectors];

    // GCC would compile an implicit constructor without the target's features, which NEON's vectors need.
    HWY_INLINE SlabSums() {} // NOLINT(modernize-use-equals-default)

    HWY_INLINE static SlabSums at(const float* source) {
        SlabSums slab;
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < slab_vectors; ++vector) {
            slab.values[vector] = hn::LoadU(floats, source + vector * lanes);
        }
        return slab;
    }
    HWY_INLINE void add(const SlabSums& source, float weight) {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < slab_vectors; ++vector) {
            values[vector] = fused(source.values[vector], hn::Set(floats, weight), values[vector]);
        }
    }
    HWY_INLINE void store(float* target) const {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < slab_vectors; ++vector) {
            hn::StoreU(values[vector], floats, target + vector * lanes);
        }
    }
};

/// Requests a weight that is needed later. It may lie outside its tensor.
HWY_INLINE void request(const float* weight, std::int64_t ahead) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(weight) + ahead * sizeof(float);
    __builtin_prefetch(std::bit_cast<const char*>(address), 0, 2);
}

/// With `SameSources`, the work's source step is zero.
template <bool SameSources> void gather_any(const SlabGather& work) {
    for (std::int64_t first = 0; first < work.count; first += slab_pixels) {
        const float* sources[slab_pixels];
        const float* weights[slab_pixels];
        SlabSums sums[slab_pixels];
        CONVOY_IN_REGISTERS
        for (int pixel = 0; pixel < slab_pixels; ++pixel) {
            const std::int64_t index = std::min(first + pixel, work.count - 1);
            sources[pixel] = work.sources + (SameSources ? 0 : index * work.source_step);
            weights[pixel] = work.weights + index * work.weight_step;
            sums[pixel] = SlabSums::at(work.start);
        }
        for (const SlabTerm term : work.terms) {
            if (!SameSources) {
                request(weights[0] + term.weight, work.weights_ahead);
            }
            CONVOY_IN_REGISTERS
            for (int pixel = 0; pixel < slab_pixels; ++pixel) {
                sums[pixel].add(SlabSums::at(sources[pixel] + term.source), weights[pixel][term.weight]);
            }
        }
        CONVOY_IN_REGISTERS
        for (int pixel = 0; pixel < slab_pixels; ++pixel) {
            sums[pixel].store(work.targets[std::min(first + pixel, work.count - 1)]);
        }
    }
}

/// Loads each source once for all the pixels that read it. The pixels are taken in the direction in which the taps go.
template <int Taps> void gather_sliding(const SlabGather& work) {
    const std::int64_t source_step = work.terms[1].source - work.terms[0].source;
    const std::int64_t tap_step = work.terms[1].weight - work.terms[0].weight;
    const std::int64_t direction = source_step > 0 ? 1 : -1;
    const std::int64_t skew = direction * work.weight_step - tap_step;
    for (std::int64_t next = 0; next < work.count; next += slab_pixels) {
        const std::int64_t first = std::min(next, work.count - slab_pixels) + (direction > 0 ? 0 : slab_pixels - 1);
        SlabSums sums[slab_pixels];
        CONVOY_IN_REGISTERS
        for (SlabSums& sum : sums) {
            sum = SlabSums::at(work.start);
        }
        for (std::size_t term = 0; term < work.terms.size(); term += Taps) {
            const float* sources = work.sources + first * work.source_step + work.terms[term].source;
            const float* weights = work.weights + first * work.weight_step + work.terms[term].weight;
            CONVOY_IN_REGISTERS
            for (int column = 0; column < Taps + slab_pixels - 1; ++column) {
                const SlabSums source = SlabSums::at(sources + column * source_step);
                CONVOY_IN_REGISTERS
                for (int pixel = 0; pixel < slab_pixels; ++pixel) {
                    if (column >= pixel && column - pixel < Taps) {
                        const float* weight = weights + (column * tap_step + pixel * skew);
                        sums[pixel].add(source, *weight);
                        if (pixel == (column - pixel) % slab_pixels) {
                            request(weight, work.weights_ahead);
                        }
                    }
                }
            }
        }
        CONVOY_IN_REGISTERS
        for (int pixel = 0; pixel < slab_pixels; ++pixel) {
            sums[pixel].store(work.targets[first + direction * pixel]);
        }
    }
}

void gather_slabs(const SlabGather& work) {
    switch (work.count >= slab_pixels && !work.terms.empty() ? work.sliding_taps : 0) {
    case 3: return gather_sliding<3>(work);
    case 5: return gather_sliding<5>(work);
    case 7: return gather_sliding<7>(work);
    default: return work.source_step == 0 ? gather_any<true>(work) : gather_any<false>(work);
    }
}

void multiply_taps(const TapProducts& work) {
    constexpr int block = 7;
    const std::int64_t taps = std::ssize(work.taps);
    for (std::int64_t first = 0; first < taps; first += block) {
        for (std::int64_t pixel = 0; pixel < work.size.pixels; pixel += lanes) {
            const float* sources[block];
            Lanes sums[block];
            CONVOY_IN_REGISTERS
            for (int tap = 0; tap < block; ++tap) {
                sources[tap] = work.sources.data + work.taps[std::min(first + tap, taps - 1)] + pixel;
                sums[tap] = hn::Zero(floats);
            }
            for (std::int64_t channel = 0; channel < work.size.channels; ++channel) {
                const Lanes gradient = hn::LoadU(floats, work.gradients[channel] + pixel);
                CONVOY_IN_REGISTERS
                for (int tap = 0; tap < block; ++tap) {
                    sums[tap] =
                        fused(hn::LoadU(floats, sources[tap] + channel * work.sources.stride), gradient, sums[tap]);
                }
            }
            CONVOY_IN_REGISTERS
            for (int tap = 0; tap < block; ++tap) {
                hn::StoreU(sums[tap], floats, work.targets[std::min(first + tap, taps - 1)] + pixel);
            }
        }
    }
}
