// The sums over pixels that give a weight's gradient.

/// `Terms` terms from `term` times the filters that `panel` holds for each pixel, summed in registers.
template <int Terms, int Vectors>
HWY_INLINE void add_product_tile(const ProductWork& work, const float* panel, std::int64_t term, std::int64_t filter) {
    const std::int64_t filters = work.filters - filter;
    Lanes sums[Terms][Vectors];
    CONVOY_IN_REGISTERS
    for (int row = 0; row < Terms; ++row) {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            const int first = vector * lanes;
            sums[row][vector] = load_first(work.sums[term + row] + filter + first, filters - first);
        }
    }
    for (std::int32_t pixel = 0; pixel < work.pixels; ++pixel, panel += Vectors * lanes) {
        const float* values = work.values[pixel] + term;
        Lanes factors[Vectors];
        load_vectors(panel, factors);
        CONVOY_IN_REGISTERS
        for (int row = 0; row < Terms; ++row) {
            CONVOY_IN_REGISTERS
            for (int vector = 0; vector < Vectors; ++vector) {
                sums[row][vector] = fused(hn::Set(floats, values[row]), factors[vector], sums[row][vector]);
            }
        }
    }
    CONVOY_IN_REGISTERS
    for (int row = 0; row < Terms; ++row) {
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            const int first = vector * lanes;
            store_first(sums[row][vector], work.sums[term + row] + filter + first, filters - first);
        }
    }
}

template <int Vectors> HWY_NOINLINE void add_product_panel(const ProductWork& work, std::int64_t filter) {
    HWY_ALIGN float panel[product_pixels * Vectors * lanes];
    for (std::int32_t pixel = 0; pixel < work.pixels; ++pixel) {
        const float* gradients = work.gradients[pixel] + work.first_filter + filter;
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            hn::Store(load_first(gradients + vector * lanes, work.filters - filter - vector * lanes), floats,
                      panel + (pixel * Vectors + vector) * lanes);
        }
    }
    // Two tiles of four hide more latency than one of six and one of two.
    std::int64_t term = 0;
    for (; work.terms - term >= 6 && work.terms - term != 8; term += 6) {
        add_product_tile<6, Vectors>(work, panel, term, filter);
    }
    for (; work.terms - term >= 4; term += 4) {
        add_product_tile<4, Vectors>(work, panel, term, filter);
    }
    if (work.terms - term >= 2) {
        add_product_tile<2, Vectors>(work, panel, term, filter);
        term += 2;
    }
    if (term < work.terms) {
        add_product_tile<1, Vectors>(work, panel, term, filter);
    }
}

void add_products(const ProductWork& work) {
    for (std::int64_t filter = 0; filter < work.filters; filter += 2 * lanes) {
        work.filters - filter > lanes ? add_product_panel<2>(work, filter) : add_product_panel<1>(work, filter);
    }
}

void add_own_products(const ProductWork& given) {
    const ProductWork work = given;
    for (std::int32_t pixel = 0; pixel < work.pixels; ++pixel) {
        const float* values = work.values[pixel];
        const float* gradients = work.gradients[pixel] + work.first_filter;
        for_each_vector(work.filters, [&](std::int64_t filter, std::int64_t count) {
            float* sums = work.sums.data + filter;
            store_first(fused(load_first(values + filter, count), load_first(gradients + filter, count),
                              load_first(sums, count)),
                        sums, count);
        });
    }
}

void gate(const GateWork& work) {
    const Lanes slope = hn::Set(floats, work.slope);
    for (std::int64_t pixel = 0; pixel < work.size.pixels; ++pixel) {
        for_each_vector(work.size.channels, [&](std::int64_t channel, std::int64_t count) {
            const Lanes gradient = load_first(work.gradient[pixel] + channel, count);
            const auto closed = load_first(work.output[pixel] + channel, count) <= splat(0);
            store_first(select(closed, work.leaks ? gradient * slope : splat(0), gradient),
                        work.target[pixel] + channel, count);
        });
    }
}

constexpr DeformKernels deform_kernels = {sample, aggregate, pass_back, scatter, add_products, add_own_products, gate};
