// Bilinear sampling, and its gradients.

using portable::bilinear_corners;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name being declared
#define CONVOY_FOR_CORNERS(corner)                                                                                     \
    CONVOY_IN_REGISTERS                                                                                                \
    for (int corner = 0; corner < bilinear_corners; ++corner)
// NOLINTEND(bugprone-macro-parentheses)

/// Some samples of a `SampleWork`, in the order of pixel and site. A lane takes a sample, so locating has no branches.
struct Located {
    static constexpr int capacity = 80;

    // Before `locate_lanes`, these hold each tap's plain position and its displacement. After it, a `Bilinear`.
    HWY_ALIGN std::int32_t row[capacity], column[capacity];
    HWY_ALIGN float down[capacity], right[capacity];
    HWY_ALIGN std::int32_t present[capacity];

    HWY_ALIGN float mask[capacity];
    HWY_ALIGN std::int32_t first_channel[capacity];
    HWY_ALIGN float weights[bilinear_corners][capacity];
    HWY_ALIGN std::int64_t addresses[bilinear_corners][capacity]; ///< Of the site's first channel, or of zeros.
    const Site* site[capacity];
    std::int32_t pixel[capacity];
    int count;

    const float* corner_of(int sample, int corner) const {
        return std::bit_cast<const float*>(static_cast<std::intptr_t>(addresses[corner][sample]));
    }
};

/// One axis of `portable::locate`.
struct AxisLanes {
    HWY_INLINE AxisLanes(std::int32_t* positions, float* displacements, std::int32_t size) {
        const Lanes displacement = hn::Load(floats, displacements);
        const Lanes whole = floor(displacement);
        const Lanes fraction = displacement - whole;
        position = hn::Load(integers, positions) + hn::ConvertTo(integers, whole);
        hn::Store(position, integers, positions);
        hn::Store(fraction, floats, displacements);

        const auto below = [&](std::int32_t limit) { return position < hn::Set(integers, limit); };
        const auto sane = hn::RebindMask(integers, abs(displacement) < splat(0x1p30));
        const auto between = hn::RebindMask(integers, fraction > splat(0));
        has[0] = hn::And(sane, hn::AndNot(below(0), below(size)));
        has[1] = hn::And(hn::And(sane, below(size - 1)), hn::AndNot(below(-1), hn::Or(between, has[0])));
        weights[0] = splat(1) - fraction;
        weights[1] = fraction;
    }

    hn::Vec<Integers> position;
    hn::Mask<Integers> has[2];
    Lanes weights[2];
};

/// Element offsets within the image, negative for missing corners, as addresses.
HWY_INLINE void store_addresses(const SampleWork& work, hn::Vec<Integers> offsets, std::int64_t* target) {
    const hn::Repartition<std::int64_t, Integers> wide;
    const auto address = [&](const float* data) { return hn::Set(wide, std::bit_cast<std::intptr_t>(data)); };
    const auto store = [&](auto half, std::int64_t* place) {
        const auto elements = hn::PromoteTo(wide, half);
        const auto inside = address(work.image) + hn::ShiftLeft<2>(elements);
        hn::Store(hn::IfThenElse(elements < hn::Zero(wide), address(work.zeros), inside), wide, place);
    };
    store(hn::LowerHalf(offsets), target);
    store(hn::UpperHalf(hn::Half<Integers>(), offsets), target + lanes / 2);
}

/// Gives a vector of samples the bits of `portable::locate` and `Bilinear::weight`.
HWY_INLINE void locate_lanes(const SampleWork& work, Located& found, int first) {
    const AxisLanes rows(found.row + first, found.down + first, work.layout->window.rows.input);
    const AxisLanes columns(found.column + first, found.right + first, work.layout->window.columns.input);
    const auto row_step = hn::Set(integers, work.row_stride);
    const auto column_step = hn::Set(integers, work.column_stride);
    const auto top_left = hn::Mul(rows.position, row_step) + hn::Mul(columns.position, column_step) +
                          hn::Load(integers, found.first_channel + first);
    const Lanes mask = hn::Load(floats, found.mask + first);
    auto present = hn::Zero(integers);
    CONVOY_FOR_CORNERS (corner) {
        const auto has = hn::And(rows.has[corner >> 1], columns.has[corner & 1]);
        const Lanes weight = rows.weights[corner >> 1] * columns.weights[corner & 1] * mask;
        hn::Store(hn::IfThenElseZero(hn::RebindMask(floats, has), weight), floats, found.weights[corner] + first);
        present = hn::Or(present, hn::IfThenElseZero(has, hn::Set(integers, 1 << corner)));
        const auto left = (corner & 2) != 0 ? top_left + row_step : top_left;
        const auto offsets = (corner & 1) != 0 ? left + column_step : left;
        store_addresses(work, hn::IfThenElse(has, offsets, hn::Set(integers, -1)), found.addresses[corner] + first);
    }
    hn::Store(present, integers, found.present + first);
}

/// Where the next `Located` starts.
struct SampleCursor {
    std::int32_t pixel = 0;
    std::size_t site = 0;
};

/// Returns whether there were any samples left.
HWY_NOINLINE bool locate_next(const SampleWork& given, SampleCursor& cursor, Located& found) {
    const SampleWork work = given;
    const float scale = work.layout->scale;
    const std::int32_t row = portable::tap_position(work.layout->window.rows, work.first.row, 0);
    int count = 0;
    while (count < Located::capacity && cursor.pixel < work.pixels) {
        const std::int32_t pixel = cursor.pixel;
        const std::int32_t column = portable::tap_position(work.layout->window.columns, work.first.column + pixel, 0);
        const float* offsets = work.offsets[pixel];
        const float* masks = work.masks.data != nullptr ? work.masks[pixel] : nullptr;
        const std::size_t taken = std::min<std::size_t>(work.sites.size() - cursor.site, Located::capacity - count);
        for (const Site& site : work.sites.subspan(cursor.site, taken)) {
            found.row[count] = row + site.rows_down;
            found.column[count] = column + site.columns_across;
            found.down[count] = __builtin_fmaf(offsets[site.dy_channel], scale, site.dy_shift);
            found.right[count] = __builtin_fmaf(offsets[site.dx_channel], scale, site.dx_shift);
            found.mask[count] = masks != nullptr ? masks[site.mask_channel] : 1;
            found.first_channel[count] = site.first_channel;
            found.site[count] = &site;
            found.pixel[count++] = pixel;
        }
        cursor = cursor.site + taken == work.sites.size() ? SampleCursor{pixel + 1}
                                                          : SampleCursor{pixel, cursor.site + taken};
    }
    for (int idle = count; idle % lanes != 0; ++idle) {
        found.row[idle] = found.column[idle] = found.first_channel[idle] = 0;
        found.down[idle] = found.right[idle] = found.mask[idle] = 0;
    }
    for (int first = 0; first < count; first += lanes) {
        locate_lanes(work, found, first);
    }
    found.count = count;
    return count > 0;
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

HWY_FLATTEN void sample(const SampleWork& work, Strip columns) {
    Located found;
    for (SampleCursor cursor; locate_next(work, cursor, found);) {
        for (int index = 0; index < found.count; ++index) {
            Lanes weights[bilinear_corners];
            const float* corners[bilinear_corners];
            CONVOY_FOR_CORNERS (corner) {
                weights[corner] = hn::Set(floats, found.weights[corner][index]);
                corners[corner] = found.corner_of(index, corner);
            }
            float* target = columns[found.pixel[index]] + found.site[index]->column;
            for_each_vector(found.site[index]->channels, [&](std::int64_t channel, std::int64_t count) {
                Lanes value = load_first(corners[0] + channel, count) * weights[0];
                CONVOY_IN_REGISTERS
                for (int corner = 1; corner < bilinear_corners; ++corner) {
                    value = fused(load_first(corners[corner] + channel, count), weights[corner], value);
                }
                store_first(value, target + channel, count);
            });
        }
    }
}

/// Some taps of one group and pixel. They add to the sums in `target`, or to zero when the first is among them.
struct GroupTaps {
    const Located& found;
    int first, end;
    bool starts;
    float* target;

    template <int Vectors> HWY_INLINE void add(std::int64_t channel, std::int64_t count) const {
        Lanes sums[Vectors];
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            sums[vector] = starts ? splat(0) : load_first(target + channel + vector * lanes, count);
        }
        for (int index = first; index < end; ++index) {
            CONVOY_FOR_CORNERS (corner) {
                const Lanes weight = hn::Set(floats, found.weights[corner][index]);
                const float* values = found.corner_of(index, corner) + channel;
                CONVOY_IN_REGISTERS
                for (int vector = 0; vector < Vectors; ++vector) {
                    sums[vector] = fused(load_first(values + vector * lanes, count), weight, sums[vector]);
                }
            }
        }
        CONVOY_IN_REGISTERS
        for (int vector = 0; vector < Vectors; ++vector) {
            store_first(sums[vector], target + channel + vector * lanes, count);
        }
    }

    HWY_INLINE void add_all(std::int64_t channels) const {
        std::int64_t channel = 0;
        for (; channel + 4 * lanes <= channels; channel += 4 * lanes) {
            add<4>(channel, lanes);
        }
        if (channel + 2 * lanes <= channels) {
            add<2>(channel, lanes);
            channel += 2 * lanes;
        }
        for (; channel < channels; channel += lanes) {
            add<1>(channel, channels - channel);
        }
    }
};

void aggregate(const SampleWork& work, Strip target) {
    const std::int32_t taps = work.layout->taps;
    std::int32_t taps_done = 0;
    Located found;
    for (SampleCursor cursor; locate_next(work, cursor, found);) {
        for (int first = 0; first < found.count;) {
            const int count = std::min(taps - taps_done, found.count - first);
            const Site& site = *found.site[first];
            GroupTaps{found, first, first + count, taps_done == 0, target[found.pixel[first]] + site.column}.add_all(
                site.channels);
            taps_done = taps_done + count == taps ? 0 : taps_done + count;
            first += count;
        }
    }
}

using CornerSums = float[bilinear_corners][Located::capacity];

/// For each corner of a sample, the sum over the channels of its values times the sample's gradients.
HWY_INLINE void sum_corners(const Located& found, int index, const float* gradient, CornerSums& sums) {
    Lanes partial[bilinear_corners] = {splat(0), splat(0), splat(0), splat(0)};
    for_each_vector(found.site[index]->channels, [&](std::int64_t channel, std::int64_t count) {
        const Lanes passed = load_first(gradient + channel, count);
        CONVOY_FOR_CORNERS (corner) {
            partial[corner] =
                fused(passed, load_first(found.corner_of(index, corner) + channel, count), partial[corner]);
        }
    });
    // Two rounds of pairing leave each corner's sums in one lane of every four.
    const auto pair = [](Lanes a, Lanes b) {
        return hn::InterleaveLower(floats, a, b) + hn::InterleaveUpper(floats, a, b);
    };
    HWY_ALIGN float quads[lanes];
    hn::Store(pair(pair(partial[0], partial[2]), pair(partial[1], partial[3])), floats, quads);
    CONVOY_FOR_CORNERS (corner) {
        float sum = quads[corner];
        CONVOY_IN_REGISTERS
        for (int lane = corner + bilinear_corners; lane < lanes; lane += bilinear_corners) {
            sum += quads[lane];
        }
        sums[corner][index] = sum;
    }
}

/// Replaces a vector of the first three corners' sums by the gradients of dy, dx and the mask.
HWY_INLINE void differentiate(const Located& found, int first, float scale, CornerSums& sums) {
    const Lanes down = hn::Load(floats, found.down + first);
    const Lanes right = hn::Load(floats, found.right + first);
    const Lanes gain = hn::Load(floats, found.mask + first) * hn::Set(floats, scale);
    const auto outside = hn::RebindMask(floats, hn::Load(integers, found.present + first) == hn::Zero(integers));
    const auto mix = [](Lanes a, Lanes b, Lanes share) { return fused(b, share, a * (splat(1) - share)); };
    Lanes corners[bilinear_corners];
    CONVOY_FOR_CORNERS (corner) {
        corners[corner] = load_first(sums[corner] + first, found.count - first);
    }
    const Lanes top = mix(corners[0], corners[1], right);
    const Lanes bottom = mix(corners[2], corners[3], right);
    const Lanes across = mix(corners[1] - corners[0], corners[3] - corners[2], down);
    hn::Store(hn::IfThenZeroElse(outside, (bottom - top) * gain), floats, sums[0] + first);
    hn::Store(hn::IfThenZeroElse(outside, across * gain), floats, sums[1] + first);
    hn::Store(hn::IfThenZeroElse(outside, mix(top, bottom, down)), floats, sums[2] + first);
}

HWY_INLINE void pass_to_fields(const Located& found, Strip columns, float scale, Strip offsets, Strip masks) {
    HWY_ALIGN CornerSums sums;
    for (int index = 0; index < found.count; ++index) {
        sum_corners(found, index, columns[found.pixel[index]] + found.site[index]->column, sums);
    }
    for (int first = 0; first < found.count; first += lanes) {
        differentiate(found, first, scale, sums);
    }
    for (int index = 0; index < found.count; ++index) {
        const Site& site = *found.site[index];
        if (offsets.data != nullptr) {
            offsets[found.pixel[index]][site.dy_channel] = sums[0][index];
            offsets[found.pixel[index]][site.dx_channel] = sums[1][index];
        }
        if (masks.data != nullptr) {
            masks[found.pixel[index]][site.mask_channel] = sums[2][index];
        }
    }
}

HWY_FLATTEN void pass_back(const SampleWork& work, Strip columns, const SampleGradients& results) {
    Contribution* next = results.contributions;
    Located found;
    for (SampleCursor cursor; locate_next(work, cursor, found);) {
        if (results.offsets.data != nullptr || results.masks.data != nullptr) {
            pass_to_fields(found, columns, work.layout->scale, results.offsets, results.masks);
        }
        for (int index = 0; next != nullptr && index < found.count; ++index) {
            const auto& weights = found.weights;
            *next++ = {columns[found.pixel[index]] + found.site[index]->column,
                       work.first.image,
                       found.row[index],
                       found.column[index],
                       found.first_channel[index],
                       static_cast<std::uint32_t>(found.present[index]),
                       {weights[0][index], weights[1][index], weights[2][index], weights[3][index]}};
        }
    }
}

HWY_FLATTEN void scatter(const ScatterWork& given) {
    const ScatterWork work = given;
    for (const Contribution& added : work.contributions) {
        if (added.present == 0) {
            continue;
        }
        const std::int64_t line = std::int64_t{added.image} * work.height + added.row;
        const std::int64_t first = added.image * work.image_stride + added.row * work.row_stride +
                                   added.column * work.column_stride + added.first_channel;
        const float* gradient = added.gradient;
        CONVOY_FOR_CORNERS (corner) {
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

#undef CONVOY_FOR_CORNERS
