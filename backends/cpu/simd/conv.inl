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

/// Requests a range of memory for the second-level cache, some lines at each step.
struct WeightPreloads {
    const float* next = nullptr;
    std::int64_t per_step = 0;

    HWY_INLINE void take_step() {
        for (const float* end = next + per_step * cache_line_floats; next != end; next += cache_line_floats) {
            __builtin_prefetch(next, 0, 2);
        }
    }
};

/// What the blocks of one call share.
struct ConvCall : ConvWork {
    QuickActivation quick, quick_after_residual; ///< Null where there is none to use.
    Preloads pixel_preloads;
    WeightPreloads weight_preloads;
};

/// Every filter takes the same input values.
template <int Pixels, int Vectors>
HWY_INLINE void add_shared_terms(Sums<Pixels, Vectors>& sums, std::span<const Segment> segments,
                                 const float* const* table, std::int64_t input_offset, const float* weights,
                                 ConvCall& call) {
    for (const Segment& segment : segments) {
        call.pixel_preloads.take_step();
        call.weight_preloads.take_step();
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

/// Adds the cells of one row of a tile's sliding windows, from `Cell` on, to the pixels that read them. The cell is a
/// template's argument because GCC 12 takes the wrong factors when it unrolls a loop over the cells.
template <int Cell, int Taps, int Vectors>
HWY_INLINE void add_cells(Sums<tile_pixels, Vectors>& sums, int vector, const Lanes (&factors)[Taps],
                          const Segment* row, const float* const* table, std::int64_t offset) {
    constexpr int first = std::max(Cell - Taps + 1, 0), last = std::min(Cell, tile_pixels - 1);
    const Segment& segment = row[Cell - last];
    const Lanes values = hn::LoadU(floats, table[segment.table_row + last] + segment.offset + offset);
    CONVOY_IN_REGISTERS
    for (int pixel = first; pixel <= last; ++pixel) {
        sums[pixel][vector] = fused(values, factors[Cell - pixel], sums[pixel][vector]);
    }
    if constexpr (first < tile_pixels - 1) {
        add_cells<Cell + 1>(sums, vector, factors, row, table, offset);
    }
}

/// The sums of `add_own_terms` for a tile whose windows slide, with each value loaded once for all the taps.
template <int Taps, int Vectors>
HWY_INLINE void add_sliding_terms(Sums<tile_pixels, Vectors>& sums, std::span<const Segment> segments,
                                  const float* const* table, std::int64_t input_offset, const float* weights) {
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        const float* weight = weights + vector * lanes;
        for (const Segment* row = segments.data(); row != std::to_address(segments.end()); row += Taps) {
            Lanes factors[Taps];
            CONVOY_IN_REGISTERS
            for (int tap = 0; tap < Taps; ++tap, weight += Vectors * lanes) {
                factors[tap] = hn::Load(floats, weight);
            }
            add_cells<0>(sums, vector, factors, row, table, input_offset + vector * lanes);
        }
    }
}

template <int Pixels, int Vectors>
HWY_INLINE void activate_sums(Sums<Pixels, Vectors>& sums, const Activation& activation, QuickActivation quick) {
    if (activation.is_identity()) {
        return;
    }
    if (!fuses(activation)) {
        constexpr int count = Pixels * Vectors * lanes;
        HWY_ALIGN float values[count];
        CONVOY_FOR_SUMS (pixel, vector) {
            hn::Store(sums[pixel][vector], floats, values + (pixel * Vectors + vector) * lanes);
        }
        const Strip stored{values, count};
        quick != nullptr ? quick(values, count)
                         : map({.target = stored, .size = {1, count}, .a = {stored}, .activation = activation});
        CONVOY_FOR_SUMS (pixel, vector) {
            sums[pixel][vector] = hn::Load(floats, values + (pixel * Vectors + vector) * lanes);
        }
    } else if (activation.kind == ActivationKind::leaky_relu) {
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
template <bool Depthwise, int Pixels, int Vectors, bool Full, int SlidingTaps = 0>
HWY_INLINE void convolve_pixels(ConvCall& work, const FilterBlock& block, std::int64_t first,
                                std::span<const Segment> segments) {
    const std::int64_t filters = Full ? Vectors * lanes : block.filters;
    const std::int64_t first_filter = block.first_filter;
    Lanes biases[Vectors];
    load_vectors(work.biases + block.biases, biases);
    Sums<Pixels, Vectors> sums;
    CONVOY_FOR_SUMS (pixel, vector) {
        sums[pixel][vector] = biases[vector];
    }

    const float* weights = work.weights + block.weights;
    if constexpr (SlidingTaps > 0) {
        work.pixel_preloads.take_step();
        add_sliding_terms<SlidingTaps>(sums, segments, work.table + first, block.input_offset, weights);
    } else if constexpr (Depthwise) {
        work.pixel_preloads.take_step();
        add_own_terms(sums, segments, work.table + first, block.input_offset, weights, filters);
    } else {
        if (work.starts != nullptr) {
            CONVOY_FOR_SUMS (pixel, vector) {
                sums[pixel][vector] = load_first(work.starts[first + pixel] + first_filter + vector * lanes,
                                                 filters_in<Vectors>(vector, filters));
            }
        }
        add_shared_terms(sums, segments, work.table + first, block.input_offset, weights, work);
    }
    activate_sums(sums, work.activation, work.quick);
    if (work.residuals != nullptr) {
        const float* const* residuals = work.residuals + first;
        CONVOY_FOR_SUMS (pixel, vector) {
            sums[pixel][vector] = sums[pixel][vector] + load_first(residuals[pixel] + first_filter + vector * lanes,
                                                                   filters_in<Vectors>(vector, filters));
        }
        activate_sums(sums, work.residual_activation, work.quick_after_residual);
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

/// Returns false for a window that has no sliding form.
template <int Vectors>
HWY_INLINE bool slide_tile(ConvCall& work, const FilterBlock& block, std::int64_t first,
                           std::span<const Segment> segments) {
    switch (work.row_taps) {
    case 3: convolve_pixels<true, tile_pixels, Vectors, true, 3>(work, block, first, segments); return true;
    case 5: convolve_pixels<true, tile_pixels, Vectors, true, 5>(work, block, first, segments); return true;
    case 7: convolve_pixels<true, tile_pixels, Vectors, true, 7>(work, block, first, segments); return true;
    default: return false;
    }
}

template <bool Depthwise, int Vectors, bool Full>
HWY_NOINLINE void convolve_tiles(ConvCall& work, const FilterBlock& block) {
    for (std::int64_t tile = 0; tile < work.tiles; ++tile) {
        const TileKind kind = work.kinds[tile];
        const auto segments = kind == TileKind::border ? block.border_segments : block.inner_segments;
        if constexpr (Depthwise && Full) {
            if (work.slides != nullptr && work.slides[tile] &&
                slide_tile<Vectors>(work, block, tile * tile_pixels, segments)) {
                continue;
            }
        }
        // One tile of one vector has too few sums to hide the latency of a multiply-add.
        if constexpr (Vectors == 1) {
            if (tile + 1 < work.tiles && work.kinds[tile + 1] == kind) {
                work.pixel_preloads.per_step *= 2;
                convolve_pixels<Depthwise, 2 * tile_pixels, 1, Full>(work, block, tile * tile_pixels, segments);
                work.pixel_preloads.per_step /= 2;
                ++tile;
                continue;
            }
        }
        convolve_pixels<Depthwise, tile_pixels, Vectors, Full>(work, block, tile * tile_pixels, segments);
    }
}

template <bool Depthwise, int Vectors> HWY_INLINE void convolve_block(ConvCall& work, const FilterBlock& block) {
    if constexpr (Vectors > 1) {
        if (block.vectors < Vectors) {
            return convolve_block<Depthwise, Vectors - 1>(work, block);
        }
    }
    if constexpr (!Depthwise || Vectors == 1) {
        if (block.filters < Vectors * lanes) {
            return convolve_tiles<Depthwise, Vectors, false>(work, block);
        }
    }
    convolve_tiles<Depthwise, Vectors, true>(work, block);
}

/// Of the block after this one, which is about as large. A request past the last weight does no harm.
WeightPreloads next_weights(const ConvWork& work, const FilterBlock& block) {
    if (!work.has_cold_weights || &block == &work.blocks.back()) {
        return {};
    }
    const std::int64_t next = (&block)[1].weights;
    const std::int64_t steps = work.tiles * std::ssize(block.inner_segments);
    return {work.weights + next, portable::divide_up((next - block.weights) / cache_line_floats, steps)};
}

template <bool Depthwise> void convolve(const ConvWork& work, Preloads preloads) {
    const auto quick = [&](const Activation& activation) {
        return work.fast ? quick_activation(activation.kind) : nullptr;
    };
    ConvCall call{work, quick(work.activation), quick(work.residual_activation), preloads};
    for (const FilterBlock& block : work.blocks) {
        if constexpr (!Depthwise) {
            call.weight_preloads = next_weights(work, block);
        }
        convolve_block<Depthwise, block_vectors>(call, block);
    }
}

#undef CONVOY_FOR_SUMS
