// The convolution micro-kernel: a tile of pixels times a block of filters, summed in registers.

/// A tile's sums take 12 of AVX2's 16 registers, and 24 of the 32 that the others have.
constexpr int block_vectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names being declared
#define CONVOY_FOR_SUMS(pixel, vector)                                                                                 \
    CONVOY_IN_REGISTERS                                                                                                \
    for (int pixel = 0; pixel < Pixels; ++pixel)                                                                       \
        CONVOY_IN_REGISTERS                                                                                            \
    for (int vector = 0; vector < Vectors; ++vector)
// NOLINTEND(bugprone-macro-parentheses)

template <int Pixels, int Vectors> using Sums = Lanes[Pixels][Vectors];

template <int Vectors> HWY_INLINE void load_vectors(const float* source, Lanes (&values)[Vectors]) {
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        values[vector] = hn::Load(floats, source + vector * lanes);
    }
}

/// Every filter takes the same input values.
template <int Pixels, int Vectors>
HWY_INLINE void add_shared_terms(Sums<Pixels, Vectors>& sums, std::span<const Segment> segments,
                                 const float* const* table, std::int64_t input_offset, const float* weights,
                                 Preloads& preloads) {
    for (const Segment& segment : segments) {
        preloads.take_step();
        const float* sources[Pixels];
        CONVOY_IN_REGISTERS
        for (int pixel = 0; pixel < Pixels; ++pixel) {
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
template <int Pixels, int Vectors>
HWY_INLINE void add_own_terms(Sums<Pixels, Vectors>& sums, std::span<const Segment> segments, const float* const* table,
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

template <int Pixels, int Vectors>
HWY_INLINE void activate_sums(Sums<Pixels, Vectors>& sums, const Activation& activation) {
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
    } else if (activation.kind == ActivationKind::clip) {
        const Lanes low = hn::Set(floats, activation.alpha);
        const Lanes high = hn::Set(floats, activation.beta);
        CONVOY_FOR_SUMS (pixel, vector) {
            sums[pixel][vector] = at_most(at_least(sums[pixel][vector], low), high);
        }
    }
}

/// How many values of a block's vector are filters. Only the last can have idle lanes.
template <int Vectors> HWY_INLINE std::int64_t filters_in(int vector, std::int64_t filters) {
    return vector + 1 < Vectors ? lanes : filters - vector * lanes;
}

/// Sums one block for the pixels from `first` on. `Full` says that no lane is idle.
template <bool Depthwise, int Pixels, int Vectors, bool Full>
HWY_INLINE void convolve_pixels(const ConvWork& work, const FilterBlock& block, std::int64_t first,
                                std::span<const Segment> segments, Preloads& preloads) {
    const std::int64_t filters = Full ? Vectors * lanes : block.filters;
    const std::int64_t first_filter = block.first_filter;
    Lanes biases[Vectors];
    load_vectors(work.biases + block.biases, biases);
    Sums<Pixels, Vectors> sums;
    CONVOY_FOR_SUMS (pixel, vector) {
        sums[pixel][vector] = biases[vector];
    }

    const float* weights = work.weights + block.weights;
    if constexpr (Depthwise) {
        preloads.take_step();
        add_own_terms(sums, segments, work.table + first, block.input_offset, weights, filters);
    } else {
        add_shared_terms(sums, segments, work.table + first, block.input_offset, weights, preloads);
    }
    activate_sums(sums, work.activation);
    if (work.residuals != nullptr) {
        const float* const* residuals = work.residuals + first;
        CONVOY_FOR_SUMS (pixel, vector) {
            sums[pixel][vector] = sums[pixel][vector] + load_first(residuals[pixel] + first_filter + vector * lanes,
                                                                   filters_in<Vectors>(vector, filters));
        }
        activate_sums(sums, work.residual_activation);
    }

    float* const* targets = work.targets + first;
    CONVOY_IN_REGISTERS
    for (int pixel = 0; pixel < Pixels; ++pixel) {
        float* target = targets[pixel] + first_filter;
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            store_first(sums[pixel][vector], target + vector * lanes, filters_in<Vectors>(vector, filters));
        }
    }
}

template <bool Depthwise, int Vectors, bool Full>
HWY_NOINLINE void convolve_tiles(const ConvWork& work, const FilterBlock& block, Preloads& preloads) {
    for (std::int64_t tile = 0; tile < work.tiles; ++tile) {
        const TileKind kind = work.kinds[tile];
        const auto segments = kind == TileKind::border ? block.border_segments : block.inner_segments;
        // One tile of one vector has too few sums to hide the latency of a multiply-add.
        if constexpr (Vectors == 1) {
            if (tile + 1 < work.tiles && work.kinds[tile + 1] == kind) {
                preloads.per_step *= 2;
                convolve_pixels<Depthwise, 2 * tile_pixels, 1, Full>(work, block, tile * tile_pixels, segments,
                                                                     preloads);
                preloads.per_step /= 2;
                ++tile;
                continue;
            }
        }
        convolve_pixels<Depthwise, tile_pixels, Vectors, Full>(work, block, tile * tile_pixels, segments, preloads);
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
    convolve_tiles<Depthwise, Vectors, true>(work, block, preloads);
}

/// Applies what the micro-kernel cannot, while its results are still in the cache.
void finish_pixels(const ConvWork& work) {
    const std::int64_t filters = work.blocks.back().first_filter + work.blocks.back().filters;
    const auto distance_at = [](const auto* list, std::int64_t pixel) { return list[pixel] - list[pixel - 1]; };
    for (std::int64_t first = 0, end = 0, pixels = work.tiles * tile_pixels; first < pixels; first = end) {
        end = first + 1;
        if (first > 0 && distance_at(work.targets, first) == 0) {
            continue;
        }
        while (end < pixels && distance_at(work.targets, end) == filters &&
               (work.residuals == nullptr || distance_at(work.residuals, end) == filters)) {
            ++end;
        }
        const Strip results{work.targets[first], filters};
        MapWork step{.target = results, .size = {end - first, filters}, .a = {results}, .activation = work.activation};
        if (const QuickActivation quick = work.fast ? quick_activation(work.activation.kind) : nullptr) {
            quick(results.data, (end - first) * filters);
        } else if (!fuses(work.activation)) {
            map(step);
        }
        if (work.residuals != nullptr) {
            step.b = {{const_cast<float*>(work.residuals[first]), filters}};
            step.activation = work.residual_activation;
            map(step);
        }
    }
}

template <bool Depthwise> void convolve(const ConvWork& work, Preloads preloads) {
    if (fuses(work.activation) && fuses(work.residual_activation)) {
        for (const FilterBlock& block : work.blocks) {
            convolve_block<Depthwise, block_vectors>(work, block, preloads);
        }
        return;
    }
    ConvWork sums = work;
    sums.activation = fuses(work.activation) ? work.activation : Activation();
    sums.residuals = nullptr;
    sums.residual_activation = {};
    convolve<Depthwise>(sums, preloads);
    finish_pixels(work);
}

#undef CONVOY_FOR_SUMS
