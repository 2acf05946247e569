// Change masks, a vector of words at a time.

constexpr hn::RebindToUnsigned<Floats> mask_words;
using Words = hn::Vec<decltype(mask_words)>;

HWY_INLINE Words load_words(const std::uint32_t* source, std::int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
    if (count < lanes) {
        HWY_ALIGN std::uint32_t padded[lanes] = {};
        std::copy_n(source, count, padded);
        return hn::Load(mask_words, padded);
    }
    return hn::LoadU(mask_words, source);
#else
    return hn::MaskedLoad(hn::FirstN(mask_words, std::min<std::int64_t>(count, lanes)), mask_words, source);
#endif
}

HWY_INLINE void store_words(Words words, std::uint32_t* target, std::int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
    HWY_ALIGN std::uint32_t padded[lanes];
    hn::Store(words, mask_words, padded);
    std::copy_n(padded, std::min<std::int64_t>(count, lanes), target);
#else
    hn::BlendedStore(words, hn::FirstN(mask_words, std::min<std::int64_t>(count, lanes)), mask_words, target);
#endif
}

/// For the words of a row from `word` on, whether each column has a set bit at one of the offsets.
HWY_INLINE Words grown_words(const GrowWork& work, Span rows, std::int64_t word) {
    const std::int64_t left = work.mask_words - word;
    const std::uint32_t* source = work.mask + rows.first * work.mask_words;
    Words centre = hn::Zero(mask_words);
    Words after = centre;
    std::uint32_t previous = 0;
    for (std::int32_t row = 0; row < rows.count; ++row) {
        const std::uint32_t* bits = source + row * work.row_step * work.mask_words;
        centre = left > 0 ? centre | load_words(bits + word, left) : centre;
        after = left > 1 ? after | load_words(bits + word + 1, left - 1) : after;
        previous |= word > 0 && left >= 0 ? bits[word - 1] : 0;
    }
    const auto lane = hn::Iota(mask_words, 0);
    const auto one = hn::Set(mask_words, 1);
    const Words before =
        hn::IfThenElse(hn::FirstN(mask_words, 1), hn::Set(mask_words, previous),
                       hn::TableLookupLanes(centre, hn::IndicesFromVec(mask_words, hn::Max(lane, one) - one)));
    Words grown = hn::Zero(mask_words);
    for (std::int32_t offset = work.columns.lowest; offset <= work.columns.highest; offset += work.columns.step) {
        if (offset < 0) {
            grown = grown | hn::ShiftLeftSame(centre, -offset) | hn::ShiftRightSame(before, 32 + offset);
        } else if (offset > 0) {
            grown = grown | hn::ShiftRightSame(centre, offset) | hn::ShiftLeftSame(after, 32 - offset);
        } else {
            grown = grown | centre;
        }
    }
    return grown;
}

/// Bits 0, 2, 4 and so on of each word, moved together.
HWY_INLINE Words even_bits(Words bits) {
    bits = bits & hn::Set(mask_words, 0x55555555);
    bits = (bits | hn::ShiftRight<1>(bits)) & hn::Set(mask_words, 0x33333333);
    bits = (bits | hn::ShiftRight<2>(bits)) & hn::Set(mask_words, 0x0f0f0f0f);
    bits = (bits | hn::ShiftRight<4>(bits)) & hn::Set(mask_words, 0x00ff00ff);
    return (bits | hn::ShiftRight<8>(bits)) & hn::Set(mask_words, 0xffff);
}

void grow(const GrowWork& given) {
    const GrowWork work = given; // A copy cannot be changed by the stores, so it stays in registers.
    const std::int64_t words = portable::divide_up(work.target_width, 32);
    const auto last_bits = hn::Set(mask_words, ~0U >> (words * 32 - work.target_width));
    for (std::int64_t word = 0; word < words; word += lanes) {
        const auto is_last = hn::Iota(mask_words, word + 1) == hn::Set(mask_words, words);
        const Words inside = hn::IfThenElse(is_last, last_bits, hn::Set(mask_words, ~0U));
        std::uint32_t* target = work.target + word;
        for (const Span rows : work.rows) {
            Words bits = grown_words(work, rows, word * work.columns.stride);
            if (work.columns.stride == 2) {
                const Words low = even_bits(bits);
                const Words high = even_bits(grown_words(work, rows, word * 2 + lanes));
                bits = hn::ConcatEven(mask_words, high, low) | hn::ShiftLeft<16>(hn::ConcatOdd(mask_words, high, low));
            }
            // Most rows are empty, and a store would hold up the next row's load of the same cache line.
            if (!hn::AllTrue(mask_words, bits == hn::Zero(mask_words))) {
                store_words(load_words(target, words - word) | (bits & inside), target, words - word);
            }
            target += words;
        }
    }
}

std::int64_t count_rows(const std::uint32_t* mask, std::int64_t words, std::span<std::int32_t> counts) {
    std::int64_t total = 0;
    for (std::int32_t& count : counts) {
        std::int32_t bits = 0;
        for (const std::uint32_t* end = mask + words; mask != end; ++mask) {
            bits += std::popcount(*mask);
        }
        total += count = bits;
    }
    return total;
}
