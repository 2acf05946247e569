// Moves pixels between an image of any layout and type and a float32 strip.

template <class D> HWY_INLINE hn::Vec<D> load_widened(D d, const float* source) { return hn::LoadU(d, source); }

template <class D> HWY_INLINE hn::Vec<D> load_widened(D d, const Float16* source) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>(), &source->bits);
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
}

template <class D> HWY_INLINE hn::Vec<D> load_widened(D d, const BFloat16* source) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>(), &source->bits);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
}

template <class D> HWY_INLINE void store_narrowed(hn::Vec<D> values, D d, float* target) {
    hn::StoreU(values, d, target);
}

template <class D> HWY_INLINE void store_narrowed(hn::Vec<D> values, D /*d*/, Float16* target) {
    const hn::Rebind<std::uint16_t, D> halves;
    hn::StoreU(hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), values)), halves, &target->bits);
}

/// Some versions of Highway truncate to bfloat16, so this rounds by itself.
template <class D> HWY_INLINE void store_narrowed(hn::Vec<D> values, D /*d*/, BFloat16* target) {
    const hn::RebindToUnsigned<D> words;
    const hn::Rebind<std::uint16_t, D> halves;
    const auto bits = hn::BitCast(words, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7fff),
                                        hn::ShiftRight<16>(bits + odd + hn::Set(words, 0x7fff)));
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<D>(), rounded)), halves, &target->bits);
}

template <class From, class To> HWY_INLINE void convert_one(const From* source, To* target) {
    *target = portable::narrow<To>(portable::widen(*source));
}

template <class From, class To> HWY_INLINE void convert_adjacent(const From* source, To* target, std::int64_t count) {
    if (count < lanes) {
        CONVOY_IN_REGISTERS
        for (int index = 0; index < lanes - 1; ++index) {
            if (index < count) {
                convert_one(source + index, target + index);
            }
        }
        return;
    }
    for (std::int64_t index = 0; index < count - lanes; index += lanes) {
        store_narrowed(load_widened(floats, source + index), floats, target + index);
    }
    store_narrowed(load_widened(floats, source + count - lanes), floats, target + count - lanes);
}

/// Lines of adjacent values.
template <class T> struct Lines {
    T* data;
    std::int64_t stride;

    T* at(std::int64_t line, std::int64_t index) const { return data + line * stride + index; }
};

template <class From, class To>
HWY_INLINE void transpose_square(Lines<From> source, Lines<To> target, std::int64_t line, std::int64_t index) {
    const hn::FixedTag<float, 4> quad;
    const auto a = load_widened(quad, source.at(line, index));
    const auto b = load_widened(quad, source.at(line + 1, index));
    const auto c = load_widened(quad, source.at(line + 2, index));
    const auto d = load_widened(quad, source.at(line + 3, index));
    const auto ac_low = hn::InterleaveLower(quad, a, c);
    const auto ac_high = hn::InterleaveUpper(quad, a, c);
    const auto bd_low = hn::InterleaveLower(quad, b, d);
    const auto bd_high = hn::InterleaveUpper(quad, b, d);
    store_narrowed(hn::InterleaveLower(quad, ac_low, bd_low), quad, target.at(index, line));
    store_narrowed(hn::InterleaveUpper(quad, ac_low, bd_low), quad, target.at(index + 1, line));
    store_narrowed(hn::InterleaveLower(quad, ac_high, bd_high), quad, target.at(index + 2, line));
    store_narrowed(hn::InterleaveUpper(quad, ac_high, bd_high), quad, target.at(index + 3, line));
}

/// At least 4 lines of at least 4 values. The last square along each side overlaps the one before it.
template <class From, class To>
void transpose(Lines<From> source, Lines<To> target, std::int64_t lines, std::int64_t length) {
    for (std::int64_t band = 0; band < length; band += cache_line_floats) {
        const std::int64_t end = std::min(band + cache_line_floats, length);
        for (std::int64_t line = 0; line < lines; line += 4) {
            for (std::int64_t index = band; index < end; index += 4) {
                transpose_square(source, target, std::min(line, lines - 4), std::min(index, length - 4));
            }
        }
    }
}

enum class Direction { load, store };

/// Between three planes and packed pixels, as colour frames need. Takes at least a vector of pixels.
template <Direction Way, class T> void transfer_colours(Lines<T> planes, float* packed, std::int64_t pixels) {
    for (std::int64_t next = 0; next < pixels; next += lanes) {
        const std::int64_t pixel = std::min(next, pixels - lanes);
        if constexpr (Way == Direction::load) {
            hn::StoreInterleaved3(load_widened(floats, planes.at(0, pixel)), load_widened(floats, planes.at(1, pixel)),
                                  load_widened(floats, planes.at(2, pixel)), floats, packed + 3 * pixel);
        } else {
            Lanes colours[3];
            hn::LoadInterleaved3(floats, packed + 3 * pixel, colours[0], colours[1], colours[2]);
            CONVOY_IN_REGISTERS
            for (int plane = 0; plane < 3; ++plane) {
                store_narrowed(colours[plane], floats, planes.at(plane, pixel));
            }
        }
    }
}

template <Direction Way, class T>
void transfer_typed(const portable::ImageView& image, portable::Pixel first, StripSize size, Strip strip) {
    constexpr bool loads = Way == Direction::load;
    T* data = static_cast<T*>(image.data) + image.offset(first);
    auto [pixels, channels] = size;
    const bool packed = strip.stride == channels && image.column_stride == channels;
    if (image.channel_stride == 1 || (channels == 1 && packed)) {
        channels *= packed ? pixels : 1;
        for (std::int64_t pixel = 0; pixel < (packed ? 1 : pixels); ++pixel) {
            T* stored = data + pixel * image.column_stride;
            loads ? convert_adjacent(stored, strip[pixel], channels) : convert_adjacent(strip[pixel], stored, channels);
        }
        return;
    }
    const Lines<T> planes{data, image.channel_stride};
    if (image.column_stride == 1 && channels >= 4 && pixels >= 4) {
        const Lines<float> lines{strip.data, strip.stride};
        loads ? transpose(planes, lines, channels, pixels) : transpose(lines, planes, pixels, channels);
    } else if (image.column_stride == 1 && channels == 3 && strip.stride == 3 && pixels >= lanes) {
        transfer_colours<Way>(planes, strip.data, pixels);
    } else {
        for (std::int64_t channel = 0; channel < channels; ++channel) {
            for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
                T* stored = planes.at(channel, pixel * image.column_stride);
                loads ? convert_one(stored, strip[pixel] + channel) : convert_one(strip[pixel] + channel, stored);
            }
        }
    }
}

template <Direction Way>
void transfer(const portable::ImageView& image, portable::Pixel first, StripSize size, Strip strip) {
    switch (image.dtype) {
    case DType::float16: return transfer_typed<Way, Float16>(image, first, size, strip);
    case DType::bfloat16: return transfer_typed<Way, BFloat16>(image, first, size, strip);
    case DType::float32: return transfer_typed<Way, float>(image, first, size, strip);
    case DType::float64:
    case DType::uint8:
    case DType::uint32:
    case DType::int64: fail(ErrorKind::unsupported, "the vectorised kernels cannot read or write ", image.dtype);
    }
}

template <class T> void round_through(float* values, std::int64_t count) {
    constexpr std::int64_t capacity = 256;
    T stored[capacity];
    for (std::int64_t first = 0; first < count; first += capacity) {
        convert_adjacent(values + first, stored, std::min(capacity, count - first));
        convert_adjacent(stored, values + first, std::min(capacity, count - first));
    }
}

void round_to(DType dtype, float* values, std::int64_t count) {
    if (dtype == DType::float16) {
        round_through<Float16>(values, count);
    } else if (dtype == DType::bfloat16) {
        round_through<BFloat16>(values, count);
    }
}
