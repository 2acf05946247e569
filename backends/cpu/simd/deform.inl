// Bilinear sampling, and its gradients.

using portable::bilinear_corners;

/// Vectors of one sample that are worked on side by side.
constexpr int sample_vectors = 4;

struct Located {
    portable::Bilinear<float> at;
    float mask;
    float weights[bilinear_corners];
    const float* corners[bilinear_corners]; ///< At the site's first channel, or at zeros.
};

HWY_INLINE void locate_site(const SampleWork& work, std::int32_t pixel, const Site& site, Located& found) {
    const portable::SampleLayout& layout = *work.layout;
    found.at = layout.locate(work.first.row, work.first.column + pixel, site.tap, work.offsets[pixel][site.dy_channel],
                             work.offsets[pixel][site.dx_channel]);
    found.mask = work.masks.data != nullptr ? work.masks[pixel][site.mask_channel] : 1;
    const auto fill = [&](const portable::Bilinear<float>& at) {
        const std::int64_t first = at.row * work.row_stride + at.column * work.column_stride + site.first_channel;
        CONVOY_IN_REGISTERS
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            const std::int64_t place = first + (corner >> 1) * work.row_stride + (corner & 1) * work.column_stride;
            found.weights[corner] = at.weight(corner, found.mask);
            found.corners[corner] = at.has(corner) ? work.image + place : work.zeros;
        }
    };
    // Most samples have every corner, and the compiler then drops the tests.
    constexpr std::uint32_t all_corners = 0b1111;
    if (HWY_LIKELY(found.at.present == all_corners)) {
        fill({found.at.row, found.at.column, found.at.down, found.at.right, all_corners});
    } else {
        fill(found.at);
    }
}

/// Calls `action(channel, count)` for each vector of the channels. `count` is a constant but for a short last one.
template <class Action> HWY_INLINE void for_each_vector(std::int64_t channels, const Action& action) {
    std::int64_t channel = 0;
    for (; channel + lanes <= channels; channel += lanes) {
        action(channel, lanes);
    }
    if (channel < channels) {
        action(channel, channels - channel);
    }
}

HWY_INLINE void blend_corners(const Located& found, std::int64_t channels, float* target) {
    Lanes weights[bilinear_corners];
    const float* corners[bilinear_corners];
    CONVOY_IN_REGISTERS
    for (int corner = 0; corner < bilinear_corners; ++corner) {
        weights[corner] = hn::Set(floats, found.weights[corner]);
        corners[corner] = found.corners[corner];
    }
    for_each_vector(channels, [&](std::int64_t channel, std::int64_t count) {
        Lanes value = load_first(corners[0] + channel, count) * weights[0];
        CONVOY_IN_REGISTERS
        for (int corner = 1; corner < bilinear_corners; ++corner) {
            value = fused(load_first(corners[corner] + channel, count), weights[corner], value);
        }
        store_first(value, target + channel, count);
    });
}

HWY_FLATTEN void sample(const SampleWork& given, Strip columns) {
    const SampleWork work = given;
    for (std::int32_t pixel = 0; pixel < work.pixels; ++pixel) {
        for (const Site& site : work.sites) {
            Located found;
            locate_site(work, pixel, site, found);
            blend_corners(found, site.channels, columns[pixel] + site.column);
        }
    }
}

/// Adds some taps to the sums in `target`, or to zero when they are the first.
template <int Vectors>
HWY_INLINE void add_taps(std::span<const Located> taps, bool first, std::int64_t channel, std::int64_t count,
                         float* target) {
    Lanes sums[Vectors];
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        sums[vector] = first ? splat(0) : load_first(target + channel + vector * lanes, count);
    }
    for (const Located& tap : taps) {
        CONVOY_IN_REGISTERS
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            const Lanes weight = hn::Set(floats, tap.weights[corner]);
            CONVOY_IN_REGISTERS
            for (int vector = 0; vector < Vectors; ++vector) {
                sums[vector] =
                    fused(load_first(tap.corners[corner] + channel + vector * lanes, count), weight, sums[vector]);
            }
        }
    }
    CONVOY_IN_REGISTERS
    for (int vector = 0; vector < Vectors; ++vector) {
        store_first(sums[vector], target + channel + vector * lanes, count);
    }
}

HWY_INLINE void add_taps_to_group(std::span<const Located> taps, bool first, std::int64_t channels, float* target) {
    std::int64_t channel = 0;
    for (; channel + sample_vectors * lanes <= channels; channel += sample_vectors * lanes) {
        add_taps<sample_vectors>(taps, first, channel, lanes, target);
    }
    if (channel + 2 * lanes <= channels) {
        add_taps<2>(taps, first, channel, lanes, target);
        channel += 2 * lanes;
    }
    for (; channel < channels; channel += lanes) {
        add_taps<1>(taps, first, channel, channels - channel, target);
    }
}

HWY_FLATTEN void aggregate(const SampleWork& given, Strip target) {
    constexpr std::int32_t taps_at_once = 25;
    const SampleWork work = given;
    const std::int32_t taps = work.layout->taps;
    Located found[taps_at_once];
    for (std::int32_t pixel = 0; pixel < work.pixels; ++pixel) {
        for (const Site* group = work.sites.data(); group != work.sites.data() + work.sites.size(); group += taps) {
            for (std::int32_t first = 0; first < taps; first += taps_at_once) {
                const std::int32_t count = std::min(taps - first, taps_at_once);
                for (std::int32_t tap = 0; tap < count; ++tap) {
                    locate_site(work, pixel, group[first + tap], found[tap]);
                }
                add_taps_to_group({found, found + count}, first == 0, group->channels,
                                  target[pixel] + group->first_channel);
            }
        }
    }
}

HWY_INLINE portable::SampleGradient<float> offset_gradient(const Located& found, const float* gradient,
                                                           std::int64_t channels, float scale) {
    Lanes partial[bilinear_corners] = {splat(0), splat(0), splat(0), splat(0)};
    for_each_vector(channels, [&](std::int64_t channel, std::int64_t count) {
        const Lanes passed = load_first(gradient + channel, count);
        CONVOY_IN_REGISTERS
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            partial[corner] = fused(passed, load_first(found.corners[corner] + channel, count), partial[corner]);
        }
    });
    // Two rounds of pairing leave each corner's sums in one lane of every four.
    const auto pair = [](Lanes a, Lanes b) {
        return hn::InterleaveLower(floats, a, b) + hn::InterleaveUpper(floats, a, b);
    };
    HWY_ALIGN float quads[lanes];
    hn::Store(pair(pair(partial[0], partial[2]), pair(partial[1], partial[3])), floats, quads);
    float sums[bilinear_corners] = {quads[0], quads[1], quads[2], quads[3]};
    CONVOY_IN_REGISTERS
    for (int lane = bilinear_corners; lane < lanes; ++lane) {
        sums[lane % bilinear_corners] += quads[lane];
    }
    return portable::sample_gradient(found.at, sums, found.mask * scale);
}

HWY_FLATTEN void pass_back(const SampleWork& given, Strip columns, const SampleGradients& wanted) {
    const SampleWork work = given;
    SampleGradients results = wanted;
    for (std::int32_t pixel = 0; pixel < work.pixels; ++pixel) {
        for (const Site& site : work.sites) {
            Located found;
            locate_site(work, pixel, site, found);
            const float* gradient = columns[pixel] + site.column;
            if (results.offsets.data != nullptr || results.masks.data != nullptr) {
                const auto [dy, dx, mask] = offset_gradient(found, gradient, site.channels, work.layout->scale);
                if (results.offsets.data != nullptr) {
                    results.offsets[pixel][site.dy_channel] = dy;
                    results.offsets[pixel][site.dx_channel] = dx;
                }
                if (results.masks.data != nullptr) {
                    results.masks[pixel][site.mask_channel] = mask;
                }
            }
            if (results.contributions != nullptr) {
                const float* weights = found.weights;
                *results.contributions++ = {gradient,
                                            work.first.image,
                                            found.at.row,
                                            found.at.column,
                                            site.first_channel,
                                            found.at.present,
                                            {weights[0], weights[1], weights[2], weights[3]}};
            }
        }
    }
}

HWY_FLATTEN void scatter(const ScatterWork& given) {
    const ScatterWork work = given;
    for (const Contribution& added : work.contributions) {
        const std::int64_t line = std::int64_t{added.image} * work.height + added.row;
        const std::int64_t first = added.image * work.image_stride + added.row * work.row_stride +
                                   added.column * work.column_stride + added.first_channel;
        const float* gradient = added.gradient;
        CONVOY_IN_REGISTERS
        for (int corner = 0; corner < bilinear_corners; ++corner) {
            const int down = corner >> 1;
            if ((added.present >> corner & 1U) == 0 || line + down < work.first_line || line + down >= work.end_line) {
                continue;
            }
            float* target = work.target + (first + down * work.row_stride + (corner & 1) * work.column_stride);
            const Lanes weight = hn::Set(floats, added.weights[corner]);
            for_each_vector(work.channels, [&](std::int64_t channel, std::int64_t count) {
                store_first(fused(load_first(gradient + channel, count), weight, load_first(target + channel, count)),
                            target + channel, count);
            });
        }
    }
}
