// The convolution micro-kernel: a tile of pixels times a block of filters, summed in registers.

/// A tile's sums take 12 of AVX2's 16 registers, and 24 of the 32 that the others have.
constexpr int block_vectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names being declared
#define CONVOY_FOR_SUMS(pixel, vector)                                                                                 \
    CONVOY_IN_REGISTERS                                                                                                \
    for (int pixel = 0; pixel < tile_pixels; ++pixel)                                                                  \
        CONVOY_IN_REGISTERS                                                                                            \
    for (int vector = 0; vector < Vectors; ++vector)
// NOLINTEND(bugprone-macro-parentheses)

template <int Vectors> using Sums = Lanes[tile_pixels][Vectors];

template <int Vectors> HWY_INLINE void load_vectors(const float* source, Lanes (&values)[Vectors]) {
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        values[vector] = hn::Load(floats, source + vector * lanes);
    }
}

HWY_INLINE void request_some(Preloads& preloads) {
    const std::uintptr_t* line = preloads.next;
    const std::uintptr_t* end = line + std::min(preloads.per_step, preloads.end - line);
    for (; line != end; ++line) {
        __builtin_prefetch(std::bit_cast<const void*>(*line));
    }
    preloads.next = end;
}

/// Every filter takes the same input values.
template <int Vectors>
HWY_INLINE void add_shared_terms(Sums<Vectors>& sums, std::span<const Segment> segments, const float* const* table,
                                 std::int64_t input_offset, const float* weights, Preloads& preloads) {
    for (const Segment& segment : segments) {
        request_some(preloads);
        const float* sources[tile_pixels];
        CONVOY_IN_REGISTERS
        for (int pixel = 0; pixel < tile_pixels; ++pixel) {
            sources[pixel] = table[segment.table_row + pixel];
        }
        std::int64_t index = segment.offset + input_offset;
        const std::int64_t end = index + segment.length;
        do {
            Lanes factors[Vectors];
            load_vectors(weights, factors);
            weights += Vectors * lanes;
            CONVOY_FOR_SUMS(pixel, vector) {
                sums[pixel][vector] =
                    fused(hn::Set(floats, sources[pixel][index]), factors[vector], sums[pixel][vector]);
            }
        } while (++index != end);
    }
}

/// Every filter takes its own channel.
template <int Vectors>
HWY_INLINE void add_own_terms(Sums<Vectors>& sums, std::span<const Segment> segments, const float* const* table,
                              std::int64_t input_offset, const float* weights, std::int64_t filters) {
    for (const Segment& segment : segments) {
        Lanes factors[Vectors];
        load_vectors(weights, factors);
        weights += Vectors * lanes;
        const float* const* sources = table + segment.table_row;
        const std::int64_t index = segment.offset + input_offset;
        CONVOY_FOR_SUMS(pixel, vector) {
            const Lanes values = load_first(sources[pixel] + index + vector * lanes, filters - vector * lanes);
            sums[pixel][vector] = fused(values, factors[vector], sums[pixel][vector]);
        }
    }
}

template <int Vectors> HWY_INLINE void activate_sums(Sums<Vectors>& sums, const Activation& activation) {
    if (activation.kind == ActivationKind::leaky_relu) {
        // For the slopes that `fuses` admits, this has the bits of the formula.
        const Lanes slope = hn::Set(floats, activation.alpha);
        CONVOY_FOR_SUMS(pixel, vector) {
            sums[pixel][vector] = hn::Max(sums[pixel][vector], sums[pixel][vector] * slope);
        }
    } else if (activation.kind == ActivationKind::relu) {
        CONVOY_FOR_SUMS(pixel, vector) {
            sums[pixel][vector] = hn::IfThenZeroElse(sums[pixel][vector] < splat(0), sums[pixel][vector]);
        }
    }
}

template <bool Depthwise, int Vectors, bool Full>
HWY_INLINE void convolve_block(const ConvWork& work, const FilterBlock& block, std::int32_t tile, Preloads& preloads) {
    const std::int64_t first_pixel = tile * tile_pixels;
    const std::int64_t first_filter = block.first_filter;
    const std::int64_t filters = Full ? Vectors * lanes : block.filters;
    Lanes biases[Vectors];
    load_vectors(work.biases + block.biases, biases);
    Sums<Vectors> sums;
    CONVOY_FOR_SUMS(pixel, vector) { sums[pixel][vector] = biases[vector]; }
    const auto& segments = work.on_border[tile] ? block.border_segments : block.inner_segments;
    const float* weights = work.weights + block.weights;
    if constexpr (Depthwise) {
        request_some(preloads);
        add_own_terms(sums, segments, work.table + first_pixel, block.input_offset, weights, filters);
    } else {
        add_shared_terms(sums, segments, work.table + first_pixel, block.input_offset, weights, preloads);
    }
    activate_sums(sums, work.activation);

    float* const* targets = work.targets + first_pixel;
    CONVOY_IN_REGISTERS
    for (int pixel = 0; pixel < tile_pixels; ++pixel) {
        float* target = targets[pixel] + first_filter;
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            store_first(sums[pixel][vector], target + vector * lanes,
                        vector + 1 < Vectors ? lanes : filters - vector * lanes);
        }
    }
}

/// Out of line, so that the rarer shapes do not cost the widest its registers.
template <bool Depthwise, int Vectors>
HWY_NOINLINE void convolve_narrow_block(const ConvWork& work, const FilterBlock& block, std::int32_t tile,
                                        Preloads& preloads) {
    if constexpr (Vectors > 1) {
        if (block.vectors < Vectors) {
            convolve_narrow_block<Depthwise, Vectors - 1>(work, block, tile, preloads);
            return;
        }
    }
    if (block.filters == Vectors * lanes) {
        convolve_block<Depthwise, Vectors, true>(work, block, tile, preloads);
    } else if constexpr (!Depthwise || Vectors == 1) {
        convolve_block<Depthwise, Vectors, false>(work, block, tile, preloads);
    }
}

template <bool Depthwise> void convolve(const ConvWork& work, Preloads& preloads) {
    for (std::int32_t tile = 0; tile < work.tiles; ++tile) {
        for (const FilterBlock& block : work.blocks) {
            if (block.filters == block_vectors * lanes) {
                convolve_block<Depthwise, block_vectors, true>(work, block, tile, preloads);
            } else {
                convolve_narrow_block<Depthwise, block_vectors>(work, block, tile, preloads);
            }
        }
    }
}

#undef CONVOY_FOR_SUMS
