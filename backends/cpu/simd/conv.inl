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
            CONVOY_FOR_SUMS (pixel, vector) {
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
        CONVOY_FOR_SUMS (pixel, vector) {
            const Lanes values = load_first(sources[pixel] + index + vector * lanes, filters - vector * lanes);
            sums[pixel][vector] = fused(values, factors[vector], sums[pixel][vector]);
        }
    }
}

/// The same for adjacent pixels, loading each cell once for each row of the window.
template <int Taps, int Stride, int Vectors>
HWY_INLINE void add_sliding_terms(Sums<Vectors>& sums, std::span<const Segment> segments, const float* const* table,
                                  std::int64_t input_offset, const float* weights) {
    const float* origin = table[segments[0].table_row] + input_offset;
    const std::int64_t step = segments[1].offset - segments[0].offset;
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        for (std::size_t first = 0; first < segments.size(); first += Taps) {
            Lanes factors[Taps];
            CONVOY_IN_REGISTERS
            for (int tap = 0; tap < Taps; ++tap) {
                factors[tap] = hn::Load(floats, weights + ((first + tap) * Vectors + vector) * lanes);
            }
            const float* cells = origin + segments[first].offset + vector * lanes;
            CONVOY_IN_REGISTERS
            for (int cell = 0; cell < (tile_pixels - 1) * Stride + Taps; ++cell) {
                const Lanes values = hn::LoadU(floats, cells + cell * step);
                CONVOY_IN_REGISTERS
                for (int pixel = 0; pixel < tile_pixels; ++pixel) {
                    if (const int tap = cell - pixel * Stride; tap >= 0 && tap < Taps) {
                        sums[pixel][vector] = fused(values, factors[tap], sums[pixel][vector]);
                    }
                }
            }
        }
    }
}

template <int Vectors> HWY_INLINE void activate_sums(Sums<Vectors>& sums, const Activation& activation) {
    if (activation.kind == ActivationKind::leaky_relu) {
        // For the slopes that `fuses` admits, this has the bits of the formula.
        const Lanes slope = hn::Set(floats, activation.alpha);
        CONVOY_FOR_SUMS (pixel, vector) {
            sums[pixel][vector] = hn::Max(sums[pixel][vector], sums[pixel][vector] * slope);
        }
    } else if (activation.kind == ActivationKind::relu) {
        CONVOY_FOR_SUMS (pixel, vector) {
            sums[pixel][vector] = hn::IfThenZeroElse(sums[pixel][vector] < splat(0), sums[pixel][vector]);
        }
    }
}

template <int Vectors>
HWY_INLINE void store_sums(const Sums<Vectors>& sums, float* const* targets, std::int64_t first_filter,
                           std::int64_t filters) {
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

/// Sums one block for each tile. `Taps` and `Stride` are those of the slide, or zero to do without.
template <bool Depthwise, int Vectors, bool Full, int Taps = 0, int Stride = 0>
HWY_NOINLINE void convolve_tiles(const ConvWork& work, const FilterBlock& block, Preloads& preloads) {
    const std::int64_t filters = Full ? Vectors * lanes : block.filters;
    const float* weights = work.weights + block.weights;
    for (std::int64_t tile = 0; tile < work.tiles; ++tile) {
        Lanes biases[Vectors];
        load_vectors(work.biases + block.biases, biases);
        Sums<Vectors> sums;
        CONVOY_FOR_SUMS (pixel, vector) {
            sums[pixel][vector] = biases[vector];
        }

        const float* const* table = work.table + tile * tile_pixels;
        const auto& segments = work.kinds[tile] == TileKind::border ? block.border_segments : block.inner_segments;
        if constexpr (Depthwise) {
            request_some(preloads);
            if (Taps == 0 || work.kinds[tile] != TileKind::adjacent) {
                add_own_terms(sums, segments, table, block.input_offset, weights, filters);
            } else if constexpr (Taps > 0) {
                add_sliding_terms<Taps, Stride>(sums, segments, table, block.input_offset, weights);
            }
        } else {
            add_shared_terms(sums, segments, table, block.input_offset, weights, preloads);
        }
        activate_sums(sums, work.activation);
        store_sums(sums, work.targets + tile * tile_pixels, block.first_filter, filters);
    }
}

template <bool Depthwise, int Vectors>
HWY_INLINE void convolve_block(const ConvWork& work, const FilterBlock& block, Preloads& preloads) {
    if constexpr (Vectors > 1) {
        if (block.vectors < Vectors) {
            return convolve_block<Depthwise, Vectors - 1>(work, block, preloads);
        }
    }
    if constexpr (!Depthwise || Vectors == 1) {
        if (block.filters < Vectors * lanes) {
            return convolve_tiles<Depthwise, Vectors, false>(work, block, preloads);
        }
    }
    if constexpr (Depthwise) {
        const auto [taps, stride] = work.slide;
        if (taps == 3 && stride == 1) {
            return convolve_tiles<true, Vectors, true, 3, 1>(work, block, preloads);
        }
        if (taps == 3 && stride == 2) {
            return convolve_tiles<true, Vectors, true, 3, 2>(work, block, preloads);
        }
        if (taps == 5 && stride == 1) {
            return convolve_tiles<true, Vectors, true, 5, 1>(work, block, preloads);
        }
    }
    convolve_tiles<Depthwise, Vectors, true>(work, block, preloads);
}

template <bool Depthwise> void convolve(const ConvWork& work, Preloads preloads) {
    for (const FilterBlock& block : work.blocks) {
        convolve_block<Depthwise, block_vectors>(work, block, preloads);
    }
}

#undef CONVOY_FOR_SUMS
